"""Snapshots of where everything is. Renderers get these and never touch the simulator."""

from typing import Literal, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from rollbook.envs.metaworld.simulator import Simulator

_GOAL_SITES = frozenset(
    {
        *("goal", "goal_open", "goal_close", "goal_lock", "goal_unlock"),
        *("mug_goal", "coffee_goal", "goalPress", "goalPull", "pegTop", "hole"),
    }
)
_OUT_OF_SIGHT = (0.0, 0.0, -1e4)  # past every camera's far plane
_PARKED = 10.0  # Meta-World moves a marker that a task does not use to (10, 10, 10)


class Pose(NamedTuple):
    """The fields of `MjData` that decide a picture, in world coordinates."""

    geom_xpos: NDArray[np.float64]
    geom_xmat: NDArray[np.float64]
    site_xpos: NDArray[np.float64]
    site_xmat: NDArray[np.float64]
    cam_xpos: NDArray[np.float64]
    cam_xmat: NDArray[np.float64]
    light_xpos: NDArray[np.float64]
    light_xdir: NDArray[np.float64]

    @classmethod
    def of(cls, data: mujoco.MjData) -> "Pose":
        """Copy the pose out of `data`."""
        return cls(*(getattr(data, name).copy() for name in cls._fields))

    def write_to(self, data: mujoco.MjData) -> None:
        """Copy the pose into `data`, for MuJoCo to build a scene from."""
        for name, values in zip(self._fields, self, strict=True):
            getattr(data, name)[:] = values


class PoseReader:
    """Takes snapshots of a simulator, with its goal markers shown as asked."""

    def __init__(
        self, simulator: Simulator, goal_marker: Literal["correct", "hidden", "upstream"]
    ) -> None:
        self._simulator = simulator
        self._goal_marker = goal_marker
        model = simulator.model
        self._scratch = mujoco.MjData(model)
        self._markers = [i for i in range(model.nsite) if model.site(i).name in _GOAL_SITES]

    def read(self) -> Pose:
        """Take a snapshot of the present state."""
        model, data = self._simulator.model, self._simulator.data
        if self._goal_marker == "upstream":
            return Pose.of(data)
        # A reset moves sites after its last kinematics. Running them again on the simulator's
        # own data would move the goal of tasks that keep a view into it.
        for name in ("qpos", "mocap_pos", "mocap_quat"):
            getattr(self._scratch, name)[:] = getattr(data, name)
        mujoco.mj_kinematics(model, self._scratch)
        mujoco.mj_comPos(model, self._scratch)
        mujoco.mj_camlight(model, self._scratch)
        pose = Pose.of(self._scratch)
        if self._goal_marker == "hidden":
            pose.site_xpos[self._markers] = _OUT_OF_SIGHT
        else:
            for name, place in self._simulator.goal_sites().items():
                is_parked = (place == _PARKED).all()
                pose.site_xpos[model.site(name).id] = _OUT_OF_SIGHT if is_parked else place
        return pose
