"""The skills of picking a thing up, and of putting it somewhere."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.rotations import rotation_by
from rollbook.suites.robosuite.skills import collision, geometry, grasps
from rollbook.suites.robosuite.skills.collision import CENTRE, HALF
from rollbook.suites.robosuite.skills.geometry import UP, clearances, inverse, pose_of, shifted
from rollbook.suites.robosuite.skills.grasps import Hold
from rollbook.suites.robosuite.skills.skill import Skill
from rollbook.suites.robosuite.skills.steering import (
    CLOSE,
    OPEN,
    REST,
    Move,
    angle_between,
    miss,
    steer,
    strain,
)
from rollbook.suites.robosuite.skills.world import WIDEST, World, hand_boxes

_HIGHEST_DROP, _SHORT_DROP = 0.15, 0.04  # the second: under a roof, or where it must fit
_COST_OF_OVERLAP = 8.0
# For each metre. A turn of the hand by one radian costs 0.6.
_COST_OF_DROP, _COST_OF_OFFSET, _COST_OF_GRAZING = 12.0, 10.0, 40.0
_MOST_TRIED = 60  # pairs of a grasp and a place
_MOST_BOXES = 6  # a thing of more is carried as the one box around them
_ARRIVED, _OPENING = 0.014, 0.06  # misses at which the fingers begin to open, and go on opening
_INTO_HOLLOW = 0.045  # metres below where the box around a thing would rest
_JOLT = 0.25  # radians. A hand that is turned or tilted by less is not meant to be
_QUARTER_TURNS = rotation_by(np.outer(np.arange(4) * np.pi / 2, UP))
_WAY_IN = np.array([0.03, 0.06, 0.1])[:, None]


class Spot(NamedTuple):
    """Where a thing is to be put."""

    frame: Array  # a pose. Its origin is the best place, at or below the surface
    leeway: tuple[float, float] = (0.0, 0.0)  # how far from that it may be, along x and y
    entry: Array = UP  # the way out of it
    must_align: bool = False  # the thing's sides must be parallel to the frame's
    fit: float = 0.003  # metres around the thing and the hand. Below 0, they may scrape
    is_hollow: bool = False  # as a plate is, so that a thing goes on down until it lands


class Pick(Skill):
    """Lift a thing."""

    def __init__(self, body: int, holds: tuple[Hold, ...], is_done: Callable[[], bool]) -> None:
        super().__init__(body, is_done)
        self._holds = holds

    def move(self, world: World) -> Move:
        """Take the best grasp, and go up."""
        if world.holds(self.body):
            return Move(shifted(world.hand, 0.05 * UP), CLOSE)
        return grasps.take(world, self.body, self._grasps(world).poses[0])

    def _grasps(self, world: World) -> grasps.Grasps:
        return grasps.rated(world, self.body, grasps.grasps_of(world, self.body, self._holds))


class Place(Pick):
    """Pick a thing up by a grasp that also suits its spot, and put it there."""

    def __init__(
        self,
        body: int,
        holds: tuple[Hold, ...],
        spot: Callable[[World], Spot],
        is_done: Callable[[], bool],
    ) -> None:
        super().__init__(body, holds, is_done)
        self._spot = spot

    def move(self, world: World) -> Move:
        """Take it, carry it or let it go."""
        is_held, spot = world.holds(self.body), self._spot(world)
        is_pinched = world.opening < WIDEST - 0.002 and world.is_between_fingers(self.body)
        if is_held or is_pinched:
            present = grasps.Grasps(world.hand[None], np.zeros(1))
            _, target, load = self._plan(world, spot, present)
            is_opening = world.aimed_opening > 0.002
            is_stopped = is_opening or (world.is_hand_still and self.is_done())
            if spot.is_hollow:
                target = shifted(target, -_INTO_HOLLOW * UP)
                is_stopped = is_opening or world.is_hand_still or self.is_done()
            if miss(world.hand, target) < (_OPENING if is_stopped else _ARRIVED):
                return Move(world.hand, OPEN)
            if is_held:
                others = world.boxes_apart_from(self.body)
                return Move(steer(world.hand, target, spot.entry, load, others), CLOSE)
        if world.is_falling(self.body):
            return Move(world.hand, OPEN)
        return grasps.take(world, self.body, self._plan(world, spot, self._grasps(world))[0])

    def _plan(self, world: World, spot: Spot, among: grasps.Grasps) -> tuple[Array, Array, Array]:
        """Choose a grasp and the hand's pose at the spot. Give those, and the boxes that move."""
        pose, shape = world.pose(self.body), world.shape_of(self.body)
        shape = shape if len(shape) <= _MOST_BOXES else geometry.hull(shape)[None]
        others = world.boxes_apart_from(self.body)
        is_present = len(among.poses) == 1
        most = _SHORT_DROP if spot.must_align or spot.entry[2] < 0.5 else _HIGHEST_DROP
        steady = _steadied(world.hand, pose, spot) if is_present else pose
        places, costs = _places(steady, shape, spot)
        # Each place rises until the thing alone is free there.
        heights = np.array([collision.rise(p, shape, others, spot.fit, most) for p in places])
        heights = heights.clip(max=most)
        places, way_in = shifted(places, np.outer(heights, UP)), _WAY_IN * spot.entry
        room = clearances(shifted(places, way_in[:, None]), shape, others, 0.01).min(axis=0)
        costs += _COST_OF_DROP * heights + _COST_OF_GRAZING * (0.01 - room)
        in_thing = inverse(pose) @ among.poses
        targets = places[None] @ in_thing[:, None]  # by grasp and place
        least = among.costs[:, None] + costs + strain(targets, world.shoulder)
        hand = hand_boxes(min(world.opening + 0.008, WIDEST) if is_present else 0.02)
        if spot.entry[2] < 0.5:  # few pairs leave the hand room, and no drop would help the others
            least += _COST_OF_OVERLAP * (clearances(targets, hand, others, spot.fit) < 0)
        # It rises further until the hand is free too, which is tried for the cheapest pairs.
        options: list[tuple[float, Array, Array, Array]] = []
        for pair in np.argsort(least, axis=None, kind="stable")[:_MOST_TRIED]:
            grasp, place = divmod(pair, len(places))
            if any(cost <= least[grasp, place] for cost, *_ in options):
                break
            load = np.concatenate([hand, geometry.moved(shape, inverse(in_thing[grasp]))])
            target, cost = targets[grasp, place], least[grasp, place]
            drop = collision.rise(target, load, others, spot.fit, most - heights[place])
            if math.isfinite(drop):
                target, cost = shifted(target, drop * UP), cost + _COST_OF_DROP * drop
            else:
                cost += _COST_OF_OVERLAP
            options.append((cost, among.poses[grasp], target, load))
        return min(options, key=lambda option: option[0])[1:]


