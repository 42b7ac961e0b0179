"""Read a Minari dataset, without importing anything that it names."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rollbook.core.documents import read_json
from rollbook.core.episode import Array
from rollbook.core.errors import DataError, shorten
from rollbook.core.feature import Feature
from rollbook.core.manifest import MAX_BYTES
from rollbook.core.names import plain_name
from rollbook.data.checks.findings import Finding
from rollbook.data.fields import Fields
from rollbook.data.formats.columns import Column, plain
from rollbook.data.formats.hdf5 import files
from rollbook.data.formats.hdf5.groups import GroupDataset
from rollbook.data.formats.notes import read_notes
from rollbook.data.formats.reading import blaming

DATA_FILE, METADATA_FILE = "main_data.hdf5", "metadata.json"
ENDINGS = ("terminations", "truncations")
_OWN_KEYS = (
    *("total_episodes", "total_steps", "data_format", "jpeg_encoding", "dataset_size"),
    *("observation_space", "action_space", "minari_version", "dataset_id"),
)


class MinariFolder(GroupDataset):
    """Each episode has one observation more than it has actions."""

    format = "minari"
    _counted = ("id", "total_steps")

    def __init__(self, path: Path, fields: Fields | None = None) -> None:
        folder = path if (path / METADATA_FILE).is_file() else path / "data"
        self.path = path
        self.name = plain_name(folder.resolve().parent.name)
        with blaming(folder / METADATA_FILE) as file:
            stated = dict(read_json(file, DataError, MAX_BYTES))
            if stated.get("data_format", "hdf5") != "hdf5":
                found = shorten(stated["data_format"])
                raise DataError(f"{path} is stored as {found}; rollbook reads Minari's hdf5")
        notes = read_notes(folder)
        self.metadata = {key: value for key, value in stated.items() if key not in _OWN_KEYS}
        with suppress(LookupError, TypeError, ValueError, RecursionError):
            self.task = str(json.loads(stated["env_spec"])["id"])
        with blaming(folder / DATA_FILE) as file:
            self._parent = files.open_file(file)
            self._names = files.episode_names(self._parent)
            arrays = self._survey(_count_steps)
            found_ = [self._column(key, array, stated) for key, array in arrays.items()]
            if "split" in self._group(0).attrs:
                self.splits = [
                    str(plain(self._group(n).attrs.get("split"))) for n in range(len(self))
                ]
        if (total := stated.get("total_episodes", len(self))) != len(self):
            message = f"{file} has {len(self)} episodes, and {METADATA_FILE} gives {total}"
            self.damage = [Finding("structure", "error", message)]
        self._adopt(found_, notes, fields)
        self._has_final = self._notes.has_final is not False

    def _values(self, index: int, columns: Sequence[Column]) -> dict[str, Array]:
        arrays = self._arrays(index, columns)
        steps = _count_steps(self._group(index), arrays)
        for each in (*self._cameras.values(), *columns):
            if len(arrays[each.key]) not in (steps + 1, steps + (each.role == "camera")):
                raise ValueError(f"{each.key} has {len(arrays[each.key])} rows for {steps} steps")
        return {each.key: files.read(arrays[each.key]) for each in columns} | {"": np.empty(steps)}

    def _pictures(self, index: int, column: Column, rows: slice) -> Array | list[bytes]:
        count = len(files.child(self._group(index), column.key)) - (not self._has_final)
        return self._read(index, column, slice(*rows.indices(count)))

    def _extent(self, index: int, values: Mapping[str, Array]) -> tuple[int, bool]:
        return len(values[""]), self._has_final

    def _about(self, index: int) -> dict[str, Any]:
        about = super()._about(index)
        if not self._notes.steps and set(ENDINGS) <= self._keys:
            ended, cut = (files.read(files.child(self._group(index), key))[-1] for key in ENDINGS)
            about |= {"truncated": not ended} if ended or cut else {}
        return about

    def _column(self, key: str, array: h5py.Dataset, stated: Mapping[str, Any]) -> Column:
        is_observed = f"{key}/".startswith("observations/")
        column = files.column_of(
            key, key.removeprefix("observations/"), array, is_observed=is_observed
        )
        if key == "observations":
            return column._replace(name="image" if column.role == "camera" else "state")
        if key == "actions":
            with suppress(LookupError, TypeError, ValueError, RecursionError):
                return column._replace(feature=_bounded(column.feature, stated["action_space"]))
        if column.feature.kind == "text" and column.name in ("mission", "instruction"):
            return column._replace(role="instruction")
        return column


def _count_steps(group: h5py.Group, arrays: Mapping[str, h5py.Dataset]) -> int:
    if not len(arrays["rewards"]):
        raise ValueError(f"{group.name} has no steps")
    return len(arrays["rewards"])


def _bounded(action: Feature, space: str) -> Feature:
    stated = json.loads(space)
    if stated["type"] == "Discrete":
        return replace(action, low=(stated["start"],), high=(stated["start"] + stated["n"] - 1,))
    low, high = (tuple(np.ravel(stated[end]).astype(float)) for end in ("low", "high"))
    return replace(action, low=low, high=high) if np.isfinite([*low, *high]).any() else action
