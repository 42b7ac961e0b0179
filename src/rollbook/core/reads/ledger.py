"""What users' code has read in this process, and which of that belongs to a job.

A file that is read when a module is imported, or by a simulator, may be cached and never opened
again. So those reads are kept for the life of the process, and count for each job that uses the
module or the task.
"""

import json
import os
import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rollbook.core.reads.callers import Caller, author_of
from rollbook.core.reads.digests import ABSENT, Kind, digest_now, kind_of
from rollbook.core.reads.source import imports_of

Digests = dict[Path, str]
_WRITTEN = "written"  # in the place of a digest

_by_module: dict[str, Digests] = {}  # what a file's top level read, and the file itself
_by_task: dict[str, Digests] = {}
_written: set[Path] = set()  # files and folders that users' code made before reading them
_journals: list["Journal"] = []


class Entry(NamedTuple):
    """One line of a journal: a read, a write, or the start of a task's simulator."""

    path: str
    digest: str
    task: str = ""


class Journal:
    """The reads and writes of one job, in their order.

    With a `file`, they also reach it from forks of this process, and outlive a kill.
    """

    def __init__(self, ignored: Iterable[Path] = (), file: Path | None = None) -> None:
        """Files in the `ignored` folders are the job's inputs and outputs, and known otherwise."""
        spellings = (each for path in ignored for each in (_absolute(path), path.resolve()))
        self.ignored = tuple({f"{each}{os.sep}" for each in spellings})
        self._file, self._entries = file, dict[Entry, None]()
        self._taken = 0
        self.earlier_threads = set(threading.enumerate())
        self.found: set[str] = set()  # the paths that this process has read

    def add(self, entry: Entry) -> None:
        """Note an entry, unless it is there already."""
        if entry not in self._entries:
            self._entries[entry] = None
            if entry.digest not in (ABSENT, _WRITTEN):
                self.found.add(entry.path)
            if self._file:
                with self._file.open("a") as file:
                    file.write(json.dumps(entry) + "\n")

    @property
    def entries(self) -> list[Entry]:
        """All entries, with those of forks and of earlier tries."""
        lines = self._file.read_text().splitlines() if self._file and self._file.exists() else []
        stored = []
        for line in lines:
            with suppress(ValueError):  # a kill may have cut the last one short
                stored.append(Entry(*json.loads(line)))
        return list(dict.fromkeys([*stored, *self._entries]))

    def take(self) -> list[Entry]:
        """Give a worker's new entries for its parent, with what their modules read at import."""
        new, self._taken = list(self._entries)[self._taken :], len(self._entries)
        modules = [entry for entry in new if kind_of(entry.digest) == "python"]
        return new + [
            Entry(str(path), digest, entry.task)
            for entry in modules
            for path, digest in with_imports({Path(entry.path): entry.digest}, lazy=False).items()
        ]

    @property
    def tasks(self) -> set[str]:
        """The users' tasks that were simulated."""
        return {entry.task for entry in self.entries if entry.task}

    def reads(self, *, of_tasks_alone: bool = False) -> tuple[Digests, list[Path]]:
        """Give the digest of each file that was read, and those that somebody has changed since.

        What the job itself rewrote counts as it is now, and what it created does not count.
        """
        entries = self.entries
        writes = [Path(entry.path) for entry in entries if entry.digest == _WRITTEN]
        written, folders = set(writes), {path.parent for path in writes}
        digests: Digests = {}
        changed = []
        for name, digest, task in entries:
            if not name or digest == _WRITTEN or (of_tasks_alone and not task):
                continue
            path, kind = Path(name), kind_of(digest)
            is_own = not written.isdisjoint((path, *path.parents))
            if (is_own and digest == ABSENT) or (kind == "names" and path in folders):
                written.add(path)
                digests[path] = _WRITTEN
            elif digests.get(path) != _WRITTEN:
                digests[path] = digest_now(path, kind)
                changed += [] if is_own or digests[path] == digest else [path]
        return {path: each for path, each in digests.items() if each != _WRITTEN}, changed


@contextmanager
def keeping(journal: Journal) -> Iterator[Journal]:
    """Fill a journal while the block runs."""
    _journals.append(journal)
    try:
        yield journal
    finally:
        _journals.remove(journal)


def is_thread_of_job() -> bool:
    """Tell whether this thread has started during a job that is still running."""
    return any(threading.current_thread() not in each.earlier_threads for each in _journals)


