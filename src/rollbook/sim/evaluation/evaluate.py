"""Play a policy in closed loop, on any task."""

import gc
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.core.errors import DataError, UsageError, shorten
from rollbook.core.feature import observed
from rollbook.core.policy import Policy
from rollbook.core.progress import progress
from rollbook.core.protocol import Protocol
from rollbook.core.registry import PROTOCOLS, TASKS
from rollbook.core.seeding import Purpose, generator, start_seed
from rollbook.core.task import Observation, Simulator
from rollbook.core.workers import map_in_order
from rollbook.rendering.config import PLAIN, Look, RenderConfig
from rollbook.sim.evaluation.chunks import Chunks
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.evaluation.journal import Journal
from rollbook.sim.evaluation.observations import Observations, Pictures
from rollbook.sim.evaluation.protocols import ScriptsObservations, check_tasks
from rollbook.sim.evaluation.results import EpisodeResult
from rollbook.sim.evaluation.starts import is_among, start_fingerprint
from rollbook.sim.rollout import rollout

_MAX_REDRAWS = 20
_MOST_BATCHES_A_TURN = 10  # each turn of a worker builds its simulators anew


@dataclass(frozen=True)
class Evaluation:
    """The tasks to play, from seeds in the range of `purpose`, which collection never uses."""

    instructions: Mapping[str, Sequence[str]]  # by task; its episodes take them in turn
    config: EvaluateConfig
    # Should a seed still lead to a start with one of these fingerprints, another is drawn.
    seen_starts: Mapping[str, Collection[str]] = field(default_factory=dict)
    purpose: Purpose = Purpose.TEST
    # By task: the cameras of a policy that has no `view` of its own.
    views: Mapping[str, RenderConfig] = field(default_factory=dict)
    max_steps: int | None = None
    # By task: what its simulators are made with.
    task_options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    is_trained_here: bool = False  # on data that rollbook knows, and not by a protocol's project
    journal: Journal | None = None  # is given each batch as soon as it is played

    def options_of(self, task: str) -> dict[str, Any]:
        """Give what a task's simulators are made with."""
        protocol = {"protocol": self.config.protocol} if self.config.protocol else {}
        return {**self.task_options.get(task, {}), **protocol}


