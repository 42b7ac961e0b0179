"""Play a policy in closed loop, by Meta-World's rule: success at any of 500 steps counts."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np

from rollbook.core.errors import DataError
from rollbook.core.policy import Policy
from rollbook.core.progress import progress
from rollbook.core.seeding import Purpose, start_seed
from rollbook.core.workers import map_in_order
from rollbook.envs.metaworld.catalogue import ACTION_WIDTH, MAX_STEPS
from rollbook.envs.metaworld.simulator import Observation, Simulator
from rollbook.evaluation.config import EvaluateConfig
from rollbook.evaluation.scores import Trial
from rollbook.evaluation.starts import start_fingerprint

_MAX_REDRAWS = 20


def run_trials(
    make_policy: Callable[[], Policy],
    tasks: Sequence[str],
    config: EvaluateConfig,
    *,
    seen_starts: Mapping[str, Collection[str]] | None = None,
    workers: int = 1,
) -> list[Trial]:
    """Play `config.episodes` test starts of each task.

    Test seeds lie in a range that collection never uses. Should one still lead to a start whose
    fingerprint is in `seen_starts`, another is drawn in its place.
    """
    starts = [(task, index) for task in tasks for index in range(config.episodes)]
    make_player = partial(_Player, make_policy, config, seen_starts or {})
    trials = []
    with progress("evaluate", len(starts)) as advance:
        for trial in map_in_order(make_player, starts, workers):
            trials.append(trial)
            advance(1)
    return trials


class _Player:
    def __init__(
        self,
        make_policy: Callable[[], Policy],
        config: EvaluateConfig,
        seen_starts: Mapping[str, Collection[str]],
    ) -> None:
        self._policy = make_policy()
        self._config = config
        self._seen_starts = seen_starts
        self._simulator: Simulator | None = None

    def __call__(self, start: tuple[str, int]) -> Trial:
        task, index = start
        if self._simulator is None or self._simulator.task != task:
            self._simulator = Simulator(task)
        seed, observation = self._unseen_start(self._simulator, index)
        self._policy.reset(task)
        steps, total_reward, success = 0, 0.0, False
        while not success and steps < MAX_STEPS:
            batch = {key: values[None] for key, values in observation.items()}
            actions = np.asarray(self._policy.act(batch), np.float32)
            if actions.shape != (1, ACTION_WIDTH) or not np.isfinite(actions).all():
                raise DataError(
                    f"{task}, seed {seed}, step {steps}: the policy gave {actions.tolist()}; "
                    f"expected finite actions of shape (1, {ACTION_WIDTH})"
                )
            observation, reward, success = self._simulator.step(actions[0].clip(-1, 1))
            total_reward += reward
            steps += 1
        return Trial(task, seed, success, steps, round(total_reward, 4))

    def _unseen_start(self, simulator: Simulator, index: int) -> tuple[int, Observation]:
        for redraw in range(_MAX_REDRAWS):
            number = index + redraw * self._config.episodes
            seed = start_seed(Purpose.TEST, self._config.seed, simulator.task, number)
            observation = simulator.reset(seed)
            seen = self._seen_starts.get(simulator.task, ())
            if start_fingerprint(observation["state"]) not in seen:
                return seed, observation
        raise DataError(f"{simulator.task}: {_MAX_REDRAWS} test starts in a row are in the data")
