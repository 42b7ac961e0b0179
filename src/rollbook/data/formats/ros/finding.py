"""Find the recordings at a path, without the libraries that read them."""

import re
from pathlib import Path

_SUFFIXES = (".mcap", ".db3")


def recordings_in(path: Path) -> list[Path]:
    """List `path` if it is an MCAP file or a bag, or else those directly in it.

    They come in the order of the numbers in their names.
    """
    if _is_recording(path):
        return [path]
    found = filter(_is_recording, path.glob("[!.]*")) if path.is_dir() else ()
    return sorted(found, key=lambda each: (_numbers_apart(each.name), each.name))


def _is_recording(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in _SUFFIXES
    patterns = (f"*{suffix}{packed}" for suffix in _SUFFIXES for packed in ("", ".zstd"))
    return (path / "metadata.yaml").is_file() and any(any(path.glob(each)) for each in patterns)


def _numbers_apart(name: str) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split("([0-9]+)", name))]
