"""Move a segment of a demonstration to where its object is in a new scene."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.rotations import rotation_by, rotation_vector
from rollbook.core.task import Body
from rollbook.sim.generate.demonstrations import Track
from rollbook.sim.generate.paths import Path, paths_of
from rollbook.sim.generate.response import Response
from rollbook.sim.generate.segments import Segment

_LEVER = 0.1  # metres that count as much as a turn by one radian
# The shares of its way between which the hand joins the moved segment. A load is first lifted.
_JOINING_EMPTY, _JOINING_LOADED = (0.0, 0.55), (0.15, 0.65)
_ABSOLUTE_SPEED = (0.02,) * 3 + (0.1,) * 3  # at which places are joined, in a step
_ON_THE_TABLE, _HELD = 0.06, 0.03  # metres that an object may rise, and shift in the hand
_UP = np.array([0.0, 0.0, 1.0])


class Bearing(NamedTuple):
    """The direction in which an object is pushed, seen from above."""

    pushed: str
    destination: str
    angle: float


class Piece(NamedTuple):
    """A segment, ready to be moved."""

    segment: Segment
    path: Path
    anchor: Body | None  # its object as it begins, or else after the episode's first step
    joined: Array  # (N + 1,), from 0 to 1: how far the hand has gone over to the moved path
    # Where it leaves each object that it moves, and how far that has then gone.
    endings: dict[str, tuple[Array, float]]
    bearing: Bearing | None


class Change(NamedTuple):
    """What takes a point along with an object: `turn @ point + shift`."""

    turn: Array  # about the vertical
    shift: Array
    size: float  # how far the object is from where it was, in metres


def pieces_of(track: Track, segments: list[Segment], response: Response) -> list[Piece]:
    """Prepare the segments of a demonstration."""
    bearings, pieces = [*(_bearing_of(track, segment) for segment in segments), None], []
    for number, (path, arrival) in enumerate(paths_of(track, segments, response)):
        segment = segments[number]
        lengths = np.linalg.norm(np.diff(path.places, axis=0, append=path.places[-1:]), axis=1)
        gone = np.cumsum([0, *(lengths + 1e-6)])
        joining = _JOINING_LOADED if segment.carried else _JOINING_EMPTY
        bodies = track.bodies.get(segment.reference)
        pieces.append(
            Piece(
                segment,
                path,
                bodies[max(segment.start, 1)] if bodies else None,
                np.interp(gone / gone[arrival], joining, (0, 1)),
                _endings(track, segment),
                bearings[number if segment.carried else number + 1],
            )
        )
    return pieces


def change_of_pose(piece: Piece, bodies: Mapping[str, Body]) -> Change:
    """Follow a piece's object to a scene. A push is turned so that it heads for its destination."""
    if (anchor := piece.anchor) is None:
        return Change(np.eye(3), np.zeros(3), 0.0)
    now = bodies[piece.segment.reference]
    if bearing := piece.bearing:
        angle = _angle(bodies[bearing.pushed], bodies[bearing.destination])
        yaw = math.remainder(angle - bearing.angle, 2 * math.pi)
    else:
        between = now.rotation @ anchor.rotation.T
        yaw = math.atan2(between[1, 0] - between[0, 1], between[0, 0] + between[1, 1])
        yaw = math.remainder(yaw, 2 * math.pi / now.symmetry)
    turn, size = rotation_by(yaw * _UP), math.dist(now.position, anchor.position)
    return Change(turn, now.position - turn @ anchor.position, size + _LEVER * abs(yaw))


def moved(piece: Piece, change: Change, place: Array, rotation: Array, response: Response) -> Path:
    """Give the path from the hand's present `place` and `rotation`.

    The gap to the moved segment's start closes on the way, no faster than the hand can go.
    """
    (turn, shift, _), path = change, piece.path
    places, rotations = path.places @ turn.T + shift, turn @ path.rotations
    gap = np.concatenate([place - places[0], rotation_vector(rotation @ rotations[0].T)])
    pushes = (path.pushes.reshape(-1, 2, 3) @ turn.T).reshape(-1, 6)
    closing = -np.diff(piece.joined)[:, None] * gap
    if response.is_absolute:
        slowdown = np.abs(closing / _ABSOLUTE_SPEED).max(axis=1).clip(min=1)
    else:
        fastest = np.abs(response.gains) * response.spans
        pushes += closing
        slowdown = (np.abs(pushes[:, response.axes]) / fastest).max(axis=1).clip(min=1)
    times = np.cumsum([0, *slowdown])
    progress = np.interp(np.arange(math.ceil(times[-1] - 1e-6)), times, np.arange(len(times)))
    steps, rows = progress.astype(int), np.arange(len(places))
    gaps = np.outer(1 - np.interp(progress, np.arange(len(times)), piece.joined), gap)
    between = np.column_stack([np.interp(progress, rows, column) for column in places.T])
    return Path(
        between + gaps[:, :3],
        rotation_by(gaps[:, 3:]) @ rotations[steps],
        pushes[steps] / (1 if response.is_absolute else slowdown[steps, None]),
        path.actions[steps],
    )


def _endings(track: Track, segment: Segment) -> dict[str, tuple[Array, float]]:
    own = segment.reference if segment.arrives < segment.stop else None
    ways = (
        (name, bodies[segment.start].position, bodies[segment.stop].position)
        for name, bodies in track.bodies.items()
        if name in (segment.carried, own)
    )
    return {name: (end, math.dist(start, end)) for name, start, end in ways}


def _bearing_of(track: Track, segment: Segment) -> Bearing | None:
    """Tell whether a segment pushes: its object stays on the table, and shifts in the hand."""
    if not segment.carried or segment.reference not in track.bodies.keys() - {segment.carried}:
        return None
    rows = slice(segment.start, segment.arrives + 1)
    places = np.array([body.position for body in track.bodies[segment.carried][rows]])
    if (places[:, 2] - places[0, 2]).max() > _ON_THE_TABLE or np.ptp(
        places - track.hand[rows], axis=0
    ).max() < _HELD:
        return None
    ends = (track.bodies[name][segment.start] for name in (segment.carried, segment.reference))
    return Bearing(segment.carried, segment.reference, _angle(*ends))


def _angle(start: Body, end: Body) -> float:
    return math.atan2(end.position[1] - start.position[1], end.position[0] - start.position[0])