def play(
    make_policy: Callable[[], Policy],
    evaluation: Evaluation,
    workers: int = 1,
    done: Mapping[tuple[str, int], Sequence[EpisodeResult]] | None = None,
) -> list[EpisodeResult]:
    """Play each task's starts. They form the same batches for any number of workers.

    `done` has the batches that need not be played, by their task and first episode.
    """
    tasks, batches, done = list(evaluation.instructions), evaluation.config.batches, done or {}
    if evaluation.config.protocol:
        check_tasks(evaluation.config.protocol, evaluation.instructions)
    scored_by_return = [task for task in tasks if not TASKS.get(task).has_success]
    if scored_by_return and len(tasks) > 1:
        raise UsageError(
            f"{scored_by_return[0]} is scored by its return, which cannot be averaged with "
            "other tasks' scores; evaluate on it alone"
        )
    size = min(-(-len(batches) * len(tasks) // workers), _MOST_BATCHES_A_TURN)
    left = {task: [batch for batch in batches if (task, batch.start) not in done] for task in tasks}
    turns = [(t, left[t][i : i + size]) for t in tasks for i in range(0, len(left[t]), size)]
    results = [result for batch in done.values() for result in batch]
    with progress("evaluate", len(tasks) * evaluation.config.episodes) as advance:
        advance(len(results))
        make_evaluator = partial(_Evaluator, make_policy, evaluation)
        for played in map_in_order(make_evaluator, turns, min(workers, len(turns))):
            results += played
            advance(len(played))
    return sorted(results, key=lambda result: (tasks.index(result.task), result.episode))


class _Evaluator:
    def __init__(self, make_policy: Callable[[], Policy], evaluation: Evaluation) -> None:
        self._policy, self._evaluation = make_policy(), evaluation
        self._view: RenderConfig | None = evaluation.config.render or getattr(
            self._policy, "view", None
        )
        self._script: Protocol | None = None  # whose messages and actions the policy knows
        is_own = evaluation.is_trained_here or getattr(self._policy, "view", None)
        if (name := evaluation.config.protocol) and getattr(self._policy, "is_foreign", not is_own):
            if evaluation.config.render:
                raise UsageError(f"the protocol {name} fixes the cameras; leave them out")
            self._script = PROTOCOLS.get(name)
            self._view = RenderConfig.parse(self._script.view)
        if isinstance(look := evaluation.config.look, str) and look != PLAIN:
            raise UsageError(f"only a project knows the look {look!r}; give its keys")
        evaluation.config.check_suits(has_cameras=bool(self._view or evaluation.views))

    def __call__(self, turn: tuple[str, list[range]]) -> list[EpisodeResult]:
        task, batches = turn
        gc.collect()  # the last turn's simulators refer to themselves, and are large
        make = partial(TASKS.get(task).make, **self._evaluation.options_of(task))
        with ExitStack() as stack:
            simulators = [stack.enter_context(closing(make())) for _ in batches[0]]
            pictures = None
            if view := self._view or self._view_of_data(simulators[0]):
                config = self._evaluation.config
                look = view.look if config.look is None else config.look
                changes = {"look": look if isinstance(look, Look) else None}
                view = view.model_copy(update=changes | {"backend": config.backend or view.backend})
                pictures = stack.enter_context(closing(Pictures(simulators, view)))
            results = []
            for batch in batches:
                results += (played := self._play(batch, simulators, pictures))
                if self._evaluation.journal:
                    self._evaluation.journal.add(played)
            return results

    def _view_of_data(self, simulator: Simulator) -> RenderConfig | None:
        """A task that is not in the data is drawn like one that is, if it has those cameras."""
        views = self._evaluation.views
        fitting = (view for view in views.values() if set(view.cameras) <= set(simulator.cameras))
        return views.get(simulator.task) or next(fitting, None)

    def _play(
        self, batch: range, simulators: list[Simulator], pictures: Pictures | None
    ) -> list[EpisodeResult]:
        evaluation, first = self._evaluation, simulators[0]
        seeds, starts, fingerprints = zip(*map(self._unseen_start, simulators, batch), strict=True)
        choices = evaluation.instructions[first.task]
        texts = np.array([choices[index % len(choices)] for index in batch], object)
        if pictures:
            pictures.episodes = list(zip(seeds, texts, strict=True))
        chances = [generator("epsilon", seed) for seed in seeds]
        epsilon = evaluation.config.epsilon_for(TASKS.get(first.task))
        highest = first.features["action"].high or ()
        shape = first.action_shape or first.features["action"].shape
        script, kind = self._script, first.clip(np.zeros(shape).ravel()).dtype
        execute = evaluation.config.execute or (script.execute if script else None)
        chunks = Chunks(self._policy, len(batch), shape, execute, kind)

        def act(step: int, latest: Sequence[Observation], running: Sequence[int]) -> Array:
            known = {
                key: np.array([observation[key] for observation in latest]) for key in latest[0]
            }
            observations = Observations(known | {"instruction": texts}, pictures, running)
            where = f"{first.task}, step {step}"
            shown = ScriptsObservations(observations, script) if script else observations
            actions = chunks.next(shown, where)
            if script and script.convert_actions:
                actions = script.convert_actions(actions)
            actions = _executable(actions, first, where)
            observations.is_past = True
            for row in running:
                if epsilon and chances[row].random() < epsilon:
                    actions[row] = chances[row].integers(int(highest[0]) + 1)
            return actions

        self._policy.reset(first.task)
        taken: list[list[Floats]] = [[] for _ in batch]
        rewards, successes = [0.0 for _ in batch], [False for _ in batch]
        best = [-np.inf for _ in batch]
        for row, _, action, outcome in rollout(simulators, starts, act, evaluation.max_steps):
            taken[row].append(action)
            rewards[row] += outcome.reward
            best[row] = max(best[row], outcome.reward)
            successes[row] = bool(outcome.success)
        columns = (batch, seeds, successes, rewards, texts, map(np.array, taken), fingerprints)
        view = pictures.view if pictures and pictures.were_taken else None
        options = evaluation.options_of(first.task)
        return [
            EpisodeResult._make((first.task, *row, view, most, options))
            for *row, most in zip(*columns, best, strict=True)
        ]

    def _unseen_start(self, simulator: Simulator, index: int) -> tuple[int, Observation, str]:
        evaluation, task = self._evaluation, simulator.task
        if evaluation.config.protocol:  # whose starts are the same for every policy
            start = simulator.reset(index)
            return index, start, start_fingerprint(task, start)
        seed_of = partial(start_seed, evaluation.purpose, evaluation.config.seed, task)
        # Data that names no registered task may be of any.
        seen = [
            fingerprints
            for name, fingerprints in evaluation.seen_starts.items()
            if name == task or not TASKS.find(name)
        ]
        for redraw in range(_MAX_REDRAWS):
            seed = seed_of(index + (redraw << 32), TASKS.get(task).seed_bits)
            start = simulator.reset(seed)
            numbers = {key: start[key] for key in observed(simulator.features)}
            if not any(is_among(task, numbers, fingerprints) for fingerprints in seen):
                return seed, start, start_fingerprint(task, numbers)
        raise DataError(
            f"{task}: {_MAX_REDRAWS} test starts in a row are in the training data; "
            "its reset must give different seeds different first observations"
        )


def _executable(actions: Floats, simulator: Simulator, where: str) -> Floats:
    """Clip actions to their bounds. Among numbered actions none is nearest, so it must be one."""
    clipped, bounds = simulator.clip(actions), simulator.features["action"]
    if simulator.is_discrete and (clipped != actions).any():
        low, high = min(bounds.low or [-np.inf]), max(bounds.high or [np.inf])
        raise DataError(
            f"{where}: the policy gave {shorten(actions.squeeze().tolist())}; "
            f"expected {len(actions)} actions from {low:g} to {high:g}"
        )
    return clipped
