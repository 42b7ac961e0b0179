"""Wrap what a user registers, so that each use notes the task and its declared `files`."""

import functools
import os
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from rollbook.core.errors import UsageError, shorten
from rollbook.core.places import outside_input
from rollbook.core.reads import ledger
from rollbook.core.reads.callers import Caller, making
from rollbook.core.task import Simulator

Files = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class DeclaredFiles:
    """The `files` of a registration. A relative one is in the project, or beside the plugin."""

    def __init__(self, files: Files, owner: str, plugin: Path) -> None:
        given = files if isinstance(files, Iterable) and not isinstance(files, str) else [files]
        self._paths, self._owner, self._folder = [], owner, plugin.parent
        for each in given:
            if not isinstance(each, str | os.PathLike) or not os.fspath(each):
                raise UsageError(f"`files` must be a list of paths, found {shorten(each)}")
            self._paths.append(Path(each))

    def note(self, task: str = "") -> None:
        """Note that they are read."""
        for path in self._paths:
            found = next(filter(Path.exists, (outside_input(path), self._folder / path)), None)
            if found is None:
                raise UsageError(f"{self._owner} names {path} under `files`, which does not exist")
            if Path.cwd().is_relative_to(found.resolve()):
                raise UsageError(
                    f"{self._owner} names {path} under `files`, which holds the results too; "
                    "name the files or folders in it that are read"
                )
            ledger.note_read(found, "bytes", Caller(task=task))

    def noted_by(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Give a function that notes them, and then calls `function`."""

        @functools.wraps(function)
        def noting(*arguments: Any, **options: Any) -> Any:
            self.note()
            return function(*arguments, **options)

        return noting


class SimulatorMaker:
    """The `make` of a user's task."""

    def __init__(self, task: str, make: Callable[..., Simulator], files: DeclaredFiles) -> None:
        self._task, self._make, self._files = task, make, files
        self.registration = uuid.uuid4().hex  # stands for code that has no file, as in a notebook
        ledger.forget_task(task)

    def __call__(self, *arguments: Any, **options: Any) -> Simulator:
        """Make the simulator."""
        ledger.note_task(self._task)
        self._files.note(self._task)
        with making(self._task):
            return self._make(*arguments, **options)
