"""Values as people read them."""

import functools
import sys


def in_bytes(count: float) -> str:
    """Write a size with the decimal unit that suits it."""
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} B"


@functools.cache
def note(text: str) -> None:
    """Tell the user something, once."""
    print(f"note: {text}", file=sys.stderr)


def printable(text: str) -> str:
    """Keep text from a data file from steering the terminal."""
    return text if text.isprintable() else repr(text)
