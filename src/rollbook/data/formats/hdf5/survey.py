"""Tell from a few episodes which arrays have a row for each step, and what they hold."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rollbook.core.episode import Array
from rollbook.data.formats import kinds
from rollbook.data.formats.columns import Column, StepRole
from rollbook.data.formats.hdf5 import files, instructions
from rollbook.data.formats.hdf5.files import StoredArray
from rollbook.data.formats.hdf5.layout import Arrays, Layout, below
from rollbook.data.images import decode_numbers

# Arrays and groups that have a row for each step, besides the observations.
_PER_STEP = ("action", "actions", "reward", "rewards", "states", "dones", "terminations")
_LARGEST_MATRIX = 4  # rows of a camera's calibration, which may lie among the observations
_NO_ROWS = -(2**63)  # the surplus of an array whose first axis does not count steps
_BYTES_COMPARED = 2**24


class Survey:
    """Classifies the first episode's arrays: per step, constant, or left out."""

    def __init__(self, layout: Layout, episodes: Sequence[tuple[Arrays, int]]) -> None:
        """`episodes` are the arrays and the number of steps of each; the first is in `layout`."""
        self._layout, (self._first, _) = layout, episodes[0]
        self.keys = set(self._first)
        usable = {key: array for key, array in self._first.items() if files.is_readable(array)}
        # How many rows each array has beyond the number of steps.
        self.surplus = {key: _usual_surplus(key, episodes) for key in usable}
        # The arrays that an episode is whole without, such as a log of the operator's input.
        self.optional = set() if layout.notes else usable.keys() - _essential(layout, usable)
        for key in self.optional:
            if not _fits_all(key, episodes):
                self.surplus[key] = _NO_ROWS
        rowed = [k for k in usable if self.surplus[k] in (0, 1) and all(usable[k].shape)]
        self.observed = layout.observed(rowed)
        # The keys of the observations one step later, whose last rows are the final observation.
        self.next_keys = self._find_next_keys()
        self.has_final = self._find_final()
        fitting = [
            key for key in rowed if self.surplus[key] <= (self.has_final or key in self.observed)
        ]
        self._step_keys = [key for key in fitting if key not in self.next_keys.values()]
        others = [key for key in usable if key not in fitting and all(usable[key].shape)]
        self.constants = [k for k in others if files.is_small(usable[k])]
        self.left_out = [key for key in self._first if key not in usable]
        self.left_out += [key for key in others if key not in self.constants]
        cut = [
            key for key in self.observed if self.surplus[key] > self.has_final and not layout.notes
        ]
        self.left_out += [f"the last row of {key}" for key in cut]
        # Those that should have a row for each step, and usually have another number.
        self.misfits = [*cut, *(key for key in others if self._is_per_step(key, episodes[0][1]))]
        self._refuse_if_unpaired(episodes[0][1])

    def columns(self) -> list[Column]:
        """Describe each array with a row for each step."""
        columns = {key: self._column(key) for key in self._step_keys}
        parts = [columns[key] for key in self._layout.action_keys(columns)]
        if len(parts) == 1:
            del columns[parts[0].key]
        else:  # the parts stay as extras, beside the whole action
            columns |= {part.key: part._replace(is_per_action=True) for part in parts}
        found = [*columns.values(), *(p._replace(role="action", is_per_action=True) for p in parts)]
        return [new for column in found for new in _with_instruction(column)]

    def _column(self, key: str) -> Column:
        array, name = self._first[key], self.observed.get(key, key)
        if is_encoded := files.is_encoded(array):
            feature = kinds.of_decoded(name, _first_picture(array))
        else:
            feature = kinds.guess(name, array.dtype, array.shape[1:], lambda: _sample(array))
        role: StepRole = "extra"
        if is_encoded or (key in self.observed and feature.kind != "text"):
            role = "camera" if feature.kind == "image" else "observation"
        if role == "camera" and name == "state" and "state" not in key:  # the only observation
            name = "image"
        if role == "extra" and feature.kind == "image":
            feature = replace(feature, kind="vector")
        return Column(key, name, role, self._layout.described(key, feature), is_encoded=is_encoded)

    def _refuse_if_unpaired(self, steps: int) -> None:
        """Refuse to read on without the action, or without any of the observations."""
        needed = [*below("actions", self.misfits), *self._layout.action_keys(self.misfits)]
        if not self.observed:
            needed += set(self._layout.observed(self.misfits)) - set(below("states", self.misfits))
        if needed:
            key = min(needed)
            raise ValueError(f"{key} has {self._first[key].shape[0]} rows for {steps} steps")

    def _find_next_keys(self) -> dict[str, str]:
        pairs = {key: self._layout.next_key(key) or "" for key in self.observed}
        all_follow = all(
            later in self._first
            and not self.surplus[key]
            and follows(self._first[key], self._first[later])
            for key, later in pairs.items()
        )
        return pairs if all_follow else {}

    def _find_final(self) -> bool:
        notes = self._layout.notes
        if self._layout.has_final:  # where there was none, rollbook's export repeated the last
            return not notes or notes.has_final is not False
        if not self.observed:
            return bool(notes and notes.has_final)
        return bool(self.next_keys) or all(self.surplus[key] for key in self.observed)

    def _is_per_step(self, key: str, steps: int) -> bool:
        shape = self._first[key].shape
        if not shape or any(below(group, [key]) for group in _PER_STEP):
            return bool(shape)
        is_near = max(steps / 2, _LARGEST_MATRIX) < shape[0] < 2 * steps
        return key in self._layout.observed(self.keys) and (is_near or len(shape) > 3)


