"""Find the one schema that fits all episodes of some datasets, and what it cannot hold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from rollbook.core import lazy
from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.core.feature import PER_ACTION, Feature, features_of
from rollbook.core.registry import TASKS
from rollbook.data.formats.columns import to_json
from rollbook.data.tidying import all_fields, as_array, check_rows, with_fields

TIMESTAMP = "timestamp"
_GRID_TOLERANCE = 5e-5  # seconds: half of what LeRobot allows between a row and its picture
_COLLECTION_KEYS = ("attempt", "noisy")


class Merge:
    """The common schema of some datasets. `fit` converts each of their episodes to it."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        *,
        is_for_mixing: bool,
        span: range | None = None,
        layouts: Callable[[int, int], str] | None = None,
    ) -> None:
        """Survey the episodes, or those in a `span` that counts through all datasets.

        If `is_for_mixing`, drop what differs between a suite's tasks. `layouts` gives the
        `layout_of` an episode by its dataset's number and its index, if that is known without
        reading it. Then only the first episode of each layout is read.
        """
        self._datasets, self._is_for_mixing = datasets, is_for_mixing
        self.fps = _common_rate(datasets)
        self._dataset_values = [
            {"robot_type": dataset.robot_type, **dataset.metadata} for dataset in datasets
        ]
        shared = {
            k: v for k, v in self._dataset_values[0].items() if _is_shared(k, self._dataset_values)
        }
        self.robot_type, self.metadata = shared.pop("robot_type", None), shared
        self._has_times = any(_is_timed(dataset) for dataset in datasets)
        self.features: dict[str, Feature] = {}
        self.losses: dict[str, str] = {}  # why a field cannot be kept
        self.of_objects: set[str] = set()  # simulated observations that depend on the task
        self.unmatched_names: dict[str, str] = {}  # why its dimensions cannot be matched
        self.endings: set[bool] = set()  # the values of `has_final`
        self.per_action: set[str] = set(PER_ACTION)
        self.has_step_instructions, self.is_on_grid = False, True
        self._observed: set[str] = set()  # the fields with a row for the final observation
        self._episode_values: dict[str, Counter[Feature | None]] = defaultdict(Counter)
        self._seen = 0
        first = 0
        for number, dataset in enumerate(datasets):
            indices = range(len(dataset))
            if span is not None:
                indices = indices[max(span.start - first, 0) : max(span.stop - first, 0)]
            first += len(dataset)
            # A store's episodes are alike by construction.
            values: dict[str, dict[str, Feature | None]] = {}  # by layout
            for index in indices[:1] if dataset.is_collected else indices:
                layout = layouts(number, index) if layouts else ""
                if not layouts or layout not in values:
                    values[layout] = self._survey(number, dataset.lazy_episode(index, ()), index)
                self._seen += 1
                for name, feature in values[layout].items():
                    self._episode_values[name][feature] += 1
        for name in self.per_action & self._observed:
            self.losses.setdefault(name, f"{name} has a last row in some episodes only")
        self.features = {k: feature for k, feature in self.features.items() if k not in self.losses}

    @property
    def single_values(self) -> dict[str, Feature | None]:
        """The feature of each per-episode value: metadata by key, labels as `.<name>`.

        It is None for a value that some episodes lack, or have in another shape.
        """
        is_alike = {
            k: list(seen.values()) == [self._seen] for k, seen in self._episode_values.items()
        }
        return {
            k: next(iter(seen)) if is_alike[k] else None for k, seen in self._episode_values.items()
        }

    def describe(self, number: int) -> list[object]:
        """Give all that decides, beside an episode of dataset `number`, how that is written."""
        flags = self._is_for_mixing, self._has_times, self.has_step_instructions, self.is_on_grid
        values = self._dataset_values[number], sorted(self.metadata), self.robot_type, self.fps
        kinds = self.features, self.single_values, sorted(self.per_action), sorted(self.endings)
        return [*flags, *values, *kinds]

    def fit(self, number: int, episode: Episode, where: str) -> Episode:
        """Give an episode of dataset `number` the common fields, types and order."""
        episode, fields = self._prepared(number, episode), {}
        check_rows(episode, where)
        for name, rows in all_fields(episode).items():
            if wanted := self.features.get(name):
                if rows.shape[1:] != wanted.shape:
                    raise DataError(
                        f"{where}: {name} has the shape {rows.shape[1:]}, not {wanted.shape}"
                    )
                own = getattr(episode.features.get(name), "names", None)
                if wanted.names and own and own != wanted.names:
                    order = [own.index(dimension) for dimension in wanted.names]
                    rows = lazy.map_rows(partial(np.take, indices=order, axis=1), rows)
                labels = getattr(episode.features.get(name), "labels", None)
                if wanted.labels and labels and labels != wanted.labels[: len(labels)]:
                    table = np.array([*map(wanted.labels.index, labels), -1])
                    rows = lazy.map_rows(table.__getitem__, rows)
                fields[name] = (
                    rows if wanted.kind == "text" else rows.astype(wanted.dtype, copy=False)
                )
        in_order = {name: fields[name] for name in self.features if name in fields}
        return replace(with_fields(episode, in_order), features=self.features)

    def _prepared(self, number: int, episode: Episode) -> Episode:
        metadata = dict(episode.metadata)
        extras = episode.extras
        observations = episode.observations
        if self._is_for_mixing and (task := TASKS.find(episode.task)):
            varying = [name for name, feature in task.features.items() if -1 in feature.shape]
            observations = {key: rows for key, rows in observations.items() if key not in varying}
            dropped = (*task.metadata_keys, *_COLLECTION_KEYS)
            metadata = {key: value for key, value in metadata.items() if key not in dropped}
        # Values in which the datasets differ move into their episodes.
        for key, value in self._dataset_values[number].items():
            is_common = key in self.metadata or (key == "robot_type" and self.robot_type)
            if value is not None and not is_common:
                metadata.setdefault(key, value)
        if self._has_times and episode.fps and TIMESTAMP not in all_fields(episode):
            times = (np.arange(episode.rows) / episode.fps).astype(np.float32)
            extras = {**extras, TIMESTAMP: times}
        return replace(episode, observations=observations, extras=extras, metadata=metadata)

    def _survey(self, number: int, episode: Episode, index: int) -> dict[str, Feature | None]:
        """Take in an episode's fields, and describe its single values."""
        dataset, episode = self._datasets[number], self._prepared(number, episode)
        where = f"{dataset.path}, episode {index}"
        check_rows(episode, where)
        names = [*episode.observations, *dataset.cameras, *episode.per_action, *episode.extras]
        if twice := {name for name in names if names.count(name) > 1}:
            raise DataError(f"two fields are named {min(twice)}, and an export can hold only one")
        found = {k: feature for k, feature in features_of(episode).items() if k in names}
        found |= {camera: dataset.features[camera] for camera in dataset.cameras}
        self.features = self.features if self._seen else found
        for name in sorted((self.features.keys() | found.keys()) - self.losses.keys()):
            if self.features.get(name) != found.get(name):
                self._reconcile(name, found.get(name), where)
        if dataset.is_collected and (task := TASKS.find(episode.task)) and task.robot_prefix:
            robot = task.robot_prefix
            self.of_objects |= {k for k in episode.observations if not k.startswith(robot)}
        self.endings.add(episode.has_final)
        self.has_step_instructions |= episode.instructions is not None
        if episode.has_final:
            for name, rows in episode.extras.items():
                (self._observed if len(rows) > len(episode) else self.per_action).add(name)
        self.is_on_grid &= _is_on_grid(episode, self.fps)
        return _single_values(episode)

    def _reconcile(self, name: str, found: Feature | None, where: str) -> None:
        first = self.features.get(name)
        dtype = first and found and _common_type(first, found)
        if first is None or found is None or dtype is None:
            self.losses[name] = (
                f"{where}: {name} is {found or 'absent'}, and in the first episode it is "
                f"{first or 'absent'}"
            )
            if name == "action":
                raise DataError(
                    f"{self.losses[name]}; one dataset needs the same actions throughout"
                )
            return
        if first.unit and found.unit and first.unit != found.unit:
            raise DataError(
                f"{where}: {name} is in {found.unit}, and at first it is in {first.unit}"
            )
        meanings = [
            sorted(zip(f.names or count(), f.meaning or (), strict=False)) for f in (first, found)
        ]
        is_comparable = all(meanings) and set(first.names or ()) == set(found.names or ())
        if first.relative_to != found.relative_to or (is_comparable and meanings[0] != meanings[1]):
            raise DataError(
                f"{where}: {name} means {_in_words(found)}, and at first {_in_words(first)}; "
                "one dataset needs the same actions throughout"
            )
        names = first.names
        if first.names != found.names and name not in self.unmatched_names:
            ours, theirs = (", ".join(feature.names or ["no names"]) for feature in (first, found))
            unique = set(first.names or ())
            if not (len(unique) == len(found.names or ()) and unique == set(found.names or ())):
                self.unmatched_names[name] = f"{where}: {name} has {theirs}, and at first {ours}"
                names = None
        if (first.low, first.high, first.names) != (found.low, found.high, found.names):
            first = replace(first, low=None, high=None)
        # A segmentation's numbers differ between models, and their names do not.
        labels = (
            first.labels and found.labels and tuple(dict.fromkeys((*first.labels, *found.labels)))
        )
        self.features[name] = replace(
            first,
            meaning=first.meaning if is_comparable else None,
            labels=labels,
            dtype=dtype,
            names=names,
        )


