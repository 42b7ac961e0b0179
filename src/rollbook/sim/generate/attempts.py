"""Play the moved segments in one new start."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import Array, Episode, Start
from rollbook.core.identity import GENERATED_FROM
from rollbook.core.registry import TASKS
from rollbook.core.seeding import Purpose, generator, start_seed
from rollbook.core.task import Body, Observation, Simulator
from rollbook.sim.episodes import episode_of
from rollbook.sim.generate.following import Follower
from rollbook.sim.generate.paths import Path
from rollbook.sim.generate.response import Response
from rollbook.sim.generate.scene import SceneReader
from rollbook.sim.generate.transfer import Piece, change_of_pose, moved
from rollbook.sim.rollout import RolloutStep, rollout

_NEAREST = 3  # demonstrations to draw from, by where their object was
_LOST = 0.05  # metres from where it should be, at which the hand or an object has gone astray


class Source(NamedTuple):
    """A demonstration, cut into pieces."""

    identities: tuple[str, ...]
    instruction: str
    pieces: list[Piece]

    @property
    def plan(self) -> list[tuple[str, str | None]]:
        """What it does. Demonstrations with the same plan can take over from each other."""
        return [(piece.segment.reference, piece.segment.carried) for piece in self.pieces]


class Recipe(NamedTuple):
    """All that decides an attempt, beside its number."""

    task: str
    options: Mapping[str, Any]  # of the simulator
    sources: Sequence[Source]
    response: Response
    seed: int
    noise: float

    def start_seed(self, attempt: int) -> int:
        """Give an attempt's seed. It is none of a test's, nor one that `collect` takes."""
        own = int(generator("generate", self.seed).integers(2**62))
        return start_seed(Purpose.DATA, own, self.task, attempt, TASKS.get(self.task).seed_bits)


class Attempt(NamedTuple):
    """How one start went."""

    number: int
    seed: int
    sources: list[int]  # the demonstration of each segment that was begun
    failed_in: int | None  # the segment, from 0
    starts: dict[str, Array]  # the positions of the objects that its segments are relative to
    actions: Array
    episode: Episode | None  # if it succeeded


class Attempter:
    """Plays any attempt of a task, knowing nothing of the attempts before it."""

    def __init__(self, recipe: Recipe, simulator: Simulator | None = None) -> None:
        self._recipe = recipe
        self._simulator = simulator or TASKS.get(recipe.task).make(**recipe.options)
        self._scene = SceneReader(self._simulator)
        self._references = sorted({name for each in recipe.sources for name, _ in each.plan})

    def __call__(self, number: int) -> Attempt:
        """Play until the task succeeds, the episode ends or the segments are used up."""
        recipe, simulator = self._recipe, self._simulator
        first = simulator.reset(seed := recipe.start_seed(number))
        metadata, script = dict(simulator.metadata), _Script(recipe, self._scene, first)
        jitter, spread = generator("noise", seed), np.zeros(simulator.features["action"].shape)
        spread[recipe.response.dimensions] = recipe.noise * recipe.response.spans
        wanted = map(simulator.clip, script.actions(generator("demonstration", seed)))
        labels, steps = [next(wanted)], list[RolloutStep]()

        def act(*_: object) -> list[Array]:
            return [simulator.clip(labels[-1] + spread * jitter.standard_normal(len(spread)))]

        for step in rollout([simulator], [first], act):
            steps.append(step)
            script.follower.see(step.outcome.observation)
            if step.outcome.is_over or (label := next(wanted, None)) is None:
                break
            labels.append(label)
        bodies, actions = script.first_bodies, np.array([step.action for step in steps])
        starts = {name: bodies[name].position for name in self._references if name in bodies}
        if not steps[-1].outcome.success:
            failed_in = [*script.went_wrong, len(script.used) - 1][0]
            return Attempt(number, seed, script.used, failed_in, starts, actions, None)
        sources = [recipe.sources[index] for index in dict.fromkeys(script.used)]
        parents = dict.fromkeys(name for source in sources for name in source.identities)
        metadata |= {"attempt": number, GENERATED_FROM: " ".join(parents)}
        episode = replace(
            episode_of(simulator, Start(seed), first, steps, metadata),
            expert_action=np.array(labels),
            instruction=sources[0].instruction or TASKS.get(recipe.task).instructions[0],
        )
        return Attempt(number, seed, script.used, None, starts, actions, episode)


class _Script:
    """One attempt's way through the segments, each moved as it begins."""

    def __init__(self, recipe: Recipe, scene: SceneReader, first: Observation) -> None:
        self._sources, self._response, self._scene = recipe.sources, recipe.response, scene
        self.follower = Follower(scene, recipe.response, first)
        self.first_bodies = scene.bodies(first)
        self.used: list[int] = []  # the demonstration of each segment that has begun
        self.went_wrong: list[int] = []  # the segments that did not end as they should

    def actions(self, rng: np.random.Generator) -> Iterator[Array]:
        """Yield each action, for the observation that `follower` has then been given."""
        sources, follower, bodies = self._sources, self.follower, self.first_bodies
        eligible = list(range(len(sources)))
        while (number := len(self.used)) < len(sources[eligible[0]].pieces):
            # Another demonstration can take over only while the hand is empty.
            if number == 0 or not sources[eligible[0]].pieces[number].segment.carried:
                gaps = {n: change_of_pose(sources[n].pieces[number], bodies).size for n in eligible}
                nearest = sorted(eligible, key=gaps.__getitem__)[:_NEAREST]
                chosen = nearest[int(rng.integers(len(nearest)))]
                eligible = [n for n in eligible if sources[n].plan == sources[chosen].plan]
            self.used.append(chosen)
            piece = sources[chosen].pieces[number]
            if number == 0:  # a reset may report an object where it is not, as Meta-World's does
                yield next(follower.follow(self._path(piece, bodies)))
                bodies = self.first_bodies = self._scene.bodies(follower.seen)
            missed = yield from follower.follow(path := self._path(piece, bodies))
            before, bodies = bodies, self._scene.bodies(follower.seen)
            if (blamed := _blame(piece, number, before, bodies, missed)) is not None:
                self.went_wrong.append(blamed)
        yield from follower.go_on(path)

    def _path(self, piece: Piece, bodies: Mapping[str, Body]) -> Path:
        change, hand = change_of_pose(piece, bodies), self.follower
        return moved(piece, change, hand.place, hand.rotation, self._response)


def _blame(
    piece: Piece, number: int, before: Mapping[str, Body], after: Mapping[str, Body], missed: float
) -> int | None:
    """Give the segment that has gone wrong, if the one just played did not end as it should."""
    turn, shift, _ = change_of_pose(piece, before)
    for name, (end, travel) in piece.endings.items():
        if np.linalg.norm(after[name].position - (turn @ end + shift)) > _LOST:
            is_left = np.linalg.norm(after[name].position - before[name].position) < travel / 4
            # An object that has stayed behind was never taken, which the segment before was for.
            return max(number - bool(is_left and name == piece.segment.carried), 0)
    return number if missed > _LOST else None
