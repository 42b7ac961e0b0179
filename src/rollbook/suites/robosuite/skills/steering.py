"""Choose the hand's next move towards a pose, around what is in the way."""

from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.rotations import rotation_by, rotation_vector
from rollbook.suites.robosuite.skills.geometry import UP, clearances, length, pose_of, shifted

# The hand points down, and its fingers close from side to side.
REST = np.array([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, -1.0]])
OPEN, CLOSE = -1.0, 1.0

_WRIST = (0.204, 0.088)  # metres from the fingertips
_NEAR_REACH, _EASY_REACH = 0.56, 0.655
_LEAST_TWIST, _MOST_TURN = -1.85, 2.5
_LEVER = 0.08  # metres that count as much as a turn by one radian
_CORRIDOR = 0.03  # within this of the line of entry, the hand follows that line
_EXACT = 0.005
_FUNNEL = 3.5  # how many times its miss the hand stays away from its target
_STAND_OFF = 0.09
_MARGIN = 0.03  # kept from all things on the way
_GAIN_OF_MARGIN = 0.6  # for each metre from an end of the way that has less
_SLACK = 0.003
_DETOURS = (0.0, 0.03, 0.06, 0.1, 0.14, 0.19, 0.25)  # heights
_METRES_A_STEP, _RADIANS_A_STEP = 0.012, 0.1  # at full speed


class Move(NamedTuple):
    """A pose for the hand to go straight towards, and what its fingers do meanwhile."""

    aim: Array
    grip: float


def miss(hand: Array, targets: Array) -> Array:
    """Measure how far the hand is from poses, (..., 4, 4), with a turn counted as a length."""
    distance = np.linalg.norm(targets[..., :3, 3] - hand[:3, 3], axis=-1)
    return np.asarray(distance + _LEVER * angle_between(hand[:3, :3], targets[..., :3, :3]))


def angle_between(rotation: Array, others: Array) -> Array:
    """Give the angles from one rotation matrix to others, (..., 3, 3)."""
    return np.asarray(np.arccos((((others * rotation).sum(axis=(-2, -1)) - 1) / 2).clip(-1, 1)))


def strain(poses: Array, shoulder: Array) -> Array:
    """Rate how hard poses of the hand, (..., 4, 4), are for the arm. An easy one has 0."""
    ahead, turn = poses[..., :3, 2], angle_between(REST, poses[..., :3, :3])
    tilt = np.arccos((-ahead[..., 2]).clip(-1, 1))
    # From the shoulder to the wrist, which lies behind the hand and to the side of it.
    away = poses[..., :3, 3] - shoulder
    along = (away * ahead).sum(axis=-1)
    across = np.sqrt(np.abs((away * away).sum(axis=-1) - along**2))
    reach = np.hypot(along - _WRIST[0], across - _WRIST[1])
    # The last joint turns the hand about the vertical, from the direction that the arm points in.
    from_rest = poses[..., :3, :3] @ REST.T
    sine, cosine = (
        from_rest[..., 1, 0] - from_rest[..., 0, 1],
        from_rest[..., 0, 0] + from_rest[..., 1, 1],
    )
    twist = np.arctan2(sine, cosine) - np.arctan2(away[..., 1], away[..., 0])
    beyond = np.maximum(_LEAST_TWIST - twist, turn - _MOST_TURN).clip(min=0) * 8
    beyond += 40 * (reach - _EASY_REACH).clip(min=0)
    # Near the base, a hand that leans outwards is in line with the forearm, where the wrist locks.
    outwards = (ahead[..., :2] * away[..., :2]).sum(axis=-1) / np.hypot(away[..., 0], away[..., 1])
    beyond += 4 * outwards.clip(min=0) * ((_NEAR_REACH - reach) * 10).clip(0, 1)
    return np.asarray(0.6 * turn + tilt + beyond)


def turn_towards(rotation: Array, wanted: Array) -> Array:
    """Give the rotation vector of the next turn. It goes by way of `REST`, as the wrist must."""
    start, end = rotation_vector(rotation @ REST.T), rotation_vector(wanted @ REST.T)
    share = min(1.0, 0.8 / max(length(end - start), 1e-9))
    return rotation_vector(rotation_by(start + share * (end - start)) @ REST @ rotation.T)


