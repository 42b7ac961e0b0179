"""A point in the plane that is to reach a goal which it cannot see."""

from collections.abc import Sequence

import numpy as np

from rollbook.suites.families.family import Family, Play, Spaces, Step, Task
from rollbook.suites.families.registration import NavigationOptions

_STRIDE = 0.1
_CLOSE_ENOUGH = 0.01


class Navigation(Family):
    """Starts at the origin, and is paid the negative distance after each step."""

    spaces = Spaces(2, 2)
    tasks_at_once = 20
    return_limits = (-np.inf, 0)

    has_paths = True

    def __init__(self, horizon: int, options: NavigationOptions) -> None:
        self.horizon, self._options = horizon, options

    def sample_tasks(self, count: int, rng: np.random.Generator, *, held_out: bool) -> list[Task]:
        """Draw goals."""
        goals = rng.uniform(self._options.low, self._options.high, (count, 2))
        return [{"goal": goal} for goal in goals]

    def play(
        self, tasks: Sequence[Task], episodes: int, rngs: Sequence[np.random.Generator]
    ) -> Play:
        """Move all points at once."""
        goals = np.array([[task["goal"]] * episodes for task in tasks], np.float32)
        places, gear = np.zeros_like(goals), _STRIDE / self._options.action_scale
        actions = yield Step(places)
        while True:
            places = places + (actions * gear).clip(-_STRIDE, _STRIDE)
            gaps = np.abs(places - goals)
            x, y = gaps[..., 0], gaps[..., 1]
            actions = yield Step(places, -np.sqrt(x * x + y * y), np.maximum(x, y) < _CLOSE_ENOUGH)
