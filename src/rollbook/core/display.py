"""Values as people read them."""

import functools
import sys
from collections.abc import Mapping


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


def in_figures(figures: Mapping[str, float], most: int = 8) -> str:
    """Write a training's figures, as in `loss 0.25, lr 0.001`."""
    return ", ".join(f"{name} {value:.4g}" for name, value in list(figures.items())[:most])


def in_time(seconds: float) -> str:
    """Write a duration with the units that suit it."""
    minutes = round(seconds / 60)
    if seconds < 99.5:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60} min"
