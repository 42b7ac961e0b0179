"""Find the frames of an episode that a keyframe policy should aim for.

RLBench's rule looks for a change of the gripper and for stops. Meta-World's experts steer round
their waypoints without stopping, so the corners of the hand's path are keyframes too.
docs/replay.md has both rules.
"""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.parts import parts_of, positions_of
from rollbook.replay.config import ReplayConfig

_COOL_DOWN = 4  # frames: a shorter state of the gripper is the expert dithering between phases
_STOPPED = 5e-4  # metres a step; the hand's top speed is 0.01
_FINGER_STEPS = 40  # the longest that the fingers take to open or close
_FINGER_SHARES = (0.4, 0.9)  # shares of their travel: when they may touch, and have arrived
_SETTLING = 10  # frames in which objects drop onto the table
_MOVED = 0.005  # metres
_APPROACH = 6  # frames before the end. An episode ends on the goal's edge, so the direction counts


class Route(NamedTuple):
    """A demo as a keyframe policy sees it."""

    keyframes: list[int]
    places: Array  # the hand's position in each row
    is_closed: Array


def route_of(episode: Episode, config: ReplayConfig) -> Route | None:
    """Find the keyframes by the rule that `config` names, if the episode names hand and gripper."""
    positions, gripper = positions_of(episode), parts_of(episode).get("gripper")
    if (hand := positions.get("hand")) is None or gripper is None:
        return None
    closed = gripper_closed(episode)
    if config.keyframes == "commands":
        return Route(find_keyframes(episode, hand, config.path_tolerance), hand, closed)
    closed = _gripping(closed, hand[:, 2], gripper[:, 0])
    touch = _touch(positions["object"]) if "object" in positions else 0
    fixed = {0, touch, max(len(hand) - 1 - _APPROACH, 0), len(hand) - 1, *_changes(closed)}
    keyframes = set(fixed)
    for first, last in pairwise(sorted(fixed)):
        tolerance = config.path_tolerance / (2 if 0 < touch <= first else 1)
        keyframes.update(_corners(hand.astype(np.float64), first, last, tolerance))
    return Route(sorted(keyframes - {0}), hand, closed)


def at_least(keyframes: list[int], count: int) -> list[int]:
    """Halve the longest gaps until there are `count` keyframes, or every row is one."""
    rows = [0, *keyframes]
    while len(rows) <= min(count, rows[-1]):
        gap = int(np.diff(rows).argmax())
        rows.insert(gap + 1, (rows[gap] + rows[gap + 1]) // 2)
    return rows[1:]


def find_keyframes(episode: Episode, hand: Array, path_tolerance: float) -> list[int]:
    """Apply the rule `commands`. The last row is a keyframe, and the first is not.

    Straight lines from one to the next stay within `path_tolerance` metres of `hand`, (rows, 3).
    """
    hand = hand.astype(np.float64)
    closed = gripper_closed(episode)
    fixed = {0, len(hand) - 1, *_changes(closed)}
    for row in _stops(hand):
        if all(abs(row - other) >= _COOL_DOWN for other in fixed):
            fixed.add(row)
    corners = (
        row for ends in pairwise(sorted(fixed)) for row in _corners(hand, *ends, path_tolerance)
    )
    return sorted({*fixed, *corners} - {0})


def gripper_closed(episode: Episode) -> Array:
    """For each row, whether the expert wants the gripper closed from there on.

    The command is the action's part `gripper`, or else its last dimension. Above 0, it closes.
    """
    actions = episode.action if episode.expert_action is None else episode.expert_action
    feature = episode.features.get("action")
    dimension = feature.part_dimensions.get("gripper", [-1])[0] if feature else -1
    closes = (actions.reshape(len(actions), -1)[:, dimension] > 0).tolist()
    wanted = [*closes, closes[-1]][: episode.rows]
    steady: list[bool] = []
    for is_closed, run in groupby(wanted):
        length = len(list(run))
        steady += [steady[-1] if steady and length < _COOL_DOWN else is_closed] * length
    return np.array(steady)


def _gripping(commanded: Array, heights: Array, openings: Array) -> Array:
    """Delay each change of the gripper until the fingers have moved, as experts begin it early.

    A grasp goes to the hand's lowest place while the fingers close.
    """
    closed = commanded.copy()
    for start in _changes(commanded):
        is_same = commanded[start : start + _FINGER_STEPS + 1] == commanded[start]
        rows = slice(start, start + np.logical_and.accumulate(is_same).sum())
        height, opening = heights[rows], openings[rows]
        moved = np.abs(opening - opening[0])
        first, last = (np.argmax(moved >= share * moved.max()) for share in _FINGER_SHARES)
        delay = first + height[first : last + 1].argmin() if commanded[start] else last
        closed[start : start + delay] = not commanded[start]
    return closed


def _changes(closed: Array) -> list[int]:
    return [int(row) + 1 for row in np.flatnonzero(closed[1:] != closed[:-1])]


def _touch(place: Array) -> int:
    """Give a row just before the object is first moved, or 0 if it never is."""
    settled = place[_SETTLING:]
    moved = np.flatnonzero(np.linalg.norm(settled - settled[:1], axis=1) > _MOVED)
    return _SETTLING + int(moved[0]) - 2 if moved.size else 0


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
