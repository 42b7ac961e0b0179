"""Prove an episode by simulating it again from its seed and actions."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import Episode
from rollbook.core.errors import DataError, MissingPartError, UsageError, explain_missing_dependency
from rollbook.core.feature import cameras_in
from rollbook.core.registry import TASKS
from rollbook.core.task import Simulator
from rollbook.data.findings import CannotCheckError, Finding
from rollbook.data.formats.store.reader import Store
from rollbook.sim.rollout import replay_actions


class _Pair(NamedTuple):
    step: int
    field: str
    stored: Any
    simulated: Any


class Resimulation:
    """Checks any episode of a store against its simulator."""

    def __init__(self, store: Store, tolerance: float) -> None:
        self._store, self._tolerance = store, tolerance
        if TASKS.find(store.task) is None:
            raise CannotCheckError(
                f"no plugin registers {store.task}; name its file with --plugins"
            )
        try:
            with explain_missing_dependency():
                self._simulator = simulator_of(store)
        except MissingPartError as error:
            raise CannotCheckError(str(error)) from None

    def __call__(self, episode: Episode, index: int) -> Iterator[Finding]:
        """Find the first step and field where the store and the simulator disagree."""
        seen = set(cameras_in(self._simulator.features)).intersection(self._store.cameras)
        whole = dataclasses.replace(episode, frames={c: self._store.frames(index, c) for c in seen})
        try:
            for pair in _pairs(whole, self._simulator):
                if difference := _difference(pair, self._tolerance):
                    message = difference + why_it_differs(self._store.task, pair.field)
                    yield Finding(
                        "resimulation", "error", message, index, pair.step, pair.field, _gap(pair)
                    )
                    return
        except DataError as error:
            yield Finding("resimulation", "error", str(error), index)


class Proven:
    """Stands in for `Resimulation` where that has passed on the same numbers."""

    def __init__(self, store: Store, tolerance: float) -> None:
        """Take what `Resimulation` does."""

    def __call__(self, episode: Episode, index: int) -> Iterator[Finding]:
        """Find nothing."""
        return iter(())


def simulator_of(store: Store) -> Simulator:
    """Start the simulator that a store's episodes came from."""
    try:
        return TASKS.get(store.task).make_for_store(**store.task_options)
    except (UsageError, TypeError) as error:
        if not store.task_options:
            raise
        raise DataError(f"{store.path}: the attribute game: {error}") from None


def why_it_differs(task: str, field: str) -> str:
    """Name the likely cause for a user's task. The built-in ones are known to repeat."""
    if not TASKS.source_of(task):
        return ""
    if field in ("action", "expert_action"):
        return f". The expert of {task} does not repeat its actions, or has changed since"
    return (
        f". The environment of {task} does not repeat from its seed, or has changed since: "
        "it must draw all chance from self.np_random, and keep nothing from one reset to the next"
    )


def _pairs(episode: Episode, simulator: Simulator) -> Iterator[_Pair]:
    """Yield each stored value beside the simulator's, in the order in which they arise."""
    observed, last = {**episode.observations, **episode.frames}, len(episode)
    for step, outcome in enumerate(replay_actions(simulator, episode.seed or 0, episode.action)):
        for key, value in () if step else simulator.metadata.items():
            yield _Pair(0, key, episode.metadata.get(key), value)
        for key, values in outcome.observation.items():
            yield _Pair(step, key, observed[key][step] if key in observed else (), values)
        if step:
            reward = episode.per_action["reward"][step - 1]
            yield _Pair(step - 1, "reward", reward, np.float32(outcome.reward))
        if outcome.success is not None:
            yield _Pair(step - 1, "success", episode.success and step == last, outcome.success)
        if step == last:
            if outcome.truncated is not None:
                yield _Pair(
                    step, "truncated", episode.truncated, outcome.truncated or not outcome.is_over
                )
            return
        if episode.expert_action is not None:
            expert_action = simulator.expert_action()
            if not episode.metadata.get("noisy"):
                # The physics alone would miss a change to an action that pushes against a limit.
                yield _Pair(step, "action", episode.action[step], expert_action)
            yield _Pair(step, "expert_action", episode.expert_action[step], expert_action)
        if not np.isfinite(episode.action[step]).all():
            raise DataError(f"the action of step {step} is not finite and cannot be simulated")
    yield _Pair(step, "length", last, step)


def _gap(pair: _Pair) -> float | None:
    stored, simulated = np.asarray(pair.stored), np.asarray(pair.simulated)
    is_numbers = stored.shape == simulated.shape and stored.dtype.kind in "iuf"
    return float(np.abs(stored.astype(float) - simulated).max()) if is_numbers else None


def _difference(pair: _Pair, tolerance: float) -> str | None:
    stored, simulated = np.asarray(pair.stored), np.asarray(pair.simulated)
    if stored.tobytes() == simulated.tobytes():
        return None
    if stored.shape != simulated.shape:
        return f"{pair.field} has {stored.size} values, and the simulator gives {simulated.size}"
    close = np.asarray(simulated == stored)
    if stored.dtype.kind == "f":
        close = np.isclose(simulated, stored, rtol=tolerance, atol=tolerance)
    if close.all():
        return None
    column = int(close.argmin())
    name = f"{pair.field}[{column}]" if stored.ndim else pair.field
    return (
        f"{name} is stored as {stored.flat[column]!s}, "
        f"and simulating again gives {simulated.flat[column]!s}"
    )