def steer(
    hand: Array, target: Array, entry: Array, boxes: Array, obstacles: Array, unready: float = 0
) -> Array:
    """Give the pose to go towards now, so as to reach `target` along a straight line.

    Args:
        hand: The hand's pose.
        target: Where it must end.
        entry: The unit vector from the target back along that line.
        boxes: The hand and what it holds, in the hand's frame.
        obstacles: What they must not hit.
        unready: Metres to add to the miss, while the fingers are not as they should be.

    """
    offset = hand[:3, 3] - target[:3, 3]
    depth = float(offset @ entry)
    level = shifted(target, entry * depth)  # on the line, as far out as the hand is
    missed = float(miss(hand, level))
    stand_off = min(_STAND_OFF, _FUNNEL * max(missed + unready - 2 * _EXACT, 0))
    aim = shifted(target, entry * stand_off)
    if missed < _CORRIDOR and depth > -_CORRIDOR:
        if depth < stand_off:  # back off only if something is in the way to the line
            is_blocked = clearances(_way(hand, level), boxes, obstacles, _EXACT).min() < _SLACK / 3
            return aim if is_blocked or unready else level
        # A tight fit may have no room even on the line itself.
        ideal = clearances(_way(level, aim), boxes, obstacles, _EXACT).min()
        real = clearances(_way(hand, aim), boxes, obstacles, _EXACT).min()
        return aim if real >= ideal - _SLACK or missed < _EXACT else level
    for height in _DETOURS:
        if _is_free(_way(hand, over := shifted(aim, height * UP)), boxes, obstacles):
            # Right above its aim, the hand has no better way than down.
            return (
                aim
                if height and miss(hand, shifted(aim, UP * (hand - aim)[2, 3])) < _CORRIDOR
                else over
            )
    return back_away(hand, boxes, obstacles)


def back_away(hand: Array, boxes: Array, obstacles: Array) -> Array:
    """Give a pose above the hand, or behind it if something hangs over it."""
    behind = -hand[:3, 2]
    level = np.array([[1.0, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
    ways = np.vstack([UP, behind, level + UP / 4])
    steps = np.array([0.0, 0.015, 0.03, 0.05, 0.08])[:, None, None]
    room = clearances(shifted(hand, steps * ways), boxes, obstacles, _MARGIN)
    worst = np.minimum(room[1:].min(axis=0) - min(room[0, 0], 0), 0)
    best = int(np.argmax(worst - np.array([0, 0.002, *[0.004] * 4])))
    return shifted(hand, 0.05 * ways[best])


def _way(start: Array, end: Array) -> Array:
    """Give poses that the hand passes, which moves and turns at full speed until it has arrived."""
    shift = end[:3, 3] - start[:3, 3]
    first, last = (rotation_vector(pose[:3, :3] @ REST.T) for pose in (start, end))
    moving, turning = length(shift) / _METRES_A_STEP, length(last - first) / _RADIANS_A_STEP
    steps = np.linspace(0, longer := max(moving, turning, 1e-6), int(longer / 2) + 3)[:, None]
    turns = first + (last - first) * np.minimum(steps / max(turning, 1e-6), 1)
    places = start[:3, 3] + shift * np.minimum(steps / max(moving, 1e-6), 1)
    return pose_of(rotation_by(turns) @ REST, places)


def _is_free(way: Array, boxes: Array, obstacles: Array) -> bool:
    """Tell whether a way keeps the margin, or gains on it from an end that lacks it."""
    room, places = clearances(way, boxes, obstacles, _MARGIN), way[:, :3, 3]
    from_start, from_end = (np.linalg.norm(places - places[end], axis=1) for end in (0, -1))
    needed = np.minimum(room[0] + _GAIN_OF_MARGIN * from_start, room[-1] + from_end / 10)
    return bool(room[-1] > 0 and (room >= needed.clip(max=_MARGIN) - _SLACK).all())
