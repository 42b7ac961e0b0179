"""The skills of moving a drawer, a door or a knob along its joint."""

from collections.abc import Callable

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.core.rotations import rotation_by
from rollbook.suites.robosuite.skills import grasps
from rollbook.suites.robosuite.skills.collision import CENTRE, HALF
from rollbook.suites.robosuite.skills.geometry import UP, clearances, length, pose_of, shifted
from rollbook.suites.robosuite.skills.skill import Skill
from rollbook.suites.robosuite.skills.steering import CLOSE, OPEN, REST, Move, miss, steer, strain
from rollbook.suites.robosuite.skills.world import World, hand_boxes

_ROLLS = np.radians([0, -15, 15])
_TILTS = np.radians([0, 25, 45])


class _AlongJoint(Skill):
    def __init__(self, world: World, joint: int, goal: float, is_done: Callable[[], bool]) -> None:
        """`goal` is the joint's position to reach."""
        super().__init__(int(world.model.jnt_bodyid[joint]), is_done)
        self._joint, self._goal = joint, goal
        self._is_hinge = world.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE

    def _left(self, world: World) -> float:
        """Give what is left of the joint's way, in metres or radians."""
        return float(self._goal - world.data.qpos[world.model.jnt_qposadr[self._joint]])

    def _motion(self, world: World, amount: float) -> Array:
        """Give the change of pose, in the world's frame, by which the joint moves `amount`."""
        axis, anchor = world.data.xaxis[self._joint], world.data.xanchor[self._joint]
        if not self._is_hinge:
            return pose_of(np.eye(3), amount * axis)
        rotation = rotation_by(amount * axis)
        return pose_of(rotation, anchor - rotation @ anchor)

    def _heading(self, world: World, point: Array) -> Array:
        """Give the direction in which a point of the body moves towards the goal."""
        motion = self._motion(world, np.copysign(1e-3, self._left(world)))
        shift = motion[:3, :3] @ point + motion[:3, 3] - point
        return np.asarray(shift / length(shift))

    def _outermost(self, world: World, sign: float) -> Array:
        """Give the box that leads the body's way to its goal, or with `sign` -1 trails it."""
        boxes = world.boxes_of(self.body)
        heading = sign * self._heading(world, boxes[:, CENTRE].mean(axis=0))
        return np.asarray(boxes[np.argmax(boxes[:, CENTRE] @ heading)])


class Open(_AlongJoint):
    """Pull a drawer or a door by its handle."""

    def is_under_way(self, world: World) -> bool:
        """Shut fingers that push against the handle do not hold it."""
        return world.opening > 0.004 and world.holds(self.body)

    def move(self, world: World) -> Move:
        """Take the handle, follow the joint, and let go at its goal."""
        ahead, near = (0.35, 0.05) if self._is_hinge else (0.04, 0.004)
        if abs(left := self._left(world)) < near and world.is_between_fingers(self.body):
            return Move(world.hand, OPEN)
        poses, costs = self._grasps(world)
        if self.is_under_way(world):
            held = poses[miss(world.hand, poses).argmin()]
            return Move(self._motion(world, np.copysign(ahead, left)) @ held, CLOSE)
        at_goal = self._motion(world, left) @ poses
        room = clearances(at_goal, hand_boxes(0.01), world.furniture_around(self.body), 0.01)
        costs = costs + strain(at_goal, world.shoulder) / 2 + grasps.crowding(room) / 10
        best = grasps.rated(world, self.body, grasps.Grasps(poses, costs)).poses[0]
        return grasps.take(world, self.body, best)

    def _grasps(self, world: World) -> grasps.Grasps:
        """A handle is a bar, which the hand may also take from a little above or aside."""
        bar = self._outermost(world, 1)
        rolled = np.repeat(bar[None], len(_ROLLS), axis=0)
        rolled[:, :3] = bar[:3] @ rotation_by(np.outer(_ROLLS, bar[bar[HALF].argmax()]))
        return grasps.joined([grasps.pinches(box) for box in rolled])


class Turn(Open):
    """Turn a knob by its ridge."""

    def _grasps(self, world: World) -> grasps.Grasps:
        return grasps.pinches(grasps.highest(world.boxes_of(self.body)))


class Close(_AlongJoint):
    """Push a drawer or a door shut with the fingertips."""

    def is_under_way(self, world: World) -> bool:
        """It takes hold of nothing."""
        return False

    def move(self, world: World) -> Move:
        """Get behind it, and push."""
        point = self._point_to_push(world)
        heading = self._heading(world, point)
        touching = self._best_pose(world, point - 0.012 * heading, heading)
        behind = float((touching[:3, 3] - world.hand[:3, 3]) @ heading)
        if -0.02 < behind < 0.06 and miss(world.hand, shifted(touching, -behind * heading)) < 0.025:
            return Move(shifted(touching, 0.03 * heading), CLOSE)
        ready, boxes = shifted(touching, -0.025 * heading), hand_boxes(world.opening)
        return Move(steer(world.hand, ready, UP, boxes, world.boxes), CLOSE)

    def _point_to_push(self, world: World) -> Array:
        """Give the front of a drawer's handle, or a point near the top of a door's outer face."""
        if self._is_hinge:
            boxes = world.boxes_of(self.body)
            box = boxes[boxes[:, HALF].prod(axis=1).argmax()]
            outward = (box[CENTRE] - world.data.xanchor[self._joint]) * (1, 1, 0)
            point = box[CENTRE] + 0.2 * outward + UP * (np.abs(box[:3, 2]) @ box[HALF] - 0.018)
        else:
            point = (box := self._outermost(world, -1))[CENTRE]
        heading = self._heading(world, point)
        return np.asarray(point - heading * box[HALF, np.abs(box[:3] @ heading).argmax()])

    def _best_pose(self, world: World, tips: Array, heading: Array) -> Array:
        """Lean the hand back as far as it must, for the palm to clear the furniture at the end."""
        if self._is_hinge:
            return pose_of(REST, tips)
        across = np.cross(heading, UP)
        ahead = np.outer(np.sin(_TILTS), heading) - np.outer(np.cos(_TILTS), UP)
        rotations = [
            np.column_stack([s * across, np.cross(a, s * across), a])
            for s in (1, -1)
            for a in ahead
        ]
        poses = pose_of(np.array(rotations), tips)
        at_goal = self._motion(world, self._left(world)) @ poses
        room = clearances(at_goal, hand_boxes(0), world.furniture_around(self.body), 0.02)
        costs = strain(at_goal, world.shoulder) + grasps.crowding(room - 0.005)
        return np.asarray(poses[np.argmin(costs + 2 * miss(world.hand, poses))])


class OpenFully(Close):
    """Reach into a drawer that is nearly open, and push its front out with the fingertips."""

    def _point_to_push(self, world: World) -> Array:
        boxes = world.boxes_of(self.body)
        heading = self._heading(world, boxes[0, CENTRE])
        walls = boxes[np.median(boxes[:, HALF], axis=1) > 0.02]
        front = walls[np.argmax(walls[:, CENTRE] @ heading)]
        return np.asarray(front[CENTRE] - 0.01 * heading + 0.018 * UP)
