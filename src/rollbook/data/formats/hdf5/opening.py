"""Open HDF5 files through Python's file objects, in place of the library's own driver.

That driver shares a file between all who open it in a process, and refuses those whose mode or
locking differs. Its locks fail on many clusters. And after a failed write it crashes the process.
"""

import atexit
import io
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py

_CACHE_BYTES = 2**20  # of groups' headers, which would otherwise grow with the episodes
_NAME = "<file opened by rollbook>"  # h5py names a file by the `repr` of its object


class _PositionedFile(io.RawIOBase):
    """A file with a position of its own, which a forked process therefore does not move."""

    def __init__(self, path: Path, flags: int) -> None:
        self._descriptor, self._position = os.open(path, flags, 0o666), 0
        weakref.finalize(self, os.close, self._descriptor).atexit = False

    def __repr__(self) -> str:
        return _NAME

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        end = os.fstat(self._descriptor).st_size if whence == os.SEEK_END else 0
        self._position = offset + (self._position if whence == os.SEEK_CUR else end)
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer).cast("B"), 0
        while filled < len(view):  # one call reads at most 2 GiB
            count = os.preadv(self._descriptor, [view[filled:]], self._position + filled)
            if not count:
                view[filled:] = bytes(len(view) - filled)  # as HDF5 expects past the end
                break
            filled += count
        self._position += len(view)
        return len(view)


class _UnfailingFile(_PositionedFile):
    """Hides a failure to write from HDF5, and keeps what follows in memory until it is closed."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        self._path = path
        self._failure: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []  # each with its offset

    def raise_failure(self) -> None:
        if self._failure:
            raise OSError(self._failure.errno, self._failure.strerror, str(self._path))

    def write(self, buffer: Any) -> int:
        view, written = memoryview(buffer).cast("B"), 0
        try:
            while written < len(view) and not self._failure:
                written += os.pwrite(self._descriptor, view[written:], self._position + written)
        except OSError as error:
            self._failure = error.with_traceback(None)
        if self._failure:
            self._unwritten.append((self._position, bytes(view)))
        self._position += len(view)
        return len(view)

    def readinto(self, buffer: Any) -> int:
        start, size = self._position, super().readinto(buffer)
        view = memoryview(buffer).cast("B")
        for offset, content in self._unwritten:
            low, high = max(start, offset), min(start + size, offset + len(content))
            if low < high:
                view[low - start : high - start] = content[low - offset : high - offset]
        return size

    def truncate(self, size: int | None = None) -> int:
        size = self._position if size is None else size
        try:
            os.ftruncate(self._descriptor, size)
        except OSError as error:
            self._failure = self._failure or error.with_traceback(None)
        return size


class Output(NamedTuple):
    """An HDF5 file that is being written."""

    root: h5py.File
    disk: _UnfailingFile

    def check(self) -> None:
        """Raise the `OSError` of any write that failed. Call it after each few megabytes."""
        self.disk.raise_failure()


def open_file(path: Path) -> h5py.File:
    """Open a file for reading, whoever else holds it. It closes once nothing refers to it."""
    return _with_small_cache(h5py.File(_PositionedFile(path, os.O_RDONLY), "r"))


@contextmanager
def new_file(path: Path) -> Iterator[Output]:
    """Create a file, and raise an `OSError` at the end if not all of it could be written."""
    disk = _UnfailingFile(path)
    with _with_small_cache(h5py.File(disk, "w", rdcc_nbytes=0)) as root:
        yield Output(root, disk)
    disk.raise_failure()


@atexit.register
def _close_files() -> None:
    """Close what a daemon thread still holds. HDF5 would, but only once Python is gone."""
    kinds = h5py.h5f.OBJ_FILE | h5py.h5f.OBJ_GROUP | h5py.h5f.OBJ_DATASET | h5py.h5f.OBJ_ATTR
    for opened in h5py.h5f.get_obj_ids(types=kinds):
        if opened.valid and h5py.h5f.get_name(opened) == _NAME.encode():
            while opened.valid:
                h5py.h5i.dec_ref(opened)


def _with_small_cache(file: h5py.File) -> h5py.File:
    cache = file.id.get_mdc_config()
    cache.set_initial_size, cache.initial_size = True, _CACHE_BYTES
    cache.min_size = cache.max_size = _CACHE_BYTES
    file.id.set_mdc_config(cache)
    return file
