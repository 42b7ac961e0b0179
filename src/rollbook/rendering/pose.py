"""Snapshots of where everything is. Renderers get these and never touch the simulator."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from rollbook.rendering.model_state import ModelState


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
    xpos: NDArray[np.float64]
    xquat: NDArray[np.float64]
    flexvert_xpos: NDArray[np.float64]
    ten_length: NDArray[np.float64]
    ten_wrapadr: NDArray[np.int32]
    ten_wrapnum: NDArray[np.int32]
    wrap_obj: NDArray[np.int32]
    wrap_xpos: NDArray[np.float64]
    model: ModelState | None = None  # for a task that may change its model

    @classmethod
    def of(cls, data: mujoco.MjData, model: ModelState | None = None) -> "Pose":
        """Copy the pose out of `data`. `model` is the snapshot to draw it with."""
        return cls._make([*(getattr(data, name).copy() for name in cls._fields[:-1]), model])

    def write_to(self, data: mujoco.MjData) -> None:
        """Copy the pose into `data`, for MuJoCo to build a scene from."""
        for name in self._fields[:-1]:
            getattr(data, name)[:] = getattr(self, name)


def site_places(
    model: mujoco.MjModel, qpos: NDArray[np.floating], names: Sequence[str]
) -> NDArray[np.float64]:
    """Give where the sites are, (rows, sites, 3), for each row of joint positions."""
    data, places = mujoco.MjData(model), []
    for data.qpos[:] in qpos:
        mujoco.mj_kinematics(model, data)
        places.append([data.site(name).xpos.copy() for name in names])
    return np.array(places)


def place(
    model: mujoco.MjModel, data: mujoco.MjData, scratch: mujoco.MjData, precision: type = float
) -> None:
    """Work out in `scratch` where everything is: a step leaves `data` with the places before it.

    Doing so in `data` itself would change the course of a task that reads them.
    """
    for name in ("qpos", "mocap_pos", "mocap_quat"):
        getattr(scratch, name)[:] = getattr(data, name).astype(precision)
    mujoco.mj_kinematics(model, scratch)
    mujoco.mj_comPos(model, scratch)
    mujoco.mj_camlight(model, scratch)
    mujoco.mj_flex(model, scratch)
    mujoco.mj_tendon(model, scratch)
