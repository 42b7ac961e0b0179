"""The columns of numbers that the checks of quality read, and an episode's table of them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.feature import non_camera_observations
from rollbook.core.parts import is_scene_in_state

ACTION = "action"
WIDEST_FIELD = 256  # past it an observation is an embedding
_TURN = 2 * np.pi
_LARGEST = 1e15  # so that squares of any finite value stay finite


class Channel(NamedTuple):
    """One dimension of an observation or of the action."""

    field: str
    dimension: int
    name: str = ""

    def __str__(self) -> str:
        return f"{self.field}[{self.dimension}]" + (f" ({self.name})" if self.name else "")


def signal_fields(episode: Episode) -> dict[str, Array]:
    """Pick the observations that could come from sensors, and then the action, each (rows, width).

    The action's last row is repeated for the final observation. Bytes and flags are left out.
    """
    observed, picked = non_camera_observations(episode), {}
    if "state" in observed and is_scene_in_state(episode.task):
        observed = {"state": observed["state"]}  # the rest are the simulator's inner workings
    for name, rows in {**observed, ACTION: episode.action}.items():
        is_number = rows.dtype.kind == "f" or (rows.dtype.kind in "iu" and rows.dtype.itemsize > 1)
        if is_number and len(rows) and 0 < math.prod(rows.shape[1:]) <= WIDEST_FIELD:
            flat = np.asarray(rows, float).reshape(len(rows), -1)
            picked[name] = flat[np.minimum(np.arange(episode.rows), len(flat) - 1)]
    return picked


def table_of(fields: Mapping[str, Array], widths: Mapping[str, int]) -> Array | None:
    """Set the fields named in `widths` side by side, or give None if one is absent or unlike.

    Values that are not finite, which another check reports, are filled in from their neighbours.
    """
    if any(name not in fields or fields[name].shape[1] != width for name, width in widths.items()):
        return None
    table = np.hstack([fields[name] for name in widths])
    is_finite, steps = np.isfinite(table), np.arange(len(table))
    for column in np.flatnonzero(~is_finite.all(axis=0)):
        known = is_finite[:, column]
        table[:, column] = (
            np.interp(steps, steps[known], table[known, column]) if known.any() else 0
        )
    return table.clip(-_LARGEST, _LARGEST)


def whole_turns(before: Array, after: Array) -> Array:
    """Give the part of each change, 0 or ±2π, that only comes from an angle wrapping around."""
    change = after - before
    could_be_angles = np.maximum(np.abs(before), np.abs(after)) <= _TURN + 0.01
    has_wrapped = could_be_angles & (np.abs(np.abs(change) - _TURN) < 1)
    return np.asarray(np.sign(change) * _TURN * has_wrapped)


def quaternions_in(rows: Array) -> list[int]:
    """Find the first of each four columns whose rows, (N, C), all but a few have length 1."""
    starts: list[int] = []
    for first in range(rows.shape[1] - 3):
        four = rows[:, first : first + 4]
        is_unit = np.abs(np.linalg.norm(four, axis=1) - 1) < 1e-3
        is_free = not starts or first >= starts[-1] + 4
        if is_free and is_unit.mean() > 0.9 and np.ptp(four, axis=0).min() > 0:
            starts.append(first)
    return starts


def without_false_jumps(table: Array, quaternions: list[int]) -> Array:
    """Undo the jumps that are no motion: an angle that wraps, a quaternion that changes sign."""
    table = table.copy()
    table[1:] -= whole_turns(table[:-1], table[1:]).cumsum(axis=0)
    for first in quaternions:
        four = table[:, first : first + 4]
        has_flipped = np.abs((four[1:] * four[:-1]).sum(axis=1) + 1) < 0.1
        four[1:] *= np.where(has_flipped, -1, 1).cumprod()[:, None]
    return table
