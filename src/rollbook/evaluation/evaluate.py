"""Play a policy in closed loop, by Meta-World's rule: success at any of 500 steps counts."""

import gc
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from rollbook.core.episode import Floats
from rollbook.core.errors import DataError, shorten
from rollbook.core.policy import Policy
from rollbook.core.progress import progress
from rollbook.core.seeding import Purpose, start_seed
from rollbook.core.workers import map_in_order
from rollbook.envs.metaworld.catalogue import ACTION_WIDTH, MAX_STEPS
from rollbook.envs.metaworld.simulator import Observation, Simulator
from rollbook.evaluation.config import EvaluateConfig
from rollbook.evaluation.observations import Cameras, Observations
from rollbook.evaluation.scores import Trial
from rollbook.evaluation.starts import start_fingerprint
from rollbook.rendering.config import RenderConfig

_MAX_REDRAWS = 20
_MOST_BATCHES_A_TURN = 10  # each turn of a worker builds its simulators anew


@dataclass(frozen=True)
class Exam:
    """What to play. Seeds come from the range of `purpose`, which collection never uses."""

    instructions: Mapping[str, Sequence[str]]  # by task; its episodes take them in turn
    config: EvaluateConfig
    # Should a seed still lead to a start with one of these fingerprints, another is drawn.
    seen_starts: Mapping[str, Collection[str]] = field(default_factory=dict)
    purpose: Purpose = Purpose.TEST


def run_trials(make_policy: Callable[[], Policy], exam: Exam, workers: int = 1) -> list[Trial]:
    """Play each task's starts. They form the same batches for any number of workers."""
    config, tasks, batches = exam.config, list(exam.instructions), exam.config.batches
    size = min(-(-len(batches) * len(tasks) // workers), _MOST_BATCHES_A_TURN)
    turns = [(t, batches[i : i + size]) for t in tasks for i in range(0, len(batches), size)]
    trials = []
    with progress("evaluate", len(tasks) * config.episodes) as advance:
        make_player = partial(_Player, make_policy, exam)
        for played in map_in_order(make_player, turns, min(workers, len(turns))):
            trials += played
            advance(len(played))
    return trials


class _Player:
    def __init__(self, make_policy: Callable[[], Policy], exam: Exam) -> None:
        self._policy, self._exam = make_policy(), exam
        self._view: RenderConfig | None = getattr(self._policy, "view", None)
        exam.config.check_suits("pixels" if self._view else "state")
        if self._view and exam.config.backend:
            self._view = self._view.model_copy(update={"backend": exam.config.backend})

    def __call__(self, turn: tuple[str, list[range]]) -> list[Trial]:
        task, batches = turn
        gc.collect()  # the last turn's simulators refer to themselves, and are large
        simulators = [Simulator(task) for _ in batches[0]]
        with ExitStack() as stack:
            view = self._view
            cameras = stack.enter_context(closing(Cameras(simulators, view))) if view else None
            return [trial for batch in batches for trial in self._play(batch, simulators, cameras)]

    def _play(
        self, batch: range, simulators: list[Simulator], cameras: Cameras | None
    ) -> list[Trial]:
        task, rows = simulators[0].task, range(len(batch))
        starts = [self._unseen_start(simulators[row], batch[row]) for row in rows]
        seeds, latest = [seed for seed, _ in starts], [first for _, first in starts]
        wordings = self._exam.instructions[task]
        texts = np.array([wordings[index % len(wordings)] for index in batch], object)
        taken: list[list[Floats]] = [[] for _ in rows]
        rewards, running = [0.0 for _ in rows], list(rows)
        self._policy.reset(task)
        for step in range(MAX_STEPS):
            # A finished episode keeps its row and its last observation, and is stepped no more.
            known = {key: np.array([each[key] for each in latest]) for key in latest[0]}
            observations = Observations(known | {"instruction": texts}, cameras, running)
            actions = _checked(self._policy.act(observations), len(rows), f"{task}, step {step}")
            observations.is_past = True
            for row in running.copy():
                latest[row], reward, success = simulators[row].step(actions[row])
                taken[row].append(actions[row])
                rewards[row] += reward
                if success:
                    running.remove(row)
            if not running:
                break
        return [
            Trial(
                task, batch[r], seeds[r], r not in running, rewards[r], texts[r], np.array(taken[r])
            )
            for r in rows
        ]

    def _unseen_start(self, simulator: Simulator, index: int) -> tuple[int, Observation]:
        exam, task = self._exam, simulator.task
        for redraw in range(_MAX_REDRAWS):
            seed = start_seed(exam.purpose, exam.config.seed, task, index + (redraw << 32))
            observation = simulator.reset(seed)
            if start_fingerprint(observation["state"]) not in exam.seen_starts.get(task, ()):
                return seed, observation
        raise DataError(f"{task}: {_MAX_REDRAWS} test starts in a row are in the data")


def _checked(given: object, count: int, where: str) -> Floats:
    actions = np.asarray(given, np.float32)
    if actions.shape != (count, ACTION_WIDTH) or not np.isfinite(actions).all():
        raise DataError(
            f"{where}: the policy gave {shorten(actions.tolist())}; "
            f"expected finite actions of shape ({count}, {ACTION_WIDTH})"
        )
    return actions.clip(-1, 1)
