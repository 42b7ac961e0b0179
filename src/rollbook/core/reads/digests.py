"""Name a file that a user's code read, hash it, and tell later whether it has changed."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from rollbook.core.digests import LITTER, code_digest, digest_of, is_by_product, remembered
from rollbook.core.errors import UsageError
from rollbook.core.reads.source import syntax_digest

# What counts of a path: its bytes (a folder's are those of all its files), the meaning of its
# Python source, or the names in a folder.
Kind = Literal["bytes", "python", "names"]
ABSENT = "absent"  # the digest of a file that was looked for and not found
PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_INSTALLED = "<installed>/"
_DIGEST_LENGTH = 32


def digest_now(path: Path, kind: Kind) -> str:
    """Give `KIND:HASH` for what lies at `path`, or `ABSENT`."""
    with suppress(OSError):
        if kind == "names":
            names = (each.name for each in path.iterdir())
            digest = digest_of(sorted(n for n in names if n not in LITTER and not is_by_product(n)))
        elif kind == "python":
            digest = remembered([path], kind, lambda: _python_digest(path))
        elif path.exists():
            digest = code_digest(path)
        else:
            return ABSENT
        return f"{kind}:{digest[:_DIGEST_LENGTH]}"
    return ABSENT


def kind_of(digest: str) -> Kind:
    """Tell what a digest from `digest_now` covers."""
    kinds: dict[str, Kind] = {"python": "python", "names": "names"}
    return kinds.get(digest.partition(":")[0], "bytes")


def changed(reads: Mapping[str, str]) -> Iterator[str]:
    """Name those of a manifest's `reads` whose digests no longer hold."""
    for name, digest in reads.items():
        if digest_now(path_of(name), kind_of(digest)) != digest:
            yield name


def name_of(path: Path, project: Path) -> str:
    """Name a file so that the name also leads to it in a clone on another machine."""
    for place, part in enumerate(path.parts):
        if part in PACKAGE_FOLDERS:
            return _INSTALLED + Path(*path.parts[place + 1 :]).as_posix()
    repositories = (each for each in (project, *project.parents) if (each / ".git").exists())
    if path.is_relative_to(max(repositories, default=project)):
        return Path(os.path.relpath(path, project)).as_posix()
    home = Path.home()
    return f"~/{path.relative_to(home).as_posix()}" if path.is_relative_to(home) else str(path)


def path_of(name: str) -> Path:
    """Undo `name_of`, for the project in the working directory."""
    if name.startswith(_INSTALLED):
        places = [Path(root, name.removeprefix(_INSTALLED)) for root in sys.path if root]
        return next(filter(Path.exists, places), places[-1])
    return Path.home() / name[2:] if name.startswith("~/") else Path(name)


def _python_digest(path: Path) -> str:
    with suppress(UsageError):  # source that does not parse has only its bytes
        return syntax_digest(path)
    return code_digest(path)
