"""The ways in which the hand could take hold of a thing."""

import functools
import itertools
from typing import Literal, NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.rotations import rotation_by
from rollbook.suites.robosuite.skills import geometry
from rollbook.suites.robosuite.skills.collision import CENTRE, HALF
from rollbook.suites.robosuite.skills.geometry import UP, clearances, pose_of, shifted
from rollbook.suites.robosuite.skills.steering import CLOSE, OPEN, Move, miss, steer, strain
from rollbook.suites.robosuite.skills.world import WIDEST, World, hand_boxes

# Across the whole thing, by its highest part, over the rim of a vessel, or by its handle.
Hold = Literal["body", "top", "rim", "handle"]

_ANGLES = np.arange(16) * np.pi / 8
_DEPTH = 0.022  # how far the fingers reach over a thing, which leaves room under the palm
_RIM_DEPTH, _HANDLE_DEPTH = 0.018, 0.012
_THICKEST = 0.072
_WAY_IN = np.array([0.0, 0.02, 0.045, 0.09])[:, None, None]
_MOST_EXTRA_COST = 5.0
_ROOM = 0.012  # that a good grasp has around the open hand
_BETWEEN_FINGERS = geometry.box_between((-WIDEST, -0.009, -0.01), (WIDEST, 0.009, 0.009))[None]
# Misses at which the fingers begin to close, do so if the hand gets no nearer, and go on closing.
_ARRIVED, _STUCK, _CLOSING = 0.013, 0.03, 0.05


class Grasps(NamedTuple):
    """Poses of the hand, (N, 4, 4), and a cost for each."""

    poses: Array
    costs: Array


def grasps_of(world: World, body: int, holds: tuple[Hold, ...]) -> Grasps:
    """List the grasps of a free body. Earlier `holds` are preferred."""
    shape, pose = world.shape_of(body), world.pose(body)
    found = []
    for rank, hold in enumerate(holds):
        if hold == "body":
            some = pinches(geometry.moved(geometry.hull(shape), pose))
        elif hold == "top":
            some = pinches(highest(world.boxes_of(body)))
        else:
            centre, radius, handle = _round_part(shape, world.model.body_ipos[body])
            some = (
                _over_rim(pose, centre, radius)
                if hold == "rim"
                else pinches(geometry.moved(geometry.hull(handle), pose), _HANDLE_DEPTH)
            )
        found.append(some._replace(costs=some.costs + 0.5 * rank))
    return joined(found)


def joined(lists: list[Grasps]) -> Grasps:
    """Make one list of several."""
    return Grasps(*map(np.concatenate, zip(*lists, strict=True)))


def pinches(box: Array, depth: float = _DEPTH) -> Grasps:
    """List the grasps across a box, from above and from the sides."""
    poses, costs = _pinches_of(tuple(box[HALF].round(4)), depth)
    poses = pose_of(box[:3].T, box[CENTRE]) @ poses
    is_from_above = poses[:, 2, 2] < 0.1
    return Grasps(poses[is_from_above], costs[is_from_above])


