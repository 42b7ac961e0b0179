"""Read robomimic's and LIBERO's files: `data/<demo>/{actions, obs/<key>, ...}` and `mask/`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import DataError, UsageError
from rollbook.core.names import plain_name
from rollbook.data.catalogue import hdf5_files
from rollbook.data.fields import Fields
from rollbook.data.formats.columns import Column, as_array, plain
from rollbook.data.formats.hdf5 import files
from rollbook.data.formats.hdf5.groups import GroupDataset
from rollbook.data.formats.notes import as_rate, notes_from
from rollbook.data.formats.reading import blaming

NOTES, MASK, NEXT = "rollbook", "mask/", "next_"
_SPLITS = ("train", "valid", "val", "test")


class RobomimicFile(GroupDataset):
    """One file. `next_obs` gives the final observation, where it is `obs` a step later."""

    format = "hdf5"
    _counted = ("num_samples",)

    def __init__(self, path: Path, fields: Fields | None = None) -> None:
        first, *others = hdf5_files(path)
        if others:
            raise UsageError(f"{path} holds {len(others) + 1} datasets; name one, such as {first}")
        self.path, self.name = path, plain_name(path.resolve().stem)
        with blaming(first):
            file = files.open_file(first)
            if "data" not in list(file):
                raise DataError(f"{first} has no group `data`, as robomimic's and LIBERO's have")
            self._parent = files.child(file, "data")
            self._names = files.episode_names(self._parent)
            stated = dict(files.attributes_of(file))
            notes = notes_from(stated.pop(NOTES), first) if NOTES in stated else None
            self._read_attributes(
                stated | dict(files.attributes_of(self._parent)), is_ours=bool(notes)
            )
            self._read_masks(file)
            arrays = self._survey(_count_steps)
            observed = [key for key in arrays if f"{key}/".startswith("obs/")]
            self._has_final = bool(observed) and all(_leads_on(arrays, key) for key in observed)
            later = {NEXT + key for key in observed if self._has_final}
            found = [
                files.column_of(key, key.removeprefix("obs/"), array, is_observed=key in observed)
                for key, array in arrays.items()
                if key not in later
            ]
            others_ = [name for name in file if name not in ("data", "mask")]
        self.left_out = [*self.left_out, *others_]
        self._adopt(found, notes, fields)
        self._has_final |= not observed and self._notes.has_final is True

    def _values(self, index: int, columns: Sequence[Column]) -> dict[str, Array]:
        arrays = self._arrays(index, columns)
        steps = _count_steps(self._group(index), arrays)
        for each in self._cameras.values():
            if len(arrays[each.key]) != steps:
                raise ValueError(f"{each.key} has {len(arrays[each.key])} rows for {steps} steps")
        values = {each.key: files.read(arrays[each.key]) for each in columns}
        for key, rows in values.items():
            if len(rows) > steps + self._has_final:
                raise ValueError(f"{key} has {len(rows)} rows for {steps} steps")
            if self._has_final and f"{key}/".startswith("obs/"):
                later = files.read(arrays[NEXT + key])
                if not _are_equal(rows[1:], later[:-1]):
                    raise ValueError(f"{NEXT}{key} is not {key} a step later, as it was at first")
                values[key] = np.concatenate([rows, later[-1:]])
        return values | {"": np.empty(steps)}

    def _pictures(self, index: int, column: Column, rows: slice) -> Array | list[bytes]:
        steps = len(files.child(self._group(index), column.key))
        start, stop, _ = rows.indices(steps + self._has_final)
        stored = self._read(index, column, slice(start, min(stop, steps)))
        if stop <= steps:
            return stored
        final = self._read(index, column, slice(steps - 1, steps), NEXT + column.key)
        return [*stored, *final] if isinstance(stored, list) else np.concatenate([stored, final])

    def _extent(self, index: int, values: Mapping[str, Array]) -> tuple[int, bool]:
        return len(values[""]), self._has_final

    def _about(self, index: int) -> dict[str, Any]:
        masks = {MASK + key: self._names[index] in names for key, names in self._masks.items()}
        return {"instruction": self._instruction} | masks | super()._about(index)

    def _read_attributes(self, stated: dict[str, Any], *, is_ours: bool) -> None:
        values = {
            key: plain(value) for key, value in stated.items() if key not in ("total", "num_demos")
        }
        self.metadata, self._instruction = {} if is_ours else values, ""
        with suppress(LookupError, TypeError, ValueError, RecursionError):
            arguments = json.loads(values["env_args"])
            self.task = str(arguments["env_name"] or "")
            arguments = {} if is_ours else arguments  # which may since have been resampled
            self.fps = as_rate(arguments["env_kwargs"]["control_freq"])
            self.robot_type = ", ".join(np.ravel(arguments["env_kwargs"]["robots"]))
        with suppress(LookupError, TypeError, ValueError, RecursionError):
            text = json.loads(values["problem_info"])["language_instruction"]  # LIBERO's
            self._instruction = "".join(text).strip('"')

    def _read_masks(self, file: h5py.File) -> None:
        arrays = files.arrays_in(files.child(file, "mask")) if "mask" in list(file) else {}
        self._masks = {key: set(as_array(files.read(each)).ravel()) for key, each in arrays.items()}
        splits = {name: self._masks[name] for name in _SPLITS if name in self._masks}
        if "split" in self._group(0).attrs:
            self.splits = [str(plain(self._group(n).attrs.get("split"))) for n in range(len(self))]
        elif splits:
            found = ((split for split in splits if name in splits[split]) for name in self._names)
            self.splits = [next(each, "unused") for each in found]
        for split in set(self.splits or ()) & self._masks.keys():
            members = {n for n, s in zip(self._names, self.splits or (), strict=True) if s == split}
            if members == self._masks[split] & set(self._names):  # or it says more than they do
                del self._masks[split]


def _count_steps(group: h5py.Group, arrays: Mapping[str, h5py.Dataset]) -> int:
    usual = (a for k, a in arrays.items() if a.shape and (k == "actions" or k.startswith("obs/")))
    if (first := next(usual, None)) is None:
        first = next((each for each in arrays.values() if each.shape), ())
    if not len(first):
        raise ValueError(f"{group.name} has no steps")
    return len(first)


def _leads_on(arrays: Mapping[str, h5py.Dataset], key: str) -> bool:
    if NEXT + key not in arrays or arrays[NEXT + key].shape != arrays[key].shape:
        return False
    now, later = files.read(arrays[key], slice(1, None)), files.read(arrays[NEXT + key], slice(-1))
    return _are_equal(now, later)


def _are_equal(first: Array, second: Array) -> bool:
    if first.dtype == object:
        return len(first) == len(second) and all(map(np.array_equal, first, second))
    return np.array_equal(first, second, equal_nan=first.dtype.kind == "f")
