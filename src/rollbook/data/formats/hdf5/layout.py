"""Where one program puts episodes in a file. `LayoutDataset` reads any such layout."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

import h5py

from rollbook.core.feature import Feature
from rollbook.data.findings import Finding
from rollbook.data.formats.hdf5 import files
from rollbook.data.formats.hdf5.files import StoredArray
from rollbook.data.formats.notes import Notes

Arrays = Mapping[str, StoredArray]  # of one episode, by key
Opener = Callable[[Path], h5py.File]  # keeps a few files open, of a folder's thousands


class Layout(ABC):
    """The episodes of one file, numbered from 0. An array's key is its path within an episode."""

    program: str  # whose layout it is, for messages
    path: Path
    task: str = ""
    fps: float | None = None
    robot_type: str | None = None
    metadata: Mapping[str, Any] = MappingProxyType({})  # any other values of the whole file
    left_out: Sequence[str] = ()  # what belongs to no episode, and is not read
    splits: Sequence[str] | None = None  # each episode's split
    notes: Notes | None = None  # if rollbook wrote it
    control_modes: frozenset[str] = frozenset()  # the controllers that its actions were for
    is_upside_down = False  # the rows of its pictures go from the bottom to the top
    has_bgr_images = False  # OpenCV, which expects BGR, encoded its RGB pictures
    has_final = False  # it always has an observation after the last action

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def arrays(self, number: int) -> Arrays:
        """Give all arrays of an episode."""

    @abstractmethod
    def observed(self, keys: Collection[str]) -> dict[str, str]:
        """Pick the observations among an episode's keys, and give each its name."""

    def array(self, number: int, key: str) -> StoredArray:
        """Give one array of an episode."""
        return self.arrays(number)[key]

    def attributes(self, number: int) -> dict[str, Any]:
        """Give an episode's single values, with its labels such as `success` under their names."""
        return {}

    def steps(self, arrays: Arrays) -> int:
        """Count an episode's actions, or without any its observations."""
        stems = ("actions", "action", "action_dict")
        actions = [key for stem in stems for key in below(stem, arrays)]
        keys = [*self.action_keys(arrays), *actions, *self.observed(arrays), *arrays]
        return next((arrays[key].shape[0] for key in keys if arrays[key].shape), 0)

    def action_keys(self, keys: Collection[str]) -> list[str]:
        """Name the action or its parts in order, where the usual names would not find them."""
        return []

    def next_key(self, key: str) -> str | None:
        """Give the key under which an observation may be stored again, one step later."""
        return None

    def described(self, key: str, guessed: Feature) -> Feature:
        """Add to an array's feature what the layout knows of it."""
        return guessed

    def faults(self, number: int, index: int) -> Iterator[Finding]:
        """Find where the file contradicts itself about an episode, `index` in its dataset."""
        return iter(())


class GroupLayout(Layout):
    """A group for each episode."""

    def __init__(self, path: Path, opener: Opener, groups: Sequence[str]) -> None:
        """`groups` are the episodes' paths within the file."""
        self.path, self._opener, self._groups = path, opener, groups

    def __len__(self) -> int:
        return len(self._groups)

    def episode_name(self, number: int) -> str:
        """Give the name of the episode's group."""
        return self._groups[number].rpartition("/")[2]

    def arrays(self, number: int) -> Arrays:
        """Give all arrays below the episode's group."""
        return files.arrays_in(self._group(number))

    def array(self, number: int, key: str) -> StoredArray:
        """Give one array of an episode, without listing the others."""
        array: StoredArray = files.child(self._group(number), key)
        return array

    def attributes(self, number: int) -> dict[str, Any]:
        """Give the attributes of the episode's group."""
        return files.attributes_of(self._group(number))

    def _group(self, number: int) -> h5py.Group:
        group = files.child(self._opener(self.path), self._groups[number])
        if not isinstance(group, h5py.Group):
            raise ValueError(f"{self._groups[number]} is an array, where an episode is a group")
        return group


def below(group: str, keys: Collection[str]) -> dict[str, str]:
    """Pick the keys within `group`, each with its path from there. An array `group` is itself."""
    return {key: key.removeprefix(f"{group}/") for key in keys if f"{key}/".startswith(f"{group}/")}


def observations_in(group: str, keys: Collection[str]) -> dict[str, str]:
    """Pick the observations in `group`, with their names. A lone array is `state`."""
    return {key: "state" if key == group else name for key, name in below(group, keys).items()}


def as_privileged(feature: Feature) -> Feature:
    """Mark all of a simulator's state as what a real robot could not know."""
    return replace(feature, privileged=tuple(range(math.prod(feature.shape))))


def ending_of(terminated: StoredArray, truncated: StoredArray) -> dict[str, bool]:
    """Give the label `truncated`, if either of Gymnasium's two flags is set at the last step."""
    is_over, is_cut = (
        files.read(flags, slice(-1, None)).any() for flags in (terminated, truncated)
    )
    return {"truncated": not is_over} if is_over or is_cut else {}
