"""Prove an episode by simulating it again from its start and actions."""

import dataclasses
import functools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.episode import STATES, Episode, Start
from rollbook.core.errors import DataError, MissingPartError, UsageError, explain_missing_dependency
from rollbook.core.feature import cameras_in, observed
from rollbook.core.recording import RecordingSimulator
from rollbook.core.registry import TASKS
from rollbook.core.task import Simulator
from rollbook.core.task_lookup import simulator_options
from rollbook.core.versions import planned_version
from rollbook.data.findings import CannotCheckError, Finding
from rollbook.data.formats.store.reader import Store
from rollbook.sim.history import has_trusted_start, history_of
from rollbook.sim.rollout import replay_episode


class _Pair(NamedTuple):
    step: int
    field: str
    stored: Any
    simulated: Any


class Resimulation:
    """Checks a dataset's episodes against their simulators.

    A store must hold all that its simulator gives. Of any other dataset, the numbers that it has
    are compared, in the episodes whose starts can be trusted.
    """

    def __init__(self, dataset: Dataset, tolerance: float) -> None:
        self._dataset, self._tolerance = dataset, tolerance
        self._store = dataset if isinstance(dataset, Store) else None
        self._history = "simulated" if self._store else history_of(dataset)
        self._simulator_for = functools.lru_cache(maxsize=1)(self._make_simulator)

    def __call__(self, episode: Episode, index: int) -> Iterator[Finding]:
        """Find the first step and field where the dataset and the simulator disagree."""
        if self._store:
            simulator = self._simulator_for(episode.task, _options_text(episode))
            seen = set(cameras_in(simulator.features)).intersection(self._store.cameras)
            frames = {camera: self._store.frames(index, camera) for camera in seen}
            episode = dataclasses.replace(episode, frames=frames)
        else:
            simulator, episode = self._prepared(episode)
        try:
            for pair in _pairs(episode, simulator, is_complete=bool(self._store)):
                if difference := _difference(pair, self._tolerance):
                    message = difference + why_it_differs(episode.task, pair.field)
                    place = index, pair.step, pair.field
                    column = _first_apart(pair, self._tolerance)
                    yield Finding("resimulation", "error", message, *place, _gap(pair), column)
                    return
        except DataError as error:
            yield Finding("resimulation", "error", str(error), index)

    def conditions(self, episode: Episode) -> object:
        """Give, as JSON values, all that the result depends on beside the episode's content."""
        options = self._store.task_options if self._store else None
        is_changed = bool(episode.provenance and episode.provenance.changes)
        return self._tolerance, self._history, options, is_changed, _versions_of(episode.task)

    def _prepared(self, episode: Episode) -> tuple[Simulator, Episode]:
        """Give the simulator and the comparable part of an episode that is not a store's."""
        start = episode.start
        if start is None or not episode.task or not has_trusted_start(episode, self._history):
            raise CannotCheckError
        try:
            simulator = self._simulator_for(episode.task, _options_text(episode))
            if simulator.options:
                raise CannotCheckError(f"only a store keeps the options of {episode.task}")
            episode = comparable(episode, simulator)
            if not episode.observations:
                raise CannotCheckError(f"it has no observation that {episode.task} gives")
            if start.state is not None:
                simulator.begin(start)  # it may be another program's
        except (CannotCheckError, DataError, UsageError) as error:
            # Only whoever stored a state expects it to be simulated, and is told why it was not.
            raise CannotCheckError("" if start.state is None else str(error)) from None
        return simulator, episode

    def _make_simulator(self, task: str, own_options: str) -> Simulator:
        if TASKS.find(task) is None:
            raise CannotCheckError(f"no plugin registers {task}; name its file with --plugins")
        options = json.loads(own_options) or (self._store.task_options if self._store else {})
        try:
            with explain_missing_dependency():
                return TASKS.get(task).make_for_store(**options)
        except MissingPartError as error:
            raise CannotCheckError(str(error)) from None
        except (UsageError, TypeError) as error:
            if not options:
                raise
            raise DataError(f"{self._dataset.path}: the options of {task}: {error}") from None


@functools.cache
def _versions_of(task: str) -> list[str | None]:
    known = TASKS.find(task)
    return [planned_version(package) for package in known.packages] if known else []


def _options_text(episode: Episode) -> str:
    return json.dumps(simulator_options(episode), sort_keys=True)


