"""Make a store of any dataset's episodes, by playing their actions again from their starts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.artifacts.kept_work import KeptWork
from rollbook.core.dataset import Dataset
from rollbook.core.display import note
from rollbook.core.episode import INITIAL_STATE, Array, Episode, Start
from rollbook.core.errors import DataError, UsageError
from rollbook.core.progress import progress
from rollbook.core.task import Simulator
from rollbook.data.formats.checksums import EPISODE_TYPES, checksum_of, numbers_of
from rollbook.data.formats.store.writer import StoreWriter
from rollbook.sim.episodes import play_episode, store_attributes
from rollbook.sim.history import History, has_trusted_start, history_of
from rollbook.sim.resimulate import comparable
from rollbook.sim.shots import drift_error, is_near, visible_observations
from rollbook.sim.simulate.labels import regular_metadata


def repeat_episodes(
    dataset: Dataset,
    simulator: Simulator,
    out: Path,
    work: KeptWork,
    *,
    keeps_failures: bool = True,
) -> dict[str, Any]:
    """Write a store of all that the simulator gives. Count it, and list what the dataset loses.

    An episode is refused if the simulation leaves its stored observations. A part only keeps its
    `work`.
    """
    history = history_of(dataset)

    def play(stored: Episode, index: int) -> Episode:
        key = checksum_of([numbers_of(stored), history])
        found = work.find(key, EPISODE_TYPES)
        where = f"{dataset.path}, episode {index}"
        played: Episode = found.value if found else _played(stored, simulator, history, where)
        work.keep(key, played)
        return played

    if work.span is not None:
        for index in range(len(dataset))[work.span.start : work.span.stop]:
            play(dataset.lazy_episode(index, cameras=()), index)
        return {}
    writer = StoreWriter(out)
    survey = _Survey(dataset, simulator.task)
    keys, irregular = regular_metadata(dataset.lazy_episodes(cameras=()))
    left_out = {*dataset.losses, *irregular}
    with progress(f"simulate {simulator.task}", len(dataset)) as advance:
        for index, stored in enumerate(dataset.lazy_episodes(cameras=())):
            played = play(stored, index)
            metadata = {key: stored.metadata[key] for key in keys}
            metadata |= played.metadata
            if survey.has_states:
                simulator.begin(stored.start or Start())
                metadata[INITIAL_STATE] = simulator.get_state()
            played = replace(
                played,
                instruction=stored.instruction,
                expert_action=_labels_like(played.action, stored) if survey.has_labels else None,
                seed=stored.seed if survey.has_seeds else None,
                metadata=metadata,
                provenance=stored.provenance and replace(stored.provenance, changes=()),
                split=stored.split,
            )
            if keeps_failures or played.success:
                writer.add(played, with_origin=True)
            left_out |= _losses(stored, played)
            advance(1)
    if not writer.episodes:
        raise DataError(f"{dataset.path}: no episode succeeds; --keep-failures keeps them")
    writer.finish(store_attributes(simulator, has_expert=survey.has_labels))
    return summarise_store(dataset, simulator.task, writer, left_out)


def summarise_store(
    source: Dataset, task: str, writer: StoreWriter, left_out: set[str]
) -> dict[str, Any]:
    """Count a simulated store, and tell the user which of the source's fields it lacks."""
    if left_out:
        note(f"the store leaves out of {source.path}: {', '.join(sorted(left_out))}")
    counts = {"task": task, "episodes": writer.episodes, "steps": writer.steps}
    return counts | {"left_out": sorted(left_out)}


class _Survey:
    """What all episodes of a dataset have in common, since a store's episodes are all alike."""

    def __init__(self, dataset: Dataset, task: str) -> None:
        self.has_states, self.has_seeds, self.has_labels = False, True, True
        for index, episode in enumerate(dataset.lazy_episodes(cameras=())):
            where, start = f"{dataset.path}, episode {index}", episode.start
            if episode.task != task:
                raise UsageError(
                    f"{where} is of {episode.task or 'no task'}, and the first is of {task}; a "
                    "store holds one task, so derive a dataset for each"
                )
            if start is None:
                raise UsageError(f"{where} has neither a seed nor the metadata {INITIAL_STATE}")
            self.has_states |= start.state is not None
            self.has_seeds &= start.seed is not None and 0 <= start.seed < 2**63
            labels = episode.expert_action
            self.has_labels &= labels is not None and labels.shape == episode.action.shape


def _played(stored: Episode, simulator: Simulator, history: History, where: str) -> Episode:
    """Play an episode again, and refuse it unless that gives the observations that it has."""
    try:
        episode = comparable(stored, simulator)
        if not len(episode):
            raise DataError("it has no steps")
        if not np.isfinite(episode.action).all():
            raise DataError("an action is not finite")
        if not episode.observations and not has_trusted_start(stored, history):
            raise DataError(f"it has no observation of {simulator.task} to check its start by")
        played = play_episode(
            simulator,
            stored.start or Start(),
            lambda step, _: episode.action[step],
            has_expert=False,
            max_steps=len(episode),
        )
    except DataError as error:
        raise DataError(f"{where}: {error}") from None
    keys = visible_observations(simulator.task, episode.observations)
    for step in range(min(episode.rows, played.rows)):
        if not all(
            is_near(played.observations[k][step], episode.observations[k][step]) for k in keys
        ):
            raise drift_error(where, step, simulator.task)
    if len(played) < len(episode):
        raise DataError(
            f"{where} has {len(episode)} steps, and {simulator.task} ends it after {len(played)}"
        )
    return played


def _labels_like(action: Array, stored: Episode) -> Array:
    return np.asarray(stored.expert_action, action.dtype).reshape(action.shape)


def _losses(stored: Episode, played: Episode) -> set[str]:
    """Name the values of `stored` that `played` lacks, or has the simulator's own in place of."""
    drawn = {name for name, feature in stored.features.items() if feature.is_drawn}
    lost = {*stored.observations, *stored.extras, *stored.per_action} - drawn
    lost -= {*played.observations, *played.per_action}
    if stored.reward is not None and not is_near(played.reward, stored.reward):
        lost.add("its own rewards")
    if stored.success not in (None, played.success):
        lost.add("its own labels of success")
    if stored.seed != played.seed:
        lost.add("the seeds")
    if len(set(stored.step_instructions)) > 1:
        lost.add("the instruction of each step")
    return lost
