"""Build a folder out of sight and swap it in whole, so that a failed job loses nothing."""

import ctypes
import hashlib
import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from rollbook.artifacts.manifest import manifests_in
from rollbook.artifacts.ownership import can_rename_between, check_replaceable, mark
from rollbook.artifacts.resuming import KEPT, RESUME
from rollbook.artifacts.trash import to_trash
from rollbook.core.digests import list_files
from rollbook.core.errors import RollbookError, UsageError

LOCK_FILE = "lock"
_SYNCS_AT_ONCE = 16
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2

# filelock then uses marker files, which serve as well.
warnings.filterwarnings("ignore", "flock not supported on this filesystem")


@contextmanager
def staged(
    target: Path, *, scratch: Path | None = None, force: bool = False, keeps: bool = False
) -> Iterator[Path]:
    """Yield an empty folder that replaces `target` if the block ends without an error.

    The work happens under `scratch` where that is on the target's file system, and otherwise
    beside the target. Files that rollbook did not write are replaced only with `force`.
    If it `keeps`, a finished folder that may no longer replace `target` is set aside.
    """
    target = target.resolve()
    check_replaceable(target, force=force)
    target.parent.mkdir(parents=True, exist_ok=True)
    with _working_in(work_folder(target, scratch), target) as work:
        new, old = work / "new", work / "old"
        if old.exists() and not target.exists():  # killed between the two renames of `_swap`
            old.rename(target)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
        new.mkdir()
        mark(new)
        yield new
        if not (manifests := manifests_in(new)):
            finish(new)
        _sync([*manifests, new])
        try:  # again, since somebody may have put a file there in the meantime
            check_replaceable(target, force=force, successor=list_files(new))
        except UsageError as error:
            if not keeps:
                raise
            raise UsageError(
                f"{error}. What the job made is kept in {set_aside(new, target)}"
            ) from None
        _swap(new, target, old)
        _sync([target.parent])


def set_aside(folder: Path, target: Path) -> Path:
    """Move a staged folder to a free name beside its target, where no job replaces it."""
    target = target.resolve() if target.is_symlink() else target
    names = (target.with_name(f"{target.name}.kept-{number}") for number in count(1))
    return folder.rename(next(name for name in names if not os.path.lexists(name)))


def finish(folder: Path, *, is_original: bool = False) -> None:
    """Note a staged folder's files and bring them to the disk, before its manifest is written."""
    mark(folder, is_original=is_original)
    sync_tree(folder)


def sync_tree(folder: Path) -> None:
    """Make all that a folder holds outlive a power cut."""
    _sync([*folder.rglob("*"), folder])


def link_tree(source: Path, target: Path) -> None:
    """Fill `target` with the files of `source`, as hard links where that can be done."""

    def loops(folder: str, names: list[str]) -> list[str]:
        links = filter(Path.is_symlink, (Path(folder, name) for name in names))
        return [
            link.name for link in links if Path(folder).resolve().is_relative_to(link.resolve())
        ]

    shutil.copytree(source, target, ignore=loops, copy_function=link_or_copy, dirs_exist_ok=True)


def link_or_copy(file: Path | str, copy: Path | str) -> None:
    """Give a file a second name, or copy it where that cannot be done."""
    Path(copy).unlink(missing_ok=True)
    if not Path(file).exists():  # a link that leads nowhere, as experiment trackers leave
        return
    try:
        os.link(os.path.realpath(file), copy)
    except OSError:
        shutil.copyfile(file, copy)


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `target` if the block ends without an error."""
    partial = target.with_name(f".{target.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def wait_for_writer(target: Path, scratch: Path) -> bool:
    """Wait if another process is building `target`, and tell whether one was."""
    if not target.parent.exists():
        return False
    file = work_folder(target.resolve(), scratch) / LOCK_FILE
    if not file.exists():
        return False
    try:
        with locked(file, f"another process is writing {target}", wait=True) as had_to_wait:
            with suppress(OSError):
                file.unlink()
                file.parent.rmdir()
            return had_to_wait
    except FileNotFoundError:  # the writer has ended, and deleted the folder with its lock
        return True


@contextmanager
def locked(file: Path, busy: str, *, wait: bool = False) -> Iterator[bool]:
    """Hold a lock, and yield whether another process had it. `busy` is then said, or raised."""
    lock, was_held = FileLock(file, thread_local=False), False
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise RollbookError(busy) from None
        print(f"{busy}; waiting for it", file=sys.stderr, flush=True)
        held, was_held = lock.acquire(), True
    with held:
        yield was_held


def work_folder(target: Path, scratch: Path | None) -> Path:
    """Give the folder in which `target`, a resolved path whose parent exists, is built."""
    if scratch is not None:
        scratch.mkdir(parents=True, exist_ok=True)
        if can_rename_between(scratch, target.parent):
            place = os.fsencode(os.path.relpath(target, scratch.resolve()))  # a project may move
            name = re.sub(r"[^\w.-]+", "_", "-".join(target.parts[-2:]), flags=re.ASCII)[-60:]
            return scratch / f"{name}-{hashlib.sha256(place).hexdigest()[:12]}"
    return target.with_name(f".{target.name}.staging")


@contextmanager
def _working_in(work: Path, target: Path) -> Iterator[Path]:
    with locked(work / LOCK_FILE, f"another process is writing {target}"):
        try:
            yield work
        except BaseException:
            shutil.rmtree(work / "new", ignore_errors=True)
            is_stranded = (work / "old").exists() and not target.exists()
            if not is_stranded and not any(work.glob(f"{RESUME}*/*")):
                _clear(work)
            raise
        _clear(work)


def _clear(work: Path) -> None:
    """Delete a work folder, but for the trainings that are kept in it."""
    with suppress(OSError):
        # Folders first: work to resume must not outlast the journal of the files that it read.
        for entry in sorted(work.iterdir(), key=Path.is_file):
            if not entry.is_dir():
                entry.unlink()
            elif entry.name != KEPT or not any(entry.iterdir()):
                shutil.rmtree(to_trash(entry), ignore_errors=True)
        work.rmdir()


def _sync(paths: list[Path]) -> None:
    def sync(path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    # A file system writes its journal once for all calls that wait together.
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
        list(pool.map(sync, filter(Path.exists, paths)))


def _swap(new: Path, target: Path, old: Path) -> None:
    if target.exists():
        if _exchange(new, target):
            return
        target.rename(old)
    new.rename(target)


def _exchange(first: Path, second: Path) -> bool:
    """Trade two folders in one step, where the kernel and the file system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    arguments = (_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE)
    return rename is not None and rename(*arguments) == 0
