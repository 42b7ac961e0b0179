"""Where the inputs of an artifact lie that is read through them, such as a selection.

An artifact's bytes do not depend on any place, so this is a file beside its content.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from rollbook.core.digests import PLACES_FILE
from rollbook.core.documents import read_json, write_json
from rollbook.core.errors import DataError

FORMAT_VERSION = 1
MOST_NESTED = 20  # selections of selections
_MAX_BYTES = 2**24


def write_places(folder: Path, out: Path, inputs: Sequence[Path], *, in_project: bool) -> None:
    """Note in `folder`, which will become `out`, the ways to each input.

    A project's own data goes by a relative path, and any other as its parameters name it, so that
    a clone finds both. Outside a project, either the artifact or both may be moved.
    """
    places = []
    for path in inputs:
        relative, absolute = os.path.relpath(path, out), Path(os.path.abspath(path))  # noqa: PTH100
        if absolute.is_relative_to(Path.home()):
            absolute = "~" / absolute.relative_to(Path.home())
        if in_project:
            places.append([str(absolute) if path.is_absolute() else relative])
        else:
            places.append([relative, str(absolute)])
    (folder / PLACES_FILE).unlink(missing_ok=True)  # it may be a link to the last artifact's
    write_json(folder / PLACES_FILE, {"format_version": FORMAT_VERSION, "inputs": places})


def read_places(folder: Path) -> list[list[Path]]:
    """List the places at which each input may lie."""
    document = read_json(folder / PLACES_FILE, DataError, _MAX_BYTES)
    # `..` counts from the name that the folder is reached by, or else from where it really is.
    starts = dict.fromkeys((folder, folder.resolve()))
    try:
        ways = [[os.path.expanduser(way) for way in each] for each in document["inputs"]]  # noqa: PTH111
        return [
            list(dict.fromkeys(Path(os.path.normpath(at / way)) for way in each for at in starts))
            for each in ways
        ]
    except (LookupError, TypeError, ValueError):
        raise DataError(f"{folder / PLACES_FILE} does not list paths under `inputs`") from None


def leads_to(folder: Path, inputs: Sequence[Path]) -> bool:
    """Tell whether an artifact finds its inputs where they are now."""
    try:
        pairs = zip(inputs, read_places(folder), strict=True)
        return all(path.resolve() in map(Path.resolve, places) for path, places in pairs)
    except (DataError, ValueError):
        return False


def places_behind(folder: Path) -> set[Path]:
    """List all that exists of what a dataset is read through, however indirectly."""
    found, waiting = set[Path](), [folder]
    while waiting:
        if ((current := waiting.pop()) / PLACES_FILE).is_file():
            places = {p.resolve() for each in read_places(current) for p in each if p.exists()}
            waiting += places - found
            found |= places
    return found