def comparable(episode: Episode, simulator: Simulator) -> Episode:
    """Keep an episode's actions and the numbers that `simulator` observes, in its shapes.

    Raises a `DataError` if one of them has another size than the simulator's.
    """
    wanted = {**observed(simulator.features), "action": simulator.features["action"]}
    fields = {}
    for name, rows in {**episode.observations, "action": episode.action}.items():
        if name in wanted:
            if rows.dtype.kind not in "biuf" or rows.size != len(rows) * np.prod(
                wanted[name].shape
            ):
                raise DataError(
                    f"{name} is {rows.dtype} {rows.shape[1:]}, and in {simulator.task} it is "
                    f"{wanted[name]}"
                )
            fields[name] = np.asarray(rows).reshape(len(rows), *wanted[name].shape)
    action = fields.pop("action").astype(simulator.features["action"].dtype)
    return dataclasses.replace(episode, observations=fields, action=action, frames={})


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


def _pairs(episode: Episode, simulator: Simulator, *, is_complete: bool) -> Iterator[_Pair]:
    """Yield each stored value beside the simulator's. Unless `is_complete`, any may be absent."""
    for pair in _all_pairs(episode, simulator):
        if pair.field == "length" and not is_complete:
            raise CannotCheckError(f"an episode goes on after {episode.task} has ended it")
        if is_complete or pair.stored is not None:
            yield pair


def _all_pairs(episode: Episode, simulator: Simulator) -> Iterator[_Pair]:
    """Yield the values in the order in which they arise, with None for one that is not stored."""
    stored, last = {**episode.observations, **episode.frames}, len(episode)
    start = episode.start or Start()
    # `noisy` marks what rollbook collected, whose labels are the task's own expert's.
    has_labels = episode.expert_action is not None and "noisy" in episode.metadata
    for step, outcome in enumerate(replay_episode(simulator, episode)):
        if step == 0:
            for key, value in simulator.metadata.items():
                yield _Pair(0, key, episode.metadata.get(key), value)
        for key, values in outcome.observation.items():
            is_stored = key in stored and step < episode.rows
            yield _Pair(step, key, stored[key][step] if is_stored else None, values)
        if step and episode.reward is not None:
            yield _Pair(step - 1, "reward", episode.reward[step - 1], np.float32(outcome.reward))
        if start.scene and isinstance(simulator, RecordingSimulator):
            for state in episode.extras[STATES][step : step + 1]:  # an export may lack the last
                yield _Pair(step, STATES, state, simulator.recorded_state())
        # People go on after they have succeeded, and any other episode ends there.
        if outcome.success is not None and (step == last or not start.scene):
            success = None if episode.success is None else episode.success and step == last
            yield _Pair(step - 1, "success", success, outcome.success)
        if step == last:
            if outcome.truncated is not None:
                is_cut = outcome.truncated or not outcome.is_over
                yield _Pair(step, "truncated", episode.truncated, is_cut)
            return
        if has_labels:
            expert_action = simulator.expert_action()
            if not episode.metadata["noisy"]:
                # The physics alone would miss a change to an action that pushes against a limit.
                yield _Pair(step, "action", episode.action[step], expert_action)
            labels = episode.per_action["expert_action"]
            yield _Pair(step, "expert_action", labels[step], expert_action)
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
    if pair.stored is None:
        return f"{pair.field} is not stored, and the simulator gives it"
    if stored.shape != simulated.shape:
        return f"{pair.field} has {stored.size} values, and the simulator gives {simulated.size}"
    if (column := _first_apart(pair, tolerance)) is None:
        return None
    name = f"{pair.field}[{column}]" if stored.ndim else pair.field
    return (
        f"{name} is stored as {stored.flat[column]!s}, "
        f"and simulating again gives {simulated.flat[column]!s}"
    )


def _first_apart(pair: _Pair, tolerance: float) -> int | None:
    """Give the first dimension in which two values of one shape differ, if any does."""
    stored, simulated = np.asarray(pair.stored), np.asarray(pair.simulated)
    if pair.stored is None or stored.shape != simulated.shape:
        return None
    close = np.asarray(simulated == stored)
    if stored.dtype.kind == "f":
        close = np.isclose(simulated, stored, rtol=tolerance, atol=tolerance)
    return None if close.all() else int(close.argmin())
