"""Play the moved segments in one new start."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import Array, Episode, Start
from rollbook.core.identity import GENERATED_FROM
from rollbook.core.registry import TASKS
from rollbook.core.rotations import rotation_by, rotation_vector
from rollbook.core.seeding import Purpose, generator, start_seed
from rollbook.core.task import Body, Simulator
from rollbook.sim.episodes import episode_of
from rollbook.sim.generate.paths import Path
from rollbook.sim.generate.response import Response
from rollbook.sim.generate.scene import SceneReader
from rollbook.sim.generate.transfer import Piece, change_of_pose, moved
from rollbook.sim.rollout import RolloutStep, rollout

_NEAREST = 3  # demonstrations to draw from, by where their object was
_FEEDBACK = 0.6  # the share of its miss that the hand is told to make up in a step
# Metres from its path at which the hand is given time to catch up: on its way, and where it grips.
_BEHIND, _BEHIND_AT_REST = 0.015, 0.003
_MOST_WAITING, _MOST_WAITING_IN_ALL = 8, 30  # steps: before one step, and in one segment
# Steps for which the last action is kept up. A demonstration may end at the very edge of success.
_OVERTIME = 20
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
        self._recipe, self._response = recipe, recipe.response
        self._simulator = simulator or TASKS.get(recipe.task).make(**recipe.options)
        self._scene = SceneReader(self._simulator)
        self._turns = bool((recipe.response.axes >= 3).any())
        self._references = sorted({name for each in recipe.sources for name, _ in each.plan})

    def __call__(self, number: int) -> Attempt:
        """Play until the task succeeds, the episode ends or the segments are used up."""
        recipe, simulator, response = self._recipe, self._simulator, self._response
        self._seen = first = simulator.reset(seed := recipe.start_seed(number))
        self._last_hand, self._used = self._scene.hand(first), list[int]()
        self._went_astray: int | None = None
        metadata, self._first_bodies = dict(simulator.metadata), self._scene.bodies(first)
        jitter, spread = generator("noise", seed), np.zeros(simulator.features["action"].shape)
        spread[response.dimensions] = recipe.noise * response.spans
        labels, steps = list[Array](), list[RolloutStep]()
        wanted = self._actions(generator("demonstration", seed))
        labels.append(next(wanted))

        def act(*_: object) -> list[Array]:
            return [simulator.clip(labels[-1] + spread * jitter.standard_normal(len(spread)))]

        for step in rollout([simulator], [first], act):
            steps.append(step)
            self._last_hand, self._seen = self._scene.hand(self._seen), step.outcome.observation
            if step.outcome.is_over or (label := next(wanted, None)) is None:
                break
            labels.append(label)
        episode, failed_in = (
            None,
            len(self._used) - 1 if self._went_astray is None else self._went_astray,
        )
        if steps[-1].outcome.success:
            sources = [recipe.sources[index] for index in dict.fromkeys(self._used)]
            parents = dict.fromkeys(name for source in sources for name in source.identities)
            metadata |= {"attempt": number, GENERATED_FROM: " ".join(parents)}
            episode = replace(
                episode_of(simulator, Start(seed), first, steps, metadata),
                expert_action=simulator.clip(np.array(labels)),
                instruction=sources[0].instruction or TASKS.get(recipe.task).instructions[0],
            )
        bodies = self._first_bodies
        starts = {name: bodies[name].position for name in self._references if name in bodies}
        actions = np.array([step.action for step in steps])
        return Attempt(
            number, seed, self._used, None if episode else failed_in, starts, actions, episode
        )

    def _actions(self, rng: np.random.Generator) -> Iterator[Array]:
        """Yield each action, segment by segment, for the observation that is then the latest."""
        sources, scene = self._recipe.sources, self._scene
        eligible, number = list(range(len(sources))), 0
        bodies = self._first_bodies
        while number < len(sources[eligible[0]].pieces):
            # Another demonstration can take over only while the hand is empty.
            if number == 0 or not sources[eligible[0]].pieces[number].segment.carried:
                ranked = sorted(
                    eligible, key=lambda n: change_of_pose(sources[n].pieces[number], bodies).size
                )
                chosen = ranked[int(rng.integers(min(len(ranked), _NEAREST)))]
                eligible = [n for n in eligible if sources[n].plan == sources[chosen].plan]
            self._used.append(chosen)
            piece = sources[chosen].pieces[number]
            if number == 0:  # a reset may report an object where it is not, as Meta-World's does
                yield next(self._follow(self._path(piece, bodies)))
                bodies = self._first_bodies = scene.bodies(self._seen)
            path, before = self._path(piece, bodies), bodies
            missed = yield from self._follow(path)
            bodies = scene.bodies(self._seen)
            if self._went_astray is None:
                self._went_astray = _blame(piece, number, before, bodies, missed)
            number += 1
        if not self._response.is_absolute:
            ahead = np.outer(np.arange(1, _OVERTIME + 1), path.pushes[-1, :3])
            last = Path(*(np.repeat(rows[-1:], _OVERTIME, axis=0) for rows in path))
            path = last._replace(
                places=last.places + ahead, pushes=last.pushes * ([1] * 3 + [0] * 3)
            )
        else:
            path = Path(*(np.repeat(rows[-1:], _OVERTIME, axis=0) for rows in path))
        yield from self._follow(path, patience=0)

    def _path(self, piece: Piece, bodies: Mapping[str, Body]) -> Path:
        change, rotation = change_of_pose(piece, bodies), self._scene.hand_rotation(self._seen)
        return moved(piece, change, self._resting_place(), rotation, self._response)

    def _follow(
        self, path: Path, patience: int = _MOST_WAITING_IN_ALL
    ) -> Generator[Array, None, float]:
        """Yield the actions that keep the hand on a path. Return its last miss, in metres."""
        response, miss = self._response, np.zeros(6)
        # The gripper keeps its last command until the hand has arrived for the next.
        earlier = np.vstack([path.actions[:1], path.actions[:-1]])
        is_gripping = np.delete(path.actions - earlier, response.dimensions, axis=1).any(axis=1)
        is_at_rest = np.linalg.norm(path.pushes[:, :3], axis=1) < _BEHIND_AT_REST
        limits = np.where(is_gripping & is_at_rest, _BEHIND_AT_REST, _BEHIND) ** 2
        for place, rotation, push, recorded, limit, last in zip(
            *path, limits, earlier, strict=True
        ):
            for waited in range(_MOST_WAITING + 1):
                miss[:3] = place - self._resting_place()
                is_behind = miss[:3] @ miss[:3] > limit and patience and waited < _MOST_WAITING
                if response.is_absolute:
                    aim = rotation_vector(rotation_by(push[3:]) @ rotation)
                    motion = np.concatenate([place + push[:3], aim])
                else:
                    if self._turns:
                        miss[3:] = rotation_vector(
                            rotation @ self._scene.hand_rotation(self._seen).T
                        )
                    motion = _FEEDBACK * miss if is_behind else _FEEDBACK * miss + push
                action = (last if is_behind else recorded).copy()
                action[response.dimensions] = motion[response.axes] / response.gains
                yield self._simulator.clip(action)
                if not is_behind:
                    break
                patience -= 1
        return float(np.linalg.norm(miss[:3]))

    def _resting_place(self) -> Array:
        """Give where the hand would come to rest. Steering by that keeps it from overshooting."""
        hand = self._scene.hand(self._seen)
        return np.asarray(hand + self._response.lag * (hand - self._last_hand))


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
