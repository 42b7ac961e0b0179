"""What a skill sees of a simulation: the hand, and all that it could hit, as boxes."""

from typing import Any

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.suites.robosuite.arms import Arm
from rollbook.suites.robosuite.skills import geometry
from rollbook.suites.robosuite.skills.collision import CENTRE, HALF
from rollbook.suites.robosuite.skills.geometry import box_between, clearances, pose_of

# A Panda's hand, in the frame of the point between its fingertips. The fingers close along x, and
# point along z.
WIDEST = 0.04  # metres that each finger opens
_WRIST_AND_PALM = np.array(
    [
        box_between((-0.056, -0.056, -0.285), (0.056, 0.056, -0.123)),
        box_between((-0.104, -0.032, -0.123), (0.104, 0.032, -0.075)),
        box_between((-0.1, -0.02, -0.075), (0.1, 0.02, -0.031)),
    ]
)
_FINGER = np.array(
    [
        box_between((0.002, -0.01, -0.031), (0.024, 0.01, -0.01)),
        box_between((-0.001, -0.009, -0.01), (0.016, 0.009, 0.009)),
    ]
)
_FLOOR = box_between((-5, -5, -1), (5, 5, 0))  # stands for a plane
_TOUCHING = 0.002
_STILL = 0.03  # metres a second
_SHUT = 0.003  # an opening that fingers with nothing between them may be left with


class World:
    """One episode's scene. `look` brings it up to date with the simulation."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, arm: Arm) -> None:
        self.model, self._live, self.data = model, data, mujoco.MjData(model)
        self._site = model.site(arm.gripper.important_sites["grip_site"]).id
        self._fingers = [model.joint(name) for name in arm.gripper.joints]
        self._motor = model.actuator(arm.gripper.actuators[0]).id
        robot = model.body_rootid[model.site_bodyid[self._site]]
        is_solid = (model.geom_contype | model.geom_conaffinity) > 0
        self._geoms = np.flatnonzero(is_solid & (model.body_rootid[model.geom_bodyid] != robot))
        self._bodies = model.geom_bodyid[self._geoms]
        self._bounds = model.geom_aabb[self._geoms].reshape(-1, 2, 3)
        self._bounds[model.geom_type[self._geoms] == mujoco.mjtGeom.mjGEOM_PLANE] = _FLOOR[CENTRE:]
        self._members: dict[int, Array] = {}
        self.look()
        self.shoulder = self.data.xanchor[model.joint(arm.robot.robot_model.joints[1]).id].copy()

    def look(self) -> None:
        """Read where everything is now."""
        data, live = self.data, self._live
        data.qpos, data.qvel = live.qpos, live.qvel
        mujoco.mj_kinematics(self.model, data)
        self.hand = self.site_pose(self._site)
        self.boxes = np.empty((len(self._geoms), 5, 3))
        self.boxes[:, :3] = axes = data.geom_xmat[self._geoms].reshape(-1, 3, 3).swapaxes(1, 2)
        self.boxes[:, CENTRE] = data.geom_xpos[self._geoms] + (self._bounds[:, :1] @ axes)[:, 0]
        self.boxes[:, HALF] = self._bounds[:, 1]
        # Of each finger, from the middle: where it is, and where its motor is taking it.
        self.opening = sum(abs(data.qpos[joint.qposadr[0]]) for joint in self._fingers) / 2
        self.aimed_opening = float(live.ctrl[self._motor]) if live.time else self.opening
        left, right = (data.qvel[joint.dofadr[0]] for joint in self._fingers)
        self._finger_speed = abs(left - right) / 2
        mujoco.mj_comPos(self.model, data)
        mujoco.mj_jacSite(
            self.model, data, jacobian := np.empty((3, self.model.nv)), None, self._site
        )
        self.is_hand_still = geometry.length(jacobian @ data.qvel) < _STILL / 3

    def pose(self, body: int) -> Array:
        """Give a body's pose."""
        return pose_of(self.data.xmat[body].reshape(3, 3), self.data.xpos[body])

    def site_pose(self, site: int) -> Array:
        """Give a site's pose."""
        return pose_of(self.data.site_xmat[site].reshape(3, 3), self.data.site_xpos[site])

    def boxes_of(self, body: int) -> Array:
        """Give the boxes of a body, and of those that hang from it."""
        return np.asarray(self.boxes[self._is_of(body)])

    def boxes_apart_from(self, body: int) -> Array:
        """Give all boxes but those of `boxes_of`."""
        return np.asarray(self.boxes[~self._is_of(body)])

    def furniture_around(self, body: int) -> Array:
        """Give the boxes of what a drawer or a door is a part of, without its own."""
        whole = self._is_of(self.model.body_rootid[body])
        return np.asarray(self.boxes[whole & ~self._is_of(body)])

    def shape_of(self, body: int) -> Array:
        """Give `boxes_of` in the body's own frame."""
        return geometry.moved(self.boxes_of(body), geometry.inverse(self.pose(body)))

    def is_falling(self, body: int) -> bool:
        """Tell whether a free body is on its way down."""
        return bool(self.data.qvel[self.model.body_dofadr[body] + 2] < -0.15)

    def is_between_fingers(self, body: int) -> bool:
        """Tell whether closing the hand would pinch a body."""
        gap = box_between(
            (-self.opening - 0.002, -0.008, -0.02), (self.opening + 0.002, 0.008, 0.004)
        )
        return bool(clearances(self.hand, gap[None], self.boxes_of(body), _TOUCHING) < _TOUCHING)

    def holds(self, body: int) -> bool:
        """Tell whether the fingers press on a body from both sides."""
        if self.aimed_opening > 0.001 or self._finger_speed > _STILL:
            return False
        own, fingers = self.boxes_of(body), np.split(hand_boxes(self.opening)[-4:], 2)
        is_touched = (clearances(self.hand, each, own, _TOUCHING) < _TOUCHING for each in fingers)
        return self.is_between_fingers(body) and (self.opening > _SHUT or all(is_touched))

    def _is_of(self, body: int) -> Any:
        if body not in self._members:
            family = {body}
            for child in range(body + 1, self.model.nbody):
                if self.model.body_parentid[child] in family:
                    family.add(child)
            self._members[body] = np.isin(self._bodies, list(family))
        return self._members[body]


def hand_boxes(opening: float) -> Array:
    """Give the hand's boxes in its own frame, with each finger `opening` from the middle."""
    boxes = np.concatenate([_WRIST_AND_PALM, _FINGER, _FINGER])
    boxes[-4:, CENTRE, 0] += opening
    boxes[-2:, CENTRE, 0] *= -1
    return boxes
