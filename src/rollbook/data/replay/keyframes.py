"""Find the frames of a Meta-World episode that a keyframe policy should aim for.

RLBench's rule looks for a change of the gripper and for stops. Meta-World's experts steer round
their waypoints without stopping, so the corners of the hand's path are keyframes too.
"""

from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from rollbook.core.episode import Array, Episode

_COOL_DOWN = 4  # frames: a shorter state of the gripper is the expert dithering between phases
_STOPPED = 5e-4  # metres a step; the hand's top speed is 0.01


def find_keyframes(episode: Episode, hand: Array, path_tolerance: float) -> list[int]:
    """Give the keyframes' rows in order. The last row is one, and the first is not.

    Straight lines from one to the next stay within `path_tolerance` metres of `hand`, (rows, 3).
    """
    hand = hand.astype(np.float64)
    closed = gripper_closed(episode)
    fixed = {0, len(hand) - 1, *(np.flatnonzero(closed[1:] != closed[:-1]) + 1).tolist()}
    for row in _stops(hand):
        if all(abs(row - other) >= _COOL_DOWN for other in fixed):
            fixed.add(row)
    corners = (
        row for ends in pairwise(sorted(fixed)) for row in _corners(hand, *ends, path_tolerance)
    )
    return sorted({*fixed, *corners} - {0})


def gripper_closed(episode: Episode) -> Array:
    """For each row, whether the expert wants the gripper closed from there on."""
    actions = episode.action if episode.expert_action is None else episode.expert_action
    wanted = [*(actions[:, 3] > 0).tolist(), actions[-1, 3] > 0][: episode.rows]
    steady: list[bool] = []
    for is_closed, run in groupby(wanted):
        length = len(list(run))
        steady += [steady[-1] if steady and length < _COOL_DOWN else is_closed] * length
    return np.array(steady)


def _stops(hand: Array) -> Iterator[int]:
    """Yield the last row of each rest, by when a grasp has closed."""
    row = 0
    for is_still, run in groupby(np.linalg.norm(np.diff(hand, axis=0), axis=1) < _STOPPED):
        length = len(list(run))
        row += length
        if is_still and _COOL_DOWN <= length < row:
            yield row


def _corners(hand: Array, first: int, last: int, tolerance: float) -> Iterator[int]:
    """Split at the row that is furthest from the straight line, as Douglas and Peucker do."""
    path, line = hand[first : last + 1] - hand[first], hand[last] - hand[first]
    along = (path @ line / max(line @ line, 1e-12)).clip(0, 1)
    distances = np.linalg.norm(path - along[:, None] * line, axis=1)
    if distances.max() > tolerance and first < (row := first + int(distances.argmax())) < last:
        yield from _corners(hand, first, row, tolerance)
        yield row
        yield from _corners(hand, row, last, tolerance)