def _steadied(hand: Array, pose: Array, spot: Spot) -> Array:
    """Give the pose that a held thing would have if the hand had not been jolted since."""
    ahead = hand[:3, 2]
    if spot.must_align:  # then it is the thing that must be level
        ahead = -pose[:3, 2]
    elif angle_between(REST, hand[:3, :3]) < _JOLT:
        return np.asarray(pose_of(REST @ hand[:3, :3].T, np.zeros(3)) @ pose)
    is_jolted = -ahead[2] > math.cos(_JOLT)
    return pose_of(rotation_by(np.cross(ahead, -UP) * is_jolted), np.zeros(3)) @ pose


def _places(pose: Array, shape: Array, spot: Spot) -> tuple[Array, Array]:
    """List poses of a thing at a spot, with its lowest point at the spot's height, and costs."""
    rotation, frame, whole = pose[:3, :3], spot.frame[:3, :3], geometry.hull(shape)
    if is_level := frame[2, 2] > 0.95:
        # Turning about the vertical keeps whatever tilt the thing has in the hand.
        level = rotation[:, int(np.abs(rotation[2]).argmin())]
        yaw = math.atan2(frame[1, 0], frame[0, 0]) - math.atan2(level[1], level[0])
        turned = rotation_by(yaw * UP) @ _QUARTER_TURNS @ rotation
        turned = turned if spot.must_align else np.concatenate([rotation[None], turned])
        costs = 0.7 * angle_between(rotation, turned)
        costs[1:] += 0 if spot.must_align else 0.3
    else:  # on a slope it lies with its longest side along the frame's z
        long = int(whole[HALF].argmax())
        upright = np.roll(np.eye(3), 2 - long, axis=0) * math.copysign(1, rotation[2, long])
        upright[0] *= np.linalg.det(upright)
        turned = frame @ _QUARTER_TURNS @ upright
        costs = 0.2 * angle_between(rotation, turned)
    lowest = (turned[:, 2] @ geometry.corners(shape).T).min(axis=1)
    # In a region, it is the thing's outline that is centred. Elsewhere it is its origin.
    middles = turned @ whole[CENTRE] * (1, 1, 0) * (is_level and any(spot.leeway))
    offsets = _offsets(spot.leeway)
    origins = spot.frame[:3, 3] + offsets @ frame.T - (middles + np.outer(lowest, UP))[:, None]
    costs = costs[:, None] + _COST_OF_OFFSET * np.linalg.norm(offsets, axis=1)
    return pose_of(turned[:, None], origins).reshape(-1, 4, 4), costs.ravel()


@functools.lru_cache(64)
def _offsets(leeway: tuple[float, float]) -> Array:
    shares = (0, -1, 1) if all(leeway) else (0, -0.5, 0.5, -1, 1)
    steps = (np.multiply(shares, reach) if reach else (0,) for reach in leeway)
    return np.array([(x, y, 0.0) for x, y in itertools.product(*steps)])