def follows(now: StoredArray, later: StoredArray) -> bool:
    """Tell whether `later` is `now` one step on, in as many rows as are quickly read."""
    if now.shape != later.shape:
        return False
    row_bytes = 2**16 if now.dtype == object else math.prod(now.shape[1:]) * now.dtype.itemsize
    count = min(now.shape[0] - 1, _BYTES_COMPARED // row_bytes + 1)
    return _are_equal(files.read(now, slice(1, count + 1)), files.read(later, slice(0, count)))


def _are_equal(first: Array, second: Array) -> bool:
    """Compare rows, which may hold NaN or be of varying length."""
    if first.dtype == object:
        return len(first) == len(second) and all(map(np.array_equal, first, second))
    return np.array_equal(first, second, equal_nan=first.dtype.kind == "f")


def _usual_surplus(key: str, episodes: Sequence[tuple[Arrays, int]]) -> int:
    """Give the usual number of rows that an array has beyond its episode's steps."""
    counts = Counter(
        arrays[key].shape[0] - steps
        for arrays, steps in episodes
        if key in arrays and arrays[key].shape
    )
    return max(
        counts,
        key=lambda surplus: (counts[surplus], surplus in (0, 1), surplus == 0),
        default=_NO_ROWS,
    )


def _essential(layout: Layout, keys: Collection[str]) -> set[str]:
    observed = layout.observed(keys)
    named = (key for group in _PER_STEP for key in below(group, keys))
    later = (layout.next_key(key) or key for key in observed)
    return {*observed, *later, *named, *layout.action_keys(keys)}


def _fits_all(key: str, episodes: Sequence[tuple[Arrays, int]]) -> bool:
    """Tell whether an array has a row for each step, or one more, wherever it occurs."""
    found = ((arrays[key].shape or (), steps) for arrays, steps in episodes if key in arrays)
    return all(shape[:1] in ((steps,), (steps + 1,)) for shape, steps in found)


def _first_picture(array: StoredArray) -> Array:
    """Decode the first that can be. If none can, the field counts as a camera, which says why."""
    for file in files.as_files(_sample(array)):
        with suppress(ValueError, OSError):
            return np.asarray(decode_numbers([file])[0])
    return np.zeros((1, 1, 3), np.uint8)


def _sample(array: StoredArray) -> Array:
    return files.read(array, slice(0, 16))


def _with_instruction(column: Column) -> list[Column]:
    """Let a text of each step be the instruction too, if it has one of the usual names."""
    is_text = column.feature.kind == "text" and math.prod(column.feature.shape) == 1
    if not is_text or column.name not in instructions.NAMES:
        return [column]
    instruction = column._replace(role="instruction")
    return [instruction] if column.name in ("instruction", "mission") else [column, instruction]
