"""Choose the demonstrations to generate from, and follow their hands and objects."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError, UsageError
from rollbook.core.identity import identity_of, parents_of, signs_of
from rollbook.core.registry import TASKS
from rollbook.core.task import Body, Simulator
from rollbook.core.task_lookup import simulator_options
from rollbook.data.splits import VAL_SHARE, splits_of
from rollbook.sim.generate.scene import SceneReader
from rollbook.sim.resimulate import comparable
from rollbook.sim.rollout import replay_episode
from rollbook.sim.shots import drift_error, is_near
from rollbook.sim.simulate.survey import naming_episode, recording_in

MOST_DEMONSTRATIONS = 1000


class Chosen(NamedTuple):
    """A demonstration's place in the datasets."""

    dataset: int
    episode: int


class Track(NamedTuple):
    """One demonstration's hand and objects, with a row for each observation."""

    identities: tuple[str, ...]  # its own, and those of the episodes that it was generated from
    instruction: str
    actions: Array  # (rows - 1, A), as the simulator clips them
    hand: Array  # (rows, 3)
    rotation: Array  # (rows, 3, 3)
    fingers: Array  # (rows,)
    bodies: dict[str, list[Body]]


def tasks_in(datasets: Sequence[Dataset]) -> list[str]:
    """Name the registered tasks that the episodes are of."""
    found = set()
    for dataset in datasets:
        found |= {dataset.task} if dataset.task else {e.task for e in dataset.lazy_episodes(())}
        if len(dataset) and not dataset.is_collected:
            with naming_episode(dataset, 0):
                first = dataset.lazy_episode(0, ())
                if not TASKS.find(first.task) and recording_in(dataset, first):
                    raise UsageError(
                        "it is a recording that has not been simulated. Generate from the store "
                        "that `rollbook simulate`, or `simulate:` on its source, makes of it"
                    )
    return sorted(filter(TASKS.find, found))


def choose(
    datasets: Sequence[Dataset], task: str, count: int | None
) -> tuple[list[Chosen], dict[str, int]]:
    """List the demonstrations of `task`, or all if it has none. Count those left out, by reason."""
    has_own, chosen, left_out = task in tasks_in(datasets), list[Chosen](), Counter[str]()
    held: set[str] = set()
    for dataset in datasets:
        for index, split in enumerate(splits_of(dataset, VAL_SHARE)):
            held |= signs_of(dataset.lazy_episode(index, ())) if split != "train" else set()
    seen: set[str] = set()
    for place, episode in _all_episodes(datasets):
        if len(chosen) == count:
            break
        if has_own and episode.task != task:
            continue
        if not held.isdisjoint({*signs_of(episode), *parents_of(episode)}):
            left_out["held out"] += 1
        elif episode.success is False or not len(episode):
            left_out["failed"] += 1
        elif identity_of(episode) in seen:
            left_out["repeated"] += 1
        else:
            seen.add(identity_of(episode))
            chosen.append(place)
    if len(chosen) < (count or 1):
        reasons = "".join(f"; {number} {reason}" for reason, number in left_out.items())
        raise UsageError(
            f"there are {len(chosen)} demonstrations of {task} to generate from, and "
            f"{count or 'at least 1'} must be{reasons}"
        )
    if len(chosen) > MOST_DEMONSTRATIONS:
        raise UsageError(
            f"there are {len(chosen)} demonstrations of {task}, and at most {MOST_DEMONSTRATIONS} "
            "can be used; lower `demonstrations`"
        )
    return chosen, dict(left_out)


def options_of(datasets: Sequence[Dataset], chosen: Sequence[Chosen], task: str) -> dict[str, Any]:
    """Give what the simulator of `task` is made with: the demonstrations' robot and controller."""
    episodes = [datasets[number].lazy_episode(index, ()) for number, index in chosen]
    first, *others = map(simulator_options, episodes)
    keys = {key for other in others for key in {*first, *other} if first.get(key) != other.get(key)}
    if keys := {key for key in keys if not key.startswith("reward")}:
        raise UsageError(f"the demonstrations were simulated with different `{min(keys)}`")
    known = TASKS.find(episodes[0].task)
    if not known or known.packages != TASKS.get(task).packages:
        return {}
    return {key: value for key, value in first.items() if key != "protocol"}  # its starts are tests


def follow(
    datasets: Sequence[Dataset], chosen: Sequence[Chosen], simulator: Simulator
) -> list[Track]:
    """Read the demonstrations' tracks. They are played again if the simulator knows more."""
    scene, players, tracks = SceneReader(simulator), {simulator.task: simulator}, []
    with ExitStack() as stack:
        for dataset, index in ((datasets[number], index) for number, index in chosen):
            with naming_episode(dataset, index):
                stored = dataset.lazy_episode(index, cameras=())
                if stored.provenance and stored.provenance.changes:
                    raise UsageError("a transform has changed it; generate before any transform")
                task = (
                    stored.task if scene.has_bodies and TASKS.find(stored.task) else simulator.task
                )
                if task not in players:
                    made = TASKS.get(task).make(**simulator_options(stored))
                    players[task] = stack.enter_context(closing(made))
                if stored.action[:1].size != simulator.features["action"].shape[0]:
                    raise UsageError(
                        f"its actions are {stored.action.shape[1:]}, and those of {simulator.task} "
                        f"are {simulator.features['action'].shape}"
                    )
                tracks.append(_track_of(stored, players[task], f"{dataset.path}, episode {index}"))
    return tracks


def _all_episodes(datasets: Sequence[Dataset]) -> Iterator[tuple[Chosen, Episode]]:
    for number, dataset in enumerate(datasets):
        for index, episode in enumerate(dataset.lazy_episodes(cameras=())):
            yield Chosen(number, index), episode


def _track_of(stored: Episode, simulator: Simulator, where: str) -> Track:
    scene, episode = SceneReader(simulator), comparable(stored, simulator)
    if lacking := scene.names - episode.observations.keys():
        raise UsageError(f"it lacks the observation {min(lacking)} of {simulator.task}")
    rows = {name: episode.observations[name] for name in scene.names}
    if not all(np.isfinite(values).all() for values in (episode.action, *rows.values())):
        raise DataError("it has a number that is not finite")
    hand = np.asarray(scene.hand(rows), np.float64)
    if not scene.has_bodies:
        bodies = [scene.bodies({k: v[row] for k, v in rows.items()}) for row in range(len(hand))]
    elif episode.start is None:
        raise UsageError("it has no seed or state, from which its contacts could be simulated")
    else:
        bodies = []
        for place, outcome in zip(hand, replay_episode(simulator, episode), strict=False):
            if is_near(scene.hand(outcome.observation), place):
                bodies.append(scene.bodies(outcome.observation))
            else:
                break
        if len(bodies) < len(hand):
            raise drift_error(where, len(bodies), simulator.task)
    if len(hand) < 2:
        raise DataError("it has a single observation")
    # Meta-World fills the place of an object that a task lacks with zeros.
    names = [name for name in bodies[0] if any(row[name].position.any() for row in bodies)]
    return Track(
        (identity_of(stored), *parents_of(stored)),
        stored.instruction,
        np.asarray(simulator.clip(episode.action[: len(hand) - 1]), np.float64),
        hand,
        scene.hand_rotation(rows),
        scene.fingers(rows),
        {name: [row[name] for row in bodies] for name in names},
    )
