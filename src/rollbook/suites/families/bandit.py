"""Multi-armed bandits."""

from collections.abc import Sequence

import numpy as np

from rollbook.suites.families.family import Family, Play, Spaces, Step, Task
from rollbook.suites.families.registration import BanditOptions


class Bandit(Family):
    """Each arm's mean is uniform in [0, 1]. A step is one pull, and there is nothing to see."""

    tasks_at_once = 100

    def __init__(self, horizon: int, options: BanditOptions) -> None:
        self.horizon, self._options = horizon, options
        self.spaces = Spaces(1, options.arms, is_discrete=True)
        if options.rewards == "bernoulli":
            self.return_limits = (0, horizon)

    def sample_tasks(self, count: int, rng: np.random.Generator, *, held_out: bool) -> list[Task]:
        """Draw the arms' means."""
        return [{"mean": means} for means in rng.random((count, self._options.arms))]

    def play(
        self, tasks: Sequence[Task], episodes: int, rngs: Sequence[np.random.Generator]
    ) -> Play:
        """Pull an arm in each episode."""
        nothing = np.zeros((len(tasks), episodes, 1), np.float32)
        is_coin = self._options.rewards == "bernoulli"
        arms = yield Step(nothing)
        while True:
            rewards = [
                rng.binomial(1, task["mean"][own]) if is_coin else rng.normal(task["mean"][own])
                for task, own, rng in zip(tasks, arms, rngs, strict=True)
            ]
            arms = yield Step(nothing, np.array(rewards))