def highest(boxes: Array) -> Array:
    """Pick the box that reaches highest."""
    return np.asarray(boxes[geometry.corners(boxes)[:, 2].argmax() // 8])


def rated(world: World, body: int, grasps: Grasps) -> Grasps:
    """Add what each grasp costs in this scene, and sort them by that."""
    poses, open_hand = grasps.poses, hand_boxes(WIDEST)
    way_in = shifted(poses, -poses[:, :3, 2] * _WAY_IN)
    costs = grasps.costs + strain(way_in[[0, -1]], world.shoulder).max(axis=0)
    is_likely = costs < costs.min() + _MOST_EXTRA_COST
    poses, costs, way_in = poses[is_likely], costs[is_likely], way_in[:, is_likely]
    # The grasp that the hand has nearly reached stays the best, although nothing is remembered.
    costs -= 0.8 * np.exp(-miss(world.hand, poses) / 0.04)
    room = clearances(way_in, open_hand, world.boxes, _ROOM).min(axis=0)
    in_between = clearances(poses, _BETWEEN_FINGERS, world.boxes_apart_from(body), _ROOM)
    costs += crowding(np.minimum(room, in_between))
    order = np.argsort(costs, kind="stable")
    return Grasps(poses[order], costs[order])


def crowding(room: Array) -> Array:
    """Give the cost of a clearance: little for a tight one, and much for an overlap."""
    return np.asarray(
        25 * (_ROOM - room).clip(min=0) + 400 * (-0.001 - room).clip(min=0) + 5 * (room < -0.004)
    )


def take(world: World, body: int, grasp: Array) -> Move:
    """Go to `grasp` with the hand open, and close it there."""
    missed, is_open = miss(world.hand, grasp), world.aimed_opening > WIDEST - 0.002
    allowed = (_STUCK if world.is_hand_still else _ARRIVED) if is_open else _CLOSING
    if missed < allowed and world.is_between_fingers(body):
        # A free body yields to the fingers, and following it would push it on and on.
        yielded = (world.hand - grasp)[:3, 3] @ grasp[:3, 0] * (world.model.body_dofnum[body] == 6)
        return Move(shifted(grasp, yielded * grasp[:3, 0]), CLOSE)
    boxes, unready = hand_boxes(world.opening), max(WIDEST - 0.006 - world.opening, 0)
    return Move(steer(world.hand, grasp, -grasp[:3, 2], boxes, world.boxes, unready), OPEN)


@functools.lru_cache(64)
def _pinches_of(half_sizes: tuple[float, ...], depth: float) -> Grasps:
    half, axes, poses, costs = np.array(half_sizes), np.eye(3), [], []
    for across, sign, angle in itertools.product(range(3), (1, -1), _ANGLES):
        if 2 * half[across] < _THICKEST:
            ahead = np.cos(angle) * axes[across - 1] + np.sin(angle) * axes[across - 2]
            to_surface = (half / np.abs(ahead).clip(min=1e-9)).min()
            closing = sign * axes[across]
            rotation = np.column_stack([closing, np.cross(ahead, closing), ahead])
            poses.append(pose_of(rotation, -ahead * max(to_surface - depth, 0.003)))
            costs.append(5 * half[across])
    return Grasps(np.reshape(poses, (-1, 4, 4)), np.array(costs))


def _round_part(shape: Array, centre_of_mass: Array) -> tuple[Array, float, Array]:
    """Give the middle of a vessel's rim and its radius, and the boxes of what sticks out of it."""
    whole = geometry.hull(shape)
    long = int(whole[HALF, :2].argmax())
    radius, centre = whole[HALF, 1 - long], whole[CENTRE] + whole[HALF] * UP
    side = np.sign(centre_of_mass[long] - centre[long])
    centre[long] += side * (whole[HALF, long] - radius)
    return centre, radius, shape[side * (centre[long] - shape[:, CENTRE, long]) > radius]


def _over_rim(pose: Array, centre: Array, radius: float) -> Grasps:
    """Pinch the rim from above. Where it lacks room, the hand moves inwards or leans."""
    rotations, outward, insets, costs = _around_a_rim()
    on_rim = outward - np.outer(outward @ pose[:3, 2], pose[:3, 2])
    middle = pose[:3, :3] @ centre + pose[:3, 3] - _RIM_DEPTH * UP
    return Grasps(pose_of(rotations, middle + on_rim * (radius - insets)[:, None]), costs)


@functools.cache
def _around_a_rim() -> tuple[Array, ...]:
    rows = []
    ways = ((0.008, 0.0), (0.026, 0.0), (0.008, 0.45), (0.008, -0.45))  # an inset and a lean
    for angle, sign, (inset, lean) in itertools.product(_ANGLES, (1, -1), ways):
        outward = np.array([np.cos(angle), np.sin(angle), 0])
        upright = np.column_stack([sign * outward, sign * np.cross(-UP, outward), -UP])
        cost = 10 * inset + 0.12 * outward[1]  # one side, where both would do
        rows.append((rotation_by(lean * outward) @ upright, outward, inset, cost))
    return tuple(map(np.array, zip(*rows, strict=True)))
