"""Make a store of any dataset's episodes, by playing their actions again from their starts."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.episode import INITIAL_STATE, Array, Episode, Start
from rollbook.core.errors import DataError, UsageError
from rollbook.core.progress import progress
from rollbook.core.task import Simulator
from rollbook.data.formats.store.layout import LABEL_TYPES
from rollbook.data.formats.store.writer import StoreWriter
from rollbook.sim.episodes import play_episode, store_attributes
from rollbook.sim.history import History, has_trusted_start, history_of
from rollbook.sim.resimulate import comparable
from rollbook.sim.shots import drift_error, is_near, visible_observations

_PLAIN_NAME = r"\w[\w.-]*"
_TAKEN_NAMES = ("episode_ends", "instruction", *LABEL_TYPES)  # of a store's own arrays in `meta/`


def simulate(dataset: Dataset, simulator: Simulator, out: Path) -> list[str]:
    """Write a store of all that the simulator gives, and list what it lacks of the dataset.

    An episode is refused if the simulation leaves its stored observations.
    """
    history, writer = history_of(dataset), StoreWriter(out)
    survey = _Survey(dataset, simulator.task)
    left_out = {*dataset.losses, *survey.irregular_metadata}
    if dataset.splits:
        left_out.add("the splits")
    with progress(f"simulate {simulator.task}", len(dataset)) as advance:
        for index, stored in enumerate(dataset.lazy_episodes(cameras=())):
            played = _played(stored, simulator, history, f"{dataset.path}, episode {index}")
            metadata = {key: stored.metadata[key] for key in survey.metadata}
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
            )
            writer.add(played)
            left_out |= _losses(stored, played)
            advance(1)
    writer.finish(store_attributes(simulator, has_expert=survey.has_labels))
    return sorted(left_out)


class _Survey:
    """What all episodes of a dataset have in common, since a store's episodes are all alike."""

    def __init__(self, dataset: Dataset, task: str) -> None:
        self.has_states, self.has_seeds, self.has_labels = False, True, True
        layouts: dict[str, list[Any]] = {}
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
            for key, value in episode.metadata.items():
                layouts.setdefault(key, []).append(_layout(key, value))
        layouts.pop(INITIAL_STATE, None)
        self.metadata = [
            key for key, seen in layouts.items() if seen[0] and seen == seen[:1] * len(dataset)
        ]
        self.irregular_metadata = layouts.keys() - set(self.metadata)


def _layout(key: str, value: Any) -> tuple[Any, ...] | None:
    """Give the type and shape of a value that a store can keep under `meta/`, or else None."""
    is_free = re.fullmatch(_PLAIN_NAME, key, re.ASCII) and key not in _TAKEN_NAMES
    if not is_free or not isinstance(value, int | float | np.generic | np.ndarray):
        return None
    array = np.asarray(value)
    return (array.dtype, array.shape) if array.size and array.dtype.kind in "biuf" else None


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
