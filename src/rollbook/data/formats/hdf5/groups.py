"""What robomimic's and Minari's files share: a group of arrays for each episode."""

from collections.abc import Sequence
from typing import Any

import h5py

from rollbook.core.episode import Array
from rollbook.core.errors import DataError
from rollbook.data.formats.columns import Column
from rollbook.data.formats.hdf5 import files
from rollbook.data.formats.reading import ColumnDataset, blaming

_MOST_CONSTANT_VALUES = 10**5


class GroupDataset(ColumnDataset):
    """The first episode that can be read sets the fields."""

    _parent: h5py.Group
    _names: list[str]
    _counted: tuple[str, ...]  # attributes that only count

    def __len__(self) -> int:
        return len(self._names)

    def _group(self, index: int) -> h5py.Group:
        return files.child(self._parent, self._names[index])

    def _survey(self, steps_of: Any) -> dict[str, h5py.Dataset]:
        """Give the first episode's arrays that have a row for each step, and sort out the rest."""
        failure = None
        for index in range(min(len(self), 10)):
            try:
                with blaming(self.path, index):
                    arrays = files.arrays_in(self._group(index))
                    steps = steps_of(self._group(index), arrays)
                break
            except DataError as error:
                failure = failure or error
        else:
            raise failure or DataError(f"{self.path} has no episodes")
        usable = {key: each for key, each in arrays.items() if files.is_readable(each)}
        found = {
            k: each for k, each in usable.items() if each.shape[:1] in ((steps,), (steps + 1,))
        }
        small = (key for key, each in usable.items() if each.size <= _MOST_CONSTANT_VALUES)
        self._constants = [key for key in small if key not in found]
        self.left_out = [key for key in arrays if key not in found and key not in self._constants]
        self._keys = set(arrays)
        return {key: each for key, each in found.items() if each.size}

    def _arrays(self, index: int, columns: Sequence[Column]) -> dict[str, h5py.Dataset]:
        """Give all of an episode's, and refuse one with other fields than the first."""
        arrays = files.arrays_in(self._group(index))
        if more := arrays.keys() - self._keys:
            raise ValueError(f"it has {min(more)}, which the first episode lacks")
        return arrays | {each.key: arrays[each.key] for each in columns}

    def _about(self, index: int) -> dict[str, Any]:
        group = self._group(index)
        about = {
            key: value for key, value in files.attributes_of(group) if key not in self._counted
        }
        return about | {key: files.read(files.child(group, key)) for key in self._constants}

    def _read(self, index: int, column: Column, rows: slice, key: str = "") -> Array | list[bytes]:
        stored = files.read(files.child(self._group(index), key or column.key), rows)
        return [bytes(each) for each in stored] if column.is_encoded else stored
