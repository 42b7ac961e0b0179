"""LIBERO's suites, and the files of each task, without importing the package."""

import ast
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rollbook.suites.robosuite.importing import package_folder

SIZES = {"spatial": 10, "object": 10, "goal": 10, "10": 10, "90": 90}  # tasks, by suite
INITIAL_STATES = 50  # of each task
# The longest training demonstration of each suite, rounded up, as OpenVLA chose them.
STEP_LIMITS = {"spatial": 220, "object": 280, "goal": 300, "10": 520, "90": 400}


class Problem(NamedTuple):
    """One task, by its place in the benchmark's own order."""

    suite: str
    number: int

    @property
    def task(self) -> str:
        """Its name in rollbook."""
        return f"libero-{self.suite}-{self.number}"

    @property
    def stem(self) -> str:
        """The name of its files."""
        return _stems()[f"libero_{self.suite}"][self.number]

    @property
    def instruction(self) -> str:
        """What the benchmark tells a policy: the name of its files, without that of the scene."""
        return re.sub(r"^[A-Z_]+SCENE\d+_", "", self.stem).replace("_", " ")

    def file(self, folder: str, suffix: str) -> Path:
        """Give its file in one of the package's folders."""
        return data_folder() / folder / f"libero_{self.suite}" / f"{self.stem}.{suffix}"


PROBLEMS = [Problem(suite, number) for suite, size in SIZES.items() for number in range(size)]


class Instructions(Sequence[str]):
    """A task's one instruction, which is read from the package only when it is asked for."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: Any) -> Any:
        return [self._problem.instruction][index]


def data_folder() -> Path:
    """Give the folder of the package that holds the tasks' files."""
    return package_folder("libero") / "libero"


@functools.cache
def _stems() -> dict[str, list[str]]:
    source = (data_folder() / "benchmark/libero_suite_task_map.py").read_text(encoding="utf-8")
    stems: dict[str, list[str]] = ast.literal_eval(source.partition("=")[2].strip())
    return stems
