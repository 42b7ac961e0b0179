"""What meta-learning needs from a family of tasks."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from rollbook.core.episode import Array

MAX_HORIZON = 10_000
Task = Any  # whatever tells the family's tasks apart; usually a dict of numbers


class Spaces(NamedTuple):
    """The widths of an observation and of an action, or the number of actions to choose from."""

    observations: int
    actions: int
    is_discrete: bool = False


class Step(NamedTuple):
    """What follows a batch of actions. Each array starts with the axes (tasks, episodes)."""

    observations: Array
    rewards: Array | float = 0.0
    ends: Array | bool = False  # what comes after an episode's end is ignored
    successes: Array | bool | None = None  # None: the family knows no success


Play = Generator[Step, Array, None]


class Family(ABC):
    """Draws tasks, and plays many episodes of several side by side."""

    spaces: Spaces
    horizon: int
    return_limits: tuple[float, float] = (-np.inf, np.inf)  # the range of an episode's return
    has_paths = False  # its observations are places in the plane, which a page can draw
    tasks_at_once = 1
    episodes_at_once: int | None = None  # None: all
    # Threads only gain where a step leaves Python's lock for most of its time.
    spreads_over: Literal["threads", "processes", "nothing"] = "threads"

    @abstractmethod
    def sample_tasks(self, count: int, rng: np.random.Generator, *, held_out: bool) -> list[Task]:
        """Draw tasks: for testing if `held_out`, and otherwise for training."""

    @abstractmethod
    def play(
        self, tasks: Sequence[Task], episodes: int, rngs: Sequence[np.random.Generator]
    ) -> Play:
        """Yield the start, then a step for each batch of actions sent. Each task has its rng."""