def layout_of(episode: Episode) -> list[object]:
    """Give all that a survey takes from an episode. Those of one dataset mostly agree in it."""
    fields = [
        (name, rows.dtype.str, rows.shape[1:], len(rows) - len(episode))
        for name, rows in all_fields(episode).items()
    ]
    texts = None if episode.instructions is None else len(episode.instructions) - len(episode)
    values = [(name, str(feature)) for name, feature in _single_values(episode).items()]
    is_known = TASKS.find(episode.task) is not None
    kind = episode.has_final, texts, is_known and episode.task, _is_on_grid(episode, episode.fps)
    return [fields, values, kind, episode.fps, len(episode) > 0]


def _is_on_grid(episode: Episode, fps: float | None) -> bool:
    if (times := episode.extras.get(TIMESTAMP)) is None:
        return True
    if not (fps and times.dtype == np.float32 and times.ndim == 1):
        return False
    return bool(np.abs(times - np.arange(len(times)) / fps).max() <= _GRID_TOLERANCE)


def _single_values(episode: Episode) -> dict[str, Feature | None]:
    labels = {f".{name}": getattr(episode, name) for name in ("success", "seed", "truncated")}
    values = {**labels, **episode.metadata}
    return {name: _feature_of_value(value) for name, value in values.items() if value is not None}


