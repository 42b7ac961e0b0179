"""Tell from the call stack on whose behalf a file is being opened."""

import functools
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Literal, NamedTuple

from rollbook.core.reads.digests import PACKAGE_FOLDERS
from rollbook.core.task import Simulator

Author = Literal["rollbook", "python", "library", "user"]

_WRAPPERS = str(Path(__file__).parent)
_PACKAGE = Path(__file__).parents[2]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
IMPORTERS = ("<frozen importlib", "<frozen zipimport")
# These look for modules, or read their source to import it or to show it in a traceback.
_SOURCE_READERS = (
    *IMPORTERS,
    *(str(_STANDARD_LIBRARY / name) for name in ("importlib/metadata", "linecache.py")),
)
_installed_plugins: set[Path] = set()  # they lie among the libraries, and are users' code
_users_tasks: set[str] = set()
_task_being_made = ContextVar("task_being_made", default="")


class Caller(NamedTuple):
    """The user's code that is running."""

    is_direct: bool = True  # it asks itself, and not through a library
    is_source_reader: bool = False  # Python is looking for a module, or at its source
    importing: frozenset[str] = frozenset()  # the users' files whose top level is running
    task: str = ""  # the user's task whose simulator is running


def caller_of(frame: FrameType | None, *, is_thread_of_job: bool) -> Caller | None:
    """Describe the stack from `frame` outwards. None unless rollbook has called a user's code.

    Code that has called rollbook, such as a script, is no part of a job. A thread that a job's
    code has started is.
    """
    stack: list[tuple[FrameType, Author]] = []
    while frame is not None:
        if not frame.f_code.co_filename.startswith(_WRAPPERS):
            stack.append((frame, author_of_frame(frame)))
        frame = frame.f_back
    ours = [place for place, (_, author) in enumerate(stack) if author == "rollbook"]
    if not ours and not is_thread_of_job:
        return None
    stack = stack[: ours[-1] + 1] if ours else stack
    task = _task_being_made.get() or next(filter(None, (_task_of(each) for each, _ in stack)), "")
    users = [each.f_code for each, author in stack if author == "user"]
    if not (users or task):
        return None
    asking = next((place for place, (_, author) in enumerate(stack) if author != "python"), 0)
    through = (each.f_code.co_filename for each, _ in stack[:asking])
    return Caller(
        is_direct=stack[asking][1] == "user",
        is_source_reader=any(file.startswith(_SOURCE_READERS) for file in through),
        importing=frozenset(code.co_filename for code in users if code.co_name == "<module>"),
        task=task,
    )


@contextmanager
def making(task: str) -> Iterator[None]:
    """Mark the block as the making of the simulator of a user's task."""
    _users_tasks.add(task)
    token = _task_being_made.set(task)
    try:
        yield
    finally:
        _task_being_made.reset(token)


def author_of_frame(frame: FrameType) -> Author:
    """Tell who wrote the code of a frame. Code without a file is a user's if typed at a prompt."""
    file = frame.f_code.co_filename
    is_typed = file.startswith("<") and frame.f_globals.get("__name__") == "__main__"
    return "user" if is_typed else author_of(file)


@functools.lru_cache(10_000)
def author_of(filename: str) -> Author:
    """Tell whose a file is, from where it lies."""
    path = Path(filename)
    if path.is_relative_to(_PACKAGE):
        return "rollbook"
    if any(map(path.is_relative_to, _installed_plugins)):
        return "user"
    if not set(PACKAGE_FOLDERS).isdisjoint(path.parts):
        return "library"
    is_pythons = path.is_relative_to(_STANDARD_LIBRARY) or filename.startswith("<")
    return "python" if is_pythons else "user"


def count_as_users(package: Path) -> None:
    """Take an installed plugin's file or folder for a user's code."""
    _installed_plugins.add(package)
    author_of.cache_clear()


def _task_of(frame: FrameType) -> str:
    """Name the task, if the frame is of a method of the simulator of a user's task."""
    if not _users_tasks or frame.f_code.co_varnames[:1] != ("self",):
        return ""
    owner = frame.f_locals.get("self")
    task = getattr(owner, "task", "") if issubclass(type(owner), Simulator) else ""
    return task if task in _users_tasks else ""
