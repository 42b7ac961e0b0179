"""Play a policy in closed loop, on tasks or on a game."""

import gc
import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.core.errors import DataError, shorten
from rollbook.core.feature import observed
from rollbook.core.games import AtariConfig
from rollbook.core.names import plain_name
from rollbook.core.policy import Policy
from rollbook.core.progress import progress
from rollbook.core.registry import GAMES, TASKS
from rollbook.core.seeding import Purpose, generator, start_seed
from rollbook.core.task import Observation, Simulator
from rollbook.core.workers import map_in_order
from rollbook.rendering.config import RenderConfig
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.evaluation.observations import Observations, Pictures
from rollbook.sim.evaluation.results import EpisodeResult
from rollbook.sim.rollout import rollout

_MAX_REDRAWS = 20
_MOST_BATCHES_A_TURN = 10  # each turn of a worker builds its simulators anew
_GAME_EPSILON = 0.01


@dataclass(frozen=True)
class Evaluation:
    """What to play. Seeds come from the range of `purpose`, which collection never uses."""

    instructions: Mapping[str, Sequence[str]]  # by task; its episodes take them in turn
    config: EvaluateConfig
    # Should a seed still lead to a start with one of these fingerprints, another is drawn.
    seen_starts: Mapping[str, Collection[str]] = field(default_factory=dict)
    purpose: Purpose = Purpose.TEST
    # By task: the cameras of a policy that has no `view` of its own.
    views: Mapping[str, RenderConfig] = field(default_factory=dict)
    game: AtariConfig | None = None
    max_steps: int | None = None

    @classmethod
    def of_game(
        cls,
        game: AtariConfig,
        config: EvaluateConfig,
        purpose: Purpose = Purpose.TEST,
        max_steps: int | None = None,
    ) -> "Evaluation":
        """Ask for full games: all lives, raw score."""
        return cls({game.env_id: [""]}, config, purpose=purpose, game=game, max_steps=max_steps)


def start_fingerprint(task: str, first: Mapping[str, Array]) -> str:
    """Name a start by its first observation without pictures: by `state`, if that shows all."""
    known = TASKS.find(task)
    keys = ["state"] if known and known.layout else sorted(first, key=plain_name)
    return hashlib.sha256(b"".join(first[key].tobytes() for key in keys)).hexdigest()[:16]


def play(
    make_policy: Callable[[], Policy], evaluation: Evaluation, workers: int = 1
) -> list[EpisodeResult]:
    """Play each task's starts. They form the same batches for any number of workers."""
    tasks, batches = list(evaluation.instructions), evaluation.config.batches
    size = min(-(-len(batches) * len(tasks) // workers), _MOST_BATCHES_A_TURN)
    turns = [(t, batches[i : i + size]) for t in tasks for i in range(0, len(batches), size)]
    results = []
    with progress("evaluate", len(tasks) * evaluation.config.episodes) as advance:
        make_evaluator = partial(_Evaluator, make_policy, evaluation)
        for played in map_in_order(make_evaluator, turns, min(workers, len(turns))):
            results += played
            advance(len(played))
    return results


class _Evaluator:
    def __init__(self, make_policy: Callable[[], Policy], evaluation: Evaluation) -> None:
        self._policy, self._evaluation = make_policy(), evaluation
        self._view: RenderConfig | None = getattr(self._policy, "view", None)
        inputs = "pixels" if self._view or evaluation.views else "state"
        evaluation.config.check_suits("game" if evaluation.game else inputs)

    def __call__(self, turn: tuple[str, list[range]]) -> list[EpisodeResult]:
        (task, batches), game = turn, self._evaluation.game
        gc.collect()  # the last turn's simulators refer to themselves, and are large
        make = partial(GAMES.get(task).preprocessed, game) if game else TASKS.get(task).make
        with ExitStack() as stack:
            simulators = [stack.enter_context(closing(make())) for _ in batches[0]]
            pictures = None
            if view := self._view or self._evaluation.views.get(task):
                view = view.model_copy(
                    update={"backend": self._evaluation.config.backend or view.backend}
                )
                pictures = stack.enter_context(closing(Pictures(simulators, view)))
            return [each for batch in batches for each in self._play(batch, simulators, pictures)]

    def _play(
        self, batch: range, simulators: list[Simulator], pictures: Pictures | None
    ) -> list[EpisodeResult]:
        evaluation, first = self._evaluation, simulators[0]
        seeds, starts = zip(*map(self._unseen_start, simulators, batch), strict=True)
        choices = evaluation.instructions[first.task]
        texts = np.array([choices[index % len(choices)] for index in batch], object)
        chances = [generator("epsilon", seed) for seed in seeds]
        epsilon = _GAME_EPSILON if evaluation.config.epsilon is None else evaluation.config.epsilon
        highest = first.features["action"].high or ()

        def act(step: int, latest: Sequence[Observation], running: Sequence[int]) -> Array:
            known = {key: np.array([each[key] for each in latest]) for key in latest[0]}
            told = {} if evaluation.game else {"instruction": texts}
            observations = Observations(known | told, pictures, running)
            actions = _checked(self._policy.act(observations), first, len(batch), step)
            observations.is_past = True
            for row in running if evaluation.game else ():
                if chances[row].random() < epsilon:
                    actions[row] = chances[row].integers(int(highest[0]) + 1)
            return actions

        self._policy.reset(first.task)
        taken: list[list[Floats]] = [[] for _ in batch]
        rewards, successes = [0.0 for _ in batch], [False for _ in batch]
        for row, _, action, outcome in rollout(simulators, starts, act, evaluation.max_steps):
            taken[row].append(action)
            rewards[row] += outcome.reward
            successes[row] = bool(outcome.success)
        columns = (batch, seeds, successes, rewards, texts, map(np.array, taken))
        return [EpisodeResult(first.task, *row) for row in zip(*columns, strict=True)]

    def _unseen_start(self, simulator: Simulator, index: int) -> tuple[int, Observation]:
        evaluation, task = self._evaluation, simulator.task
        seed_of = partial(start_seed, evaluation.purpose, evaluation.config.seed, task)
        if evaluation.game:
            return seed_of(index), simulator.reset(seed_of(index))
        for redraw in range(_MAX_REDRAWS):
            seed = seed_of(index + (redraw << 32), TASKS.get(task).seed_bits)
            start = simulator.reset(seed)
            numbers = {key: start[key] for key in observed(simulator.features)}
            if start_fingerprint(task, numbers) not in evaluation.seen_starts.get(task, ()):
                return seed, start
        raise DataError(
            f"{task}: {_MAX_REDRAWS} test starts in a row are in the training data; "
            "its reset must give different seeds different first observations"
        )


def _checked(given: object, simulator: Simulator, count: int, step: int) -> Floats:
    """Clip actions to their bounds. Among numbered actions none is nearest, so it must be one."""
    bounds = simulator.features["action"]
    wanted = f"finite actions of shape {(count, *bounds.shape)}"
    if simulator.is_discrete and bounds.low and bounds.high and bounds.shape == (1,):
        wanted = f"{count} actions from {bounds.low[0]:g} to {bounds.high[0]:g}"
    with suppress(TypeError, ValueError):
        actions = np.asarray(given, np.float32)
        if actions.shape[:1] == (count,) and np.isfinite(actions).all():
            flat = actions.reshape(count, *bounds.shape)
            if not simulator.is_discrete or (simulator.clip(flat) == flat).all():
                return simulator.clip(flat)
    shown = shorten(given.tolist() if isinstance(given, np.ndarray) else given)
    raise DataError(f"{simulator.task}, step {step}: the policy gave {shown}; expected {wanted}")