def note_read(given: Path, kind: Kind, caller: Caller) -> None:
    """Note that a user's code reads a file, or looks for it, or lists a folder."""
    path = _absolute(given)
    is_own = not _written.isdisjoint((path, *path.parents))
    if is_own or _is_ignored(path) or not (_journals or caller.importing or caller.task):
        return
    digest = digest_now(path, kind)
    for module in caller.importing:
        _by_module.setdefault(module, {})[path] = digest
    if caller.task or not caller.importing:
        add(Entry(str(path), digest, caller.task))


def note_write(given: Path) -> None:
    """Note that a user's code writes, makes or removes a file or folder."""
    if _is_ignored(path := _absolute(given)):
        return
    lasting = [*_by_module.values(), *_by_task.values()]
    was_read = any(str(path) in journal.found for journal in _journals)
    if not was_read and all(each.get(path, ABSENT) == ABSENT for each in lasting):
        _written.add(path)
    add(Entry(str(path), _WRITTEN))


def has_written() -> bool:
    """Tell whether users' code has made any file or folder in this process."""
    return bool(_written)


def note_import(file: Path, caller: Caller | None) -> None:
    """Note that the top level of a user's module starts to run."""
    _by_module[str(file)] = {_absolute(file): digest_now(file, "python")}
    if caller:
        note_read(file, "python", caller)


def note_task(task: str) -> None:
    """Note that the simulator of a user's task is being made."""
    add(Entry("", "", task))


def forget_task(task: str) -> None:
    """Drop the reads of a task that has been registered anew."""
    _by_task.pop(task, None)


def add(entry: Entry) -> None:
    """Note an entry of this process, or one that a worker has sent."""
    path = Path(entry.path)
    if entry.path and _is_ignored(path):
        return
    if entry.task and entry.path:
        _by_task.setdefault(entry.task, {})[path] = entry.digest
    if entry.digest == _WRITTEN:
        for digests in (*_by_module.values(), *_by_task.values()):
            if digests.get(path) == ABSENT:
                del digests[path]
            digests.pop(path.parent, None)
    for journal in _journals:
        journal.add(entry)


def ignored_folders() -> list[Path]:
    """List the inputs and outputs of the jobs that are running, for their workers."""
    return [Path(each) for journal in _journals for each in journal.ignored]


def of_task(task: str) -> Digests:
    """Give what a task's simulators have read."""
    return dict(_by_task.get(task, {}))


def with_imports(digests: Digests, plugins: Collection[Path] = (), *, lazy: bool = True) -> Digests:
    """Add, for `plugins` and the modules among `digests`, all that importing them has read.

    With `lazy`, imports inside their functions count too, if those modules are loaded by now.
    """
    found: Digests = {}
    modules = {_file_of(module): module for module in list(sys.modules.values())}
    waiting = [*plugins, *(path for path, each in digests.items() if kind_of(each) == "python")]
    while waiting:
        if (file := waiting.pop()) in found or not file.is_file():
            continue
        own = _by_module.get(str(file), {})
        found[file] = own.get(file) or digest_now(file, "python")
        for path, digest in own.items():
            if kind_of(digest) == "python":
                waiting.append(path)
            else:
                found[path] = digest
        if author_of(str(file)) == "user":
            package = getattr(modules.get(str(file)), "__package__", None) or ""
            waiting += _loaded(imports_of(file, lazy=lazy), package)
    return digests | found


def _loaded(imports: Iterable[str], package: str) -> Iterator[Path]:
    """Find the users' modules among the imports of a file in `package`, whoever has loaded them."""
    for name in imports:
        dots = len(name) - len(name.lstrip("."))
        above = package.split(".")[: package.count(".") + 2 - dots] if dots else []
        parts = [*above, *name.lstrip(".").split(".")]
        for depth in range(len(parts)):
            found = _file_of(sys.modules.get(".".join(parts[: depth + 1])))
            if found.endswith(".py") and author_of(found) == "user":
                yield _absolute(Path(found))


def _file_of(module: Any) -> str:
    # Not `getattr`, which would make a lazy module load.
    return str(getattr(module, "__dict__", {}).get("__file__") or "")


def _is_ignored(path: Path) -> bool:
    return any(f"{path}{os.sep}".startswith(journal.ignored) for journal in _journals)


def _absolute(path: Path) -> Path:
    """Spell a path without `..`, and keep the links after it, which may be pointed elsewhere."""
    parts = path.absolute().parts
    if ".." not in parts:
        return Path(*parts)
    end = len(parts) - parts[::-1].index("..")
    return Path(*parts[:end]).resolve().joinpath(*parts[end:])