def _in_words(action: Feature) -> str:
    meaning = ", ".join(action.meaning or ["what it recorded"])
    return f"{meaning} relative to {action.relative_to}" if action.relative_to else meaning


def _common_type(first: Feature, second: Feature) -> Any:
    """Give a type that holds all values of both, or None."""
    places = {
        (feature.shape, feature.is_extra, feature.kind == "image", feature.kind == "text")
        for feature in (first, second)
    }
    if len(places) > 1:
        return None
    common = np.result_type(first.dtype, second.dtype)
    is_wide = any(
        feature.dtype.kind in "iu" and feature.dtype.itemsize == 8 for feature in (first, second)
    )
    return None if is_wide and common.kind == "f" else common


def _feature_of_value(value: Any) -> Feature | None:
    if isinstance(value, str):
        return None if "\0" in value else Feature("text", str)
    if isinstance(value, int | float | np.generic | np.ndarray):
        array = as_array(value)
        if array.dtype != object and 0 < array.nbytes < 2**15:  # as an attribute of HDF5
            return Feature("vector", array.dtype, array.shape)
    return None


def _is_timed(dataset: Dataset) -> bool:
    feature = dataset.features.get(TIMESTAMP)
    return feature is not None and feature.is_extra and feature.unit == "s"


def _is_shared(key: str, dataset_values: Sequence[Mapping[str, Any]]) -> bool:
    return len({to_json(values.get(key)) for values in dataset_values}) == 1


def _common_rate(datasets: Sequence[Dataset]) -> float | None:
    first, *others = [dataset for dataset in datasets if dataset.fps] or datasets[:1]
    for other in others:
        if abs((other.fps or 0) - (first.fps or 0)) > 1e-6:
            raise DataError(
                f"{other.path} has {other.fps:g} fps and {first.path} has {first.fps:g}; "
                "one dataset has one rate, so derive one with the transform `resample`"
            )
    return first.fps
