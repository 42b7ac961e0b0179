"""Write the store of one task's simulated demonstrations, with its replay report."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.artifacts.kept_work import NO_WORK, KeptWork
from rollbook.core.dataset import Dataset
from rollbook.core.episode import STATES, Episode
from rollbook.core.errors import DataError, UsageError
from rollbook.core.feature import Feature
from rollbook.core.progress import progress
from rollbook.core.recording import Recording
from rollbook.core.registry import TASKS
from rollbook.core.tables import write_csv
from rollbook.core.workers import map_in_order
from rollbook.data.checks.replays import MISMATCH, REPORT, REPORT_FILE
from rollbook.data.fields import DataPath
from rollbook.data.formats.checksums import EPISODE_TYPES, checksum_of, numbers_of
from rollbook.data.formats.store.layout import schema_attribute, stated_schema
from rollbook.data.formats.store.writer import StoreWriter
from rollbook.data.opening import open_dataset
from rollbook.sim.episodes import store_attributes
from rollbook.sim.simulate.config import SimulateConfig
from rollbook.sim.simulate.labels import regular_metadata
from rollbook.sim.simulate.repeating import repeat_episodes, summarise_store
from rollbook.sim.simulate.replaying import LEAVES_AT, Replay, replay_recording
from rollbook.sim.simulate.survey import naming_episode, recording_in


class _Simulated(NamedTuple):
    episode: Episode
    measures: Replay
    attributes: Mapping[str, Any]  # of a store of such episodes
    left_out: set[str]  # the source's fields that it lacks


def simulate(
    out: Path,
    source: DataPath,
    *,
    config: SimulateConfig,
    task: str,
    planned: Collection[str] = (),
    workers: int = 1,
    work: KeptWork = NO_WORK,
) -> dict[str, Any]:
    """Simulate the source's episodes of `task` into the store `out`, and give its counts.

    `planned` names the other tasks that the source is known to have episodes of. A part only keeps
    its `work`.
    """
    dataset, keeps_failures = open_dataset(source), config.keep_failures or config.mode == "states"
    span = range(len(dataset))[slice(work.span.start, work.span.stop) if work.span else slice(None)]
    if (chosen := _recordings_of(dataset, span, task, config, planned)) is None:
        with closing(TASKS.get(task).make()) as simulator:
            return repeat_episodes(dataset, simulator, out, work, keeps_failures=keeps_failures)
    checksums, recorded_with = chosen
    if work.span is not None:
        for _ in _simulated(
            source, {k: v for k, v in checksums.items() if v not in work}, config, workers, work
        ):
            pass
        return {}
    keys, irregular = regular_metadata(dataset.lazy_episode(index, ()) for index in checksums)
    writer, rows, left_out = StoreWriter(out), [], {*dataset.losses, *irregular}
    largest = 0.0
    results = _simulated(source, checksums, config, workers, work)
    for index, result in zip(checksums, results, strict=True):
        is_kept = keeps_failures or result.episode.success
        place = {"episode": index, "name": dataset.episode_name(index)}
        stored_as = {"stored_as": writer.episodes if is_kept else None}
        rows.append(place | result.measures._asdict() | stored_as)
        if is_kept:
            stored = dataset.lazy_episode(index, cameras=())
            metadata = {**{key: stored.metadata[key] for key in keys}, **result.episode.metadata}
            origin: dict[str, Any] = {"provenance": stored.provenance, "split": stored.split}
            writer.add(replace(result.episode, metadata=metadata, **origin), with_origin=True)
            largest = max(largest, _excess(result))
        left_out |= result.left_out
    if not writer.episodes:
        raise DataError(
            f"{dataset.path}: none of its {len(rows)} demonstrations succeeds when its actions are "
            "played; --keep-failures keeps them, with the report on where each leaves its recording"
        )
    report = _report(rows, task, config, recorded_with)
    writer.finish(_attributes(result, keeps_bounds=largest <= 0) | {REPORT: report})
    write_csv(out / REPORT_FILE, rows)
    return summarise_store(dataset, task, writer, left_out) | {REPORT: report}


def _simulated(
    source: DataPath, keys: Mapping[int, str], config: SimulateConfig, workers: int, work: KeptWork
) -> Iterator[_Simulated]:
    """Yield the episodes of these indices in turn. One that `work` has is not simulated."""
    make_player = partial(_Player, source, config)
    missing = [index for index, key in keys.items() if key not in work]
    results = map_in_order(make_player, missing, min(workers, len(missing)))
    with closing(results), progress("simulate", len(keys)) as advance:
        for index, key in keys.items():
            if key not in work:
                result = next(results)
            elif found := work.find(key, (_Simulated, Replay, *EPISODE_TYPES)):
                result = found.value
            else:  # its table is damaged
                result = make_player()(index)
            work.keep(key, result)
            yield result
            advance(1)


class _Player:
    """Simulates any episode of a source, knowing nothing of those before it."""

    def __init__(self, source: DataPath, config: SimulateConfig) -> None:
        self._dataset, self._config = open_dataset(source), config
        self._simulator: Any = None

    def __call__(self, index: int) -> _Simulated:
        with naming_episode(self._dataset, index):
            stored = self._dataset.lazy_episode(index, cameras=())
            recording: Any = recording_in(self._dataset, stored, self._config.task)
            task = TASKS.get(recording.task)
            self._simulator = self._simulator or task.make(**recording.options)
            simulator, visits = self._simulator, self._config.mode == "states"
            actions = np.asarray(stored.action, np.float64)
            episode, measures = replay_recording(
                simulator, recording, actions, visits_states=visits
            )
        # An episode that was played has the states that its actions led to, whatever its file had.
        step = measures.mismatch_at_step if visits else None
        episode = replace(
            episode,
            instruction=stored.instruction or task.instructions[0],
            metadata={**episode.metadata, MISMATCH: -1 if step is None else step},
        )
        left_out = {*stored.observations, *stored.extras, *self._dataset.cameras}
        left_out -= {*episode.observations, STATES}
        if stored.reward is not None and not np.array_equal(
            stored.reward, np.asarray(episode.reward)
        ):
            left_out.add("its own rewards")
        if len(set(stored.step_instructions)) > 1:
            left_out.add("the instruction of each step")
        attributes = store_attributes(simulator, has_expert=False)
        return _Simulated(episode, measures, attributes, left_out)


def _recordings_of(
    dataset: Dataset, span: range, task: str, config: SimulateConfig, planned: Collection[str]
) -> tuple[dict[int, str], dict[str, str]] | None:
    """Check the episodes before any is simulated.

    Gives the task's by index, each with the key of its work, and their recorded versions.
    """
    keys, first = {}, None
    versions: dict[str, set[str]] = {}
    for index in span:
        with naming_episode(dataset, index):
            episode = dataset.lazy_episode(index, cameras=())
            if (recording := recording_in(dataset, episode, config.task)) is None:
                if index == span.start:
                    return None
                raise UsageError("it is no recording of a simulator, and the first episode is one")
            if recording.task == task:
                _check_is_like(first := first or recording, recording, episode)
                keys[index] = checksum_of(
                    [recording, numbers_of(episode), config.mode, dataset.cameras]
                )
                for package, version in recording.recorded_with.items():
                    versions.setdefault(package, set()).add(version)
            elif config.task is None and recording.task not in planned:
                raise UsageError(
                    f"it is of {recording.task}, amid episodes of another task; name each task "
                    "with --task, or keep each task's files together"
                )
    return keys, {package: ", ".join(sorted(seen)) for package, seen in versions.items()}


def _check_is_like(first: Recording, recording: Recording, episode: Episode) -> None:
    if episode.provenance and episode.provenance.changes:
        raise UsageError("a transform has changed it; simulate the data before any transform")
    for key in sorted({*first.options, *recording.options}):
        if first.options.get(key) != recording.options.get(key):
            raise UsageError(
                f"it was recorded with another `{key}` than the first episode of {first.task}; a "
                "store has one kind of robot and controller, so simulate each file by itself"
            )


def _excess(result: _Simulated) -> float:
    """Measure how far the actions leave their bounds, as a 3D mouse's do."""
    bounds, actions = (stated_schema(result.attributes) or {})["action"], result.episode.action
    return float(max((actions - bounds.high).max(), (np.array(bounds.low) - actions).max()))


