"""Files without a group for each episode: D4RL's arrays of all steps, and d3rlpy's."""

import math
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rollbook.core.dataset import MAX_EPISODES
from rollbook.core.episode import Array
from rollbook.data.formats.columns import plain
from rollbook.data.formats.hdf5 import files
from rollbook.data.formats.hdf5.files import StoredArray, Window
from rollbook.data.formats.hdf5.layout import Arrays, Layout, Opener, observations_in

# Flags of each step: the task ended there, or the episode ended for another or for any reason.
_TERMINALS = ("terminals", "terminations", "terminated")
_TIMEOUTS = ("timeouts", "truncations", "truncated")
_OTHER_ENDS = (*_TIMEOUTS, "episode_terminals", "dones")
_WIDEST_COMPARED = 1024  # values of an observation


class D4rlLayout(Layout):
    """All steps end to end, as D4RL and d3rlpy 1 write them. A flag marks each episode's last."""

    program = "D4RL"

    def __init__(self, path: Path, opener: Opener) -> None:
        self.path, self._opener = path, opener
        arrays = files.arrays_in(file := opener(path))
        flags = {key: arrays[key] for key in (*_TERMINALS, *_OTHER_ENDS) if key in arrays}
        total = self.steps(arrays)
        self._keys = [key for key, array in arrays.items() if (array.shape or ())[:1] == (total,)]
        for key in (*flags, *self.observed(arrays), *{"rewards"} & arrays.keys()):
            if key not in self._keys:
                raise ValueError(f"{key} has the shape {arrays[key].shape}, for {total} steps")
        others = {key: array for key, array in arrays.items() if key not in self._keys}
        constants = {
            key: plain(files.read(array)) for key, array in others.items() if files.is_small(array)
        }
        self.metadata = files.attributes_of(file) | constants
        self.left_out = [key for key in others if key not in constants]
        is_set = {key: files.read(array).reshape(total) != 0 for key, array in flags.items()}
        is_terminal, is_last = np.zeros((2, total), bool)
        for key, marks in is_set.items():
            is_last |= marks
            is_terminal |= marks & (key in _TERMINALS)
        if not flags.keys() & _TERMINALS and "dones" in flags:
            timeouts = [is_set[key] for key in _TIMEOUTS if key in flags]
            is_terminal = is_set["dones"] & ~np.any(timeouts, axis=0)
        if not flags.keys() & {*_TIMEOUTS, "episode_terminals"}:
            is_last |= _jumps(arrays, total)
        is_last[-1:] = True  # the recording may stop within an episode
        if is_last.sum() > MAX_EPISODES:
            raise ValueError(f"it has {is_last.sum()} episodes; expected 1 to {MAX_EPISODES}")
        self._bounds = np.concatenate([[0], np.flatnonzero(is_last) + 1]).tolist()
        self._is_terminal = is_terminal[is_last]

    @staticmethod
    def fits(names: Collection[str]) -> bool:
        """Tell whether a file with these names at its root has this layout."""
        has_steps = "observations" in names or ("obs" in names and "actions" in names)
        if "action" in names and "dones" in names:  # one episode of ALOHA's, with a flag added
            return False
        return has_steps and any(key in names for key in _TERMINALS + _OTHER_ENDS)

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def arrays(self, number: int) -> Arrays:
        """Give the episode's rows of each array."""
        return {key: self.array(number, key) for key in self._keys}

    def array(self, number: int, key: str) -> StoredArray:
        """Give the episode's rows of one array."""
        start, stop = self._bounds[number : number + 2]
        return Window(files.child(self._opener(self.path), key), start, stop)

    def observed(self, keys: Collection[str]) -> dict[str, str]:
        """Pick `observations`."""
        return observations_in("observations", keys) or observations_in("obs", keys)

    def next_key(self, key: str) -> str | None:
        """Give `next_observations`."""
        return f"next_{key}"

    def attributes(self, number: int) -> dict[str, Any]:
        """An episode that does not end in a terminal step was cut off."""
        return {"truncated": not self._is_terminal[number]}


class D3rlpyLayout(Layout):
    """d3rlpy 2's arrays `<field>_<episode>`, and `<field>_<episode>_<part>` for a tuple's parts."""

    program = "d3rlpy"

    def __init__(self, path: Path, opener: Opener) -> None:
        self.path, self._opener = path, opener
        file = opener(path)
        fields = map(re.escape, plain(files.read(files.child(file, "columns"))))
        pattern = re.compile(rf"({'|'.join(fields)})_(\d+)(?:_(\d+))?")
        episodes: dict[str, dict[str, str]] = defaultdict(dict)
        self.left_out = []
        for name in files.episode_names(file):
            if match := pattern.fullmatch(name):
                field, episode, part = match.groups()
                episodes[episode][f"{field}/{part}" if part else field] = name
            elif name not in ("columns", "num_episodes", "version"):
                self.left_out = [*self.left_out, name]
        self._names = [episodes[episode] for episode in files.episode_names(episodes)]
        if (stated := plain(files.read(files.child(file, "num_episodes")))) != len(self):
            raise ValueError(f"it has {len(self)} episodes, and num_episodes is {stated}")

    @staticmethod
    def fits(names: Collection[str]) -> bool:
        """Tell whether a file with these names at its root has this layout."""
        return "columns" in names and "num_episodes" in names

    def __len__(self) -> int:
        return len(self._names)

    def arrays(self, number: int) -> Arrays:
        """Give the episode's arrays by their fields."""
        return {key: self.array(number, key) for key in self._names[number] if key != "terminated"}

    def array(self, number: int, key: str) -> StoredArray:
        """Give one array of an episode."""
        array: StoredArray = files.child(self._opener(self.path), self._names[number][key])
        return array

    def observed(self, keys: Collection[str]) -> dict[str, str]:
        """Pick `observations`, or its parts."""
        names = observations_in("observations", keys)
        return {key: f"state_{name}" if name.isdecimal() else name for key, name in names.items()}

    def attributes(self, number: int) -> dict[str, Any]:
        """An episode that is not `terminated` was cut off."""
        if "terminated" not in self._names[number]:
            return {}
        return {"truncated": not files.read(self.array(number, "terminated")).any()}


def _jumps(arrays: dict[str, h5py.Dataset], total: int) -> Array:
    """Mark the steps whose next observation is not the next row's: time limits without a flag."""
    marks = np.zeros(total, bool)
    now, later = arrays.get("observations"), arrays.get("next_observations")
    if now is None or later is None or now.shape != later.shape:
        return marks
    if total > 1 and math.prod(now.shape[1:]) <= _WIDEST_COMPARED:
        is_same = np.isclose(files.read(now)[1:], files.read(later)[:-1], equal_nan=True)
        marks[:-1] = ~is_same.reshape(total - 1, -1).all(axis=1)
    # If most steps jump, the two arrays differ for another reason, such as noise.
    return marks if marks.sum() <= total / 2 else np.zeros(total, bool)
