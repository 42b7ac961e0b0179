"""SHA-256 digests of values, files and folders."""

import hashlib
import itertools
import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

KEY_LENGTH = 16  # hexadecimal digits of an artifact's key
MANIFEST_NAME = re.compile(rf"manifest-[0-9a-f]{{{KEY_LENGTH}}}\.json")
PLACES_FILE = ".rollbook-inputs.json"  # says where a selection's inputs lie
# No part of an artifact's content: that, and what file browsers leave in any folder that they show.
LITTER = frozenset({PLACES_FILE, ".DS_Store", "Thumbs.db", "desktop.ini"})

_BY_PRODUCTS = re.compile(r"\.git|\.venv|\.\w+_cache|__pycache__|.*\.egg-info|.*\.pyc")
_LARGE_BYTES = 2**20  # a smaller file is hashed about as fast as its digest is looked up
# File times tick coarsely, so a file written this recently could change again under the same time.
# The first is for file systems that keep whole seconds.
_SETTLING_NS, _FINE_SETTLING_NS = 2 * 10**9, 10**8
_WORTH_SAVING_BYTES = 2**25  # of a folder, for which the digests that a check finds are cached


def list_files(folder: Path, skips: Callable[[str], object] | None = None) -> list[str]:
    """List an artifact's files by relative path, without its manifest. Links are followed.

    It does not go into a folder whose name it `skips`.
    """
    found = []
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = itertools.filterfalse(skips, children) if skips else children
        place = Path(parent).relative_to(folder)
        # Texts, since a store has thousands of folders and `Path` takes longer than the disk.
        links = [name for name in children if os.path.islink(f"{parent}/{name}")]  # noqa: PTH114
        above = {(folder / each).resolve() for each in (place, *place.parents)} if links else set()
        for name in links:  # one that leads back up would go round for ever
            if any(each.is_relative_to(Path(parent, name).resolve()) for each in above):
                children.remove(name)
        prefix = f"{place.as_posix()}/" if place.parts else ""
        files = (n for n in names if n not in LITTER and os.path.isfile(f"{parent}/{n}"))  # noqa: PTH113
        found += [prefix + name for name in files]
    return sorted(name for name in found if not MANIFEST_NAME.fullmatch(name))


def size_of(path: Path) -> int:
    """Count the bytes of a file or of an artifact's files, and 0 for what is not there."""
    files = [path] if path.is_file() else [path / name for name in list_files(path)]
    return sum(file.stat().st_size for file in files)


def digest_files(
    folder: Path, names: list[str] | None = None, known: Mapping[tuple[int, int], str] | None = None
) -> dict[str, str]:
    """Hash each of an artifact's files, or those of these `names`.

    One whose digest is `known` by its device and inode is not read.
    """

    def digest(file: Path) -> str:
        found = known and known.get(((stat := file.stat()).st_dev, stat.st_ino))
        return found or _file_digest(file)

    return {
        name: digest(folder / name) for name in (list_files(folder) if names is None else names)
    }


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

    No file is read again while it is untouched.
    """
    if path.is_file():
        return remembered([path.resolve()], "content", lambda: _file_digest(path))
    files = {name: path / name for name in (list_files(path) if names is None else names)}

    def compute() -> str:
        digests = FileDigests(path)
        found = {name: digests.of(file) for name, file in files.items()}
        digests.save()
        return digest_of(found)

    return remembered(list(files.values()), f"content of {path.absolute()}", compute)


def digest_of_file(file: Path) -> str:
    """Hash a file. A large one is not read again while it is untouched."""
    return content_digest(file) if file.stat().st_size >= _LARGE_BYTES else _file_digest(file)


class FileDigests:
    """Hashes the files of a folder, but for those that are untouched since the last `save`."""

    def __init__(self, folder: Path) -> None:
        self._memo = _memo_path(["files of", str(folder.absolute())])
        self._saved: dict[str, list[Any]] = {}
        self._found: dict[str, list[Any]] = {}  # each file's state and digest
        with suppress(OSError, ValueError):
            self._saved = json.loads(self._memo.read_bytes())

    def of(self, file: Path, *, reads: bool = False) -> str:
        """Give a file's digest. If it `reads`, that is done even if the file is untouched."""
        stat, name = file.stat(), str(file.absolute())
        state = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
        *earlier, digest = self._found.get(name) or self._saved.get(name) or [""]
        is_settled = _is_settled(stat)
        if reads or earlier != state:
            digest = _file_digest(file) if reads else digest_of_file(file)
        if is_settled:
            self._found[name] = [*state, digest]
        return str(digest)

    def save(self, least_bytes: int = 0) -> None:
        """Put those that were asked for into the user's cache, if their files are that large."""
        size = sum(entry[0] for entry in self._found.values())
        if size >= least_bytes and self._found != self._saved:
            _write_memo(self._memo, json.dumps(self._found).encode())


def check_digests(folder: Path, names: Iterable[str], *, reads_all: bool) -> dict[str, str]:
    """Hash some of a folder's files. Unless it `reads_all`, an untouched one may not be read."""
    digests = FileDigests(folder)
    found = {name: digests.of(folder / name, reads=reads_all) for name in names}
    digests.save(_WORTH_SAVING_BYTES)
    return found


def remembered(files: Sequence[Path], purpose: str, compute: Callable[[], str]) -> str:
    """Give the text that `compute` makes of `files`, such as a digest.

    Every start of Snakemake asks for it, so it is kept in the user's cache for as long as no
    file's size, times or inode change. `purpose` tells apart several texts of the same files.
    """
    if (state := state_of(files)) is None:
        return compute()
    return cached([purpose, state], lambda: compute().encode()).decode()


def state_of(files: Iterable[Path], since: int | None = None) -> str | None:
    """Name the sizes, times and inodes of files.

    None if one was written too recently to tell, or after `since`, in nanoseconds since 1970.
    """
    stats = {os.fspath(file.absolute()): file.stat() for file in files}
    states = [
        (name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for name, s in stats.items()
    ]
    return digest_of(states) if all(_is_settled(stat, since) for stat in stats.values()) else None


def cached(causes: object, compute: Callable[[], bytes]) -> bytes:
    """Give what `compute` does, from the user's cache if it has that under these JSON values."""
    memo = _memo_path(causes)
    with suppress(OSError):
        if known := memo.read_bytes():  # a power cut may have left it empty
            return known
    _write_memo(memo, content := compute())
    return content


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


def _is_settled(stat: os.stat_result, by: int | None = None) -> bool:
    settling = _FINE_SETTLING_NS if stat.st_ctime_ns % 10**9 else _SETTLING_NS
    return (by or time.time_ns()) - stat.st_ctime_ns > settling


def _memo_path(causes: object) -> Path:
    return platformdirs.user_cache_path("rollbook") / "digests" / digest_of(causes)


def _write_memo(memo: Path, content: bytes) -> None:
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=memo.parent, delete=False) as file:
            file.write(content)
        Path(file.name).replace(memo)
