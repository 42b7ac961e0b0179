"""SHA-256 digests of values, files and folders."""

import hashlib
import itertools
import json
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

KEY_LENGTH = 16  # hexadecimal digits of an artifact's key
MANIFEST_NAME = re.compile(rf"manifest-[0-9a-f]{{{KEY_LENGTH}}}\.json")
# File browsers leave these in any folder that they show.
LITTER = frozenset({".DS_Store", "Thumbs.db", "desktop.ini"})

_HEX_LENGTH = 64
_BY_PRODUCTS = re.compile(r"\.git|\.venv|\.\w+_cache|__pycache__|.*\.egg-info|.*\.pyc")
_LARGE_BYTES = 2**20  # a smaller file is hashed about as fast as its digest is looked up
# File times tick coarsely, so a file written this recently could change again under the same time.
_SETTLING_NS = 2 * 10**9


def list_files(folder: Path, skips: Callable[[str], object] | None = None) -> list[str]:
    """List an artifact's files by relative path, without its manifest. Links are followed.

    It does not go into a folder whose name it `skips`.
    """
    found = []
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = itertools.filterfalse(skips, children) if skips else children
        place = Path(parent).relative_to(folder)
        links = [name for name in children if Path(parent, name).is_symlink()]
        above = {(folder / each).resolve() for each in (place, *place.parents)} if links else set()
        for name in links:  # one that leads back up would go round for ever
            if any(each.is_relative_to(Path(parent, name).resolve()) for each in above):
                children.remove(name)
        files = (name for name in names if name not in LITTER and Path(parent, name).is_file())
        found += [(place / name).as_posix() for name in files]
    return sorted(name for name in found if not MANIFEST_NAME.fullmatch(name))


def size_of(path: Path) -> int:
    """Count the bytes of a file or of an artifact's files, and 0 for what is not there."""
    files = [path] if path.is_file() else [path / name for name in list_files(path)]
    return sum(file.stat().st_size for file in files)


def digest_files(folder: Path, names: list[str] | None = None) -> dict[str, str]:
    """Hash each of an artifact's files, or those of these `names`."""
    listed = list_files(folder) if names is None else names
    return {name: _file_digest(folder / name) for name in listed}


def digest_of(document: object) -> str:
    """Hash a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def is_by_product(name: str) -> bool:
    """Tell whether a file or folder of this name is left behind by running code, or by git."""
    return bool(_BY_PRODUCTS.fullmatch(name))


def code_digest(path: Path) -> str:
    """Hash a file or a folder of code, without its by-products."""
    if path.is_file():
        return content_digest(path)
    names = [name for name in list_files(path, is_by_product) if not is_by_product(Path(name).name)]
    return content_digest(path, names=names)


def content_digest(path: Path, *, names: list[str] | None = None) -> str:
    """Hash a file, a folder's files, or those of them with these `names`.

    Nothing is read again while it is untouched, nor a large file when its folder has changed.
    """
    if path.is_file():
        return remembered([path.resolve()], "content", lambda: _file_digest(path))
    files = {name: path / name for name in (list_files(path) if names is None else names)}

    def of_file(file: Path) -> str:
        return content_digest(file) if file.stat().st_size >= _LARGE_BYTES else _file_digest(file)

    return remembered(
        list(files.values()),
        f"content of {path.absolute()}",
        lambda: digest_of({name: of_file(file) for name, file in files.items()}),
    )


def remembered(files: Sequence[Path], purpose: str, compute: Callable[[], str]) -> str:
    """Give the digest that `compute` makes of `files`.

    Every start of Snakemake asks for it, so it is kept in the user's cache for as long as no
    file's size, times or inode change. `purpose` tells apart several digests of the same files.
    """
    stats = {os.fspath(file.absolute()): file.stat() for file in files}
    states = [
        (name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for name, s in stats.items()
    ]
    memo = platformdirs.user_cache_path("rollbook") / "digests" / digest_of([purpose, states])
    with suppress(OSError, ValueError):
        if len(known := memo.read_text()) == _HEX_LENGTH:
            return known
    is_settled = all(time.time_ns() - stat.st_ctime_ns > _SETTLING_NS for stat in stats.values())
    digest = compute()
    with suppress(OSError):
        if is_settled:
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_text(digest)
    return digest


class FileState(NamedTuple):
    """What a file system says of a file, without reading it."""

    written: tuple[int, int]  # its size, and the time of its last writing
    touched: tuple[int, int]  # its inode, and the time of that inode's last change


def file_states(path: Path) -> dict[Path, FileState]:
    """Look at a file, or at each file in a folder. A file that has vanished is left out."""
    states = {}
    for file in [path] if path.is_file() else [path / name for name in list_files(path)]:
        with suppress(FileNotFoundError):
            stat = file.stat()
            written, touched = (stat.st_size, stat.st_mtime_ns), (stat.st_ino, stat.st_ctime_ns)
            states[file] = FileState(written, touched)
    return states


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
