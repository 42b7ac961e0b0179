"""The hand's path through a segment, without a demonstrator's pauses and detours.

A person hesitates, overshoots and comes back. A policy that sees only the present cannot tell such
steps from their opposites, and stalls there.
"""

import math
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.rotations import rotation_by, rotation_vector
from rollbook.sim.generate.demonstrations import Track
from rollbook.sim.generate.response import Response
from rollbook.sim.generate.segments import Segment

_IDLE_ACTION = 0.02  # of half its range
_IDLE_MOTION = 5e-4  # metres in a step, by which an object may outrun the hand
_IDLE_FINGERS = 0.01  # of their travel
_AFTER_GRIP = 4  # steps that a grip takes to build up, after its command or the fingers' motion
# A shortcut keeps this near to where the demonstrator's hand has been: metres at its arrival, more
# for each metre before that, and at most.
_LEEWAY = (0.006, 0.3, 0.035)
_AT_THE_OBJECT = 0.06  # metres from its arrival, within which the hand waits for its fingers
_WORTH_IT = 0.6  # the most steps that a shortcut takes, as a share of those that it replaces
_SPEED = 0.8  # of a shortcut, as a share of the hand's highest
_MOST_TRIED = 40  # ends of a shortcut from one step


class Path(NamedTuple):
    """The steps that the hand is to take."""

    places: Array  # (N, 3), where it would come to rest as each step begins
    rotations: Array  # (N, 3, 3)
    pushes: Array  # (N, 6), the motion that each step's action asks for
    actions: Array  # (N, A), the demonstration's, for the gripper and all else


def paths_of(track: Track, segments: list[Segment], response: Response) -> list[tuple[Path, int]]:
    """Give each segment's path, and how many of its steps come before its arrival."""
    pushes, speeds = _pushes(track, response), np.diff(track.hand, axis=0, prepend=track.hand[:1])
    whole = Path(track.hand + response.lag * speeds, track.rotation, pushes, track.actions)
    are_fingers_moving = np.abs(np.diff(track.fingers)) > _IDLE_FINGERS * np.ptp(track.fingers)
    others = np.delete(track.actions, response.dimensions, axis=1)
    is_new_command = np.count_nonzero(np.diff(others, axis=0, prepend=others[:1]), axis=1) > 0
    is_gripping = np.convolve(is_new_command | are_fingers_moving, np.ones(_AFTER_GRIP)) > 0
    is_kept = ~_is_idle(track, pushes, response) | is_gripping[: len(pushes)]
    is_kept[[segment.stop - 1 for segment in segments]] = True
    paths = []
    for segment in segments:
        steps = segment.start + np.flatnonzero(is_kept[segment.start : segment.stop])
        before, after = steps[steps < segment.arrives], steps[steps >= segment.arrives]
        reaching = _rows(whole, before)
        if segment.carried is None and not response.is_absolute:
            arrival = track.hand[segment.arrives]
            is_near = np.linalg.norm(reaching.places - arrival, axis=1) < _AT_THE_OBJECT
            is_fixed = is_new_command[before] | (is_gripping[before] & is_near)
            reaching = _with_shortcuts(reaching, is_fixed, arrival, response)
        paths.append((_joined([reaching, _rows(whole, after)]), max(len(reaching.places), 1)))
    return paths


def _pushes(track: Track, response: Response) -> Array:
    """Give the motion that each action asks for, (steps, 6), in the world's frame."""
    pushes = np.zeros((len(track.actions), 6))
    pushes[:, response.axes] = track.actions[:, response.dimensions] * response.gains
    if response.is_absolute:
        ahead = rotation_by(pushes[:, 3:]) @ track.rotation[:-1].swapaxes(1, 2)
        pushes = np.hstack([pushes[:, :3] - track.hand[:-1], [*map(rotation_vector, ahead)]])
        pushes *= np.isin(range(6), response.axes)
    return pushes


def _is_idle(track: Track, pushes: Array, response: Response) -> Array:
    """Find the steps that ask for no motion, while no object moves by itself."""
    asked = np.abs(pushes[:, response.axes] / response.gains) / response.spans
    is_idle = asked.max(axis=1) < _IDLE_ACTION
    coasting = np.linalg.norm(np.diff(track.hand, axis=0), axis=1)
    for bodies in track.bodies.values():
        speeds = np.linalg.norm(np.diff([body.position for body in bodies], axis=0), axis=1)
        is_idle &= speeds < coasting + _IDLE_MOTION
    return np.asarray(is_idle)


def _with_shortcuts(path: Path, is_fixed: Array, arrival: Array, response: Response) -> Path:
    """Go straight wherever that is much quicker, and skips none of the steps that `is_fixed`."""
    parts, step = [_rows(path, slice(0))], 0
    while step < len(is_fixed):
        last = min([len(is_fixed) - 1, *(step + np.flatnonzero(is_fixed[step:]))[:1]])
        for end in range(last, step + 2, -((last - step) // _MOST_TRIED + 1)):
            line = _line(path, step, end, response)
            if len(line.places) <= _WORTH_IT * (end - step) and _is_safe(line, path, arrival):
                parts.append(line)
                step = end
                break
        else:
            parts.append(_rows(path, [step]))
            step += 1
    return _joined(parts)


def _line(path: Path, start: int, end: int, response: Response) -> Path:
    turn = rotation_vector(path.rotations[end] @ path.rotations[start].T)
    way = np.concatenate([path.places[end] - path.places[start], turn])
    steps = np.abs(way[response.axes] / response.gains) / (_SPEED * response.spans)
    count = max(math.ceil(steps.max()), 1)
    gone = np.outer(np.arange(count) / count, way)
    return Path(
        path.places[start] + gone[:, :3],
        rotation_by(gone[:, 3:]) @ path.rotations[start],
        np.tile(way / count, (count, 1)),
        np.tile(path.actions[start], (count, 1)),
    )


def _is_safe(line: Path, demonstrated: Path, arrival: Array) -> bool:
    least, growth, most = _LEEWAY
    allowed = np.minimum(least + growth * np.linalg.norm(line.places - arrival, axis=1), most)
    distances = np.linalg.norm(line.places[:, None] - demonstrated.places, axis=2)
    return bool((distances.min(axis=1) <= allowed).all())


def _rows(path: Path, rows: Array | slice | list[int]) -> Path:
    return Path(*(values[rows] for values in path))


def _joined(paths: list[Path]) -> Path:
    return Path(*map(np.concatenate, zip(*paths, strict=True)))