def _attributes(result: _Simulated, *, keeps_bounds: bool) -> dict[str, Any]:
    """Give the store's attributes. Actions stay as recorded, also if the controller clips them."""
    features = stated_schema(result.attributes) or {}
    if not keeps_bounds:
        features["action"] = replace(features["action"], low=None, high=None)
    width = result.episode.extras[STATES].shape[1]
    features[STATES] = Feature("vector", np.float64, (width,), is_extra=True)
    return {**result.attributes, **schema_attribute(features)}


def _report(
    rows: Sequence[Mapping[str, Any]],
    task: str,
    config: SimulateConfig,
    recorded_with: Mapping[str, str],
) -> dict[str, Any]:
    """Sum up the rows of the replay report."""
    return {
        "mode": config.mode,
        "recorded_with": dict(recorded_with),
        "played_with": {name: metadata.version(name) for name in TASKS.get(task).packages},
        "demonstrations": len(rows),
        "recordings_succeeding": sum(row["recording_succeeds"] for row in rows),
        "replays_succeeding": sum(row["replay_succeeds"] for row in rows),
        "leaving": sum(row["leaves_at_step"] is not None for row in rows),
        "leaves_at": LEAVES_AT,
        "largest_drift": max(row["drift"] for row in rows),
        "mismatched": [row["episode"] for row in rows if row["mismatch_at_step"] is not None],
    }
