"""3D Diffusion Policy, as its Meta-World environment observes."""

import functools
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rollbook.consumers.picking import camera, is_metaworld, lacking, robot, scan
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError
from rollbook.core.feature import Feature
from rollbook.core.parts import parts_of
from rollbook.core.registry import TASKS, register_consumer
from rollbook.rendering.config import MAX_POINTS, POINT_CLOUD, Points

_CAMERA, _PLACE = "corner2", (0.6, 0.295, 0.8)
_DEGREES = (-61.4, -7)  # about x, after about y: from the camera's frame to DP3's
_BOX = ((-0.5, -1.5, -0.795), (1, -0.4, 100))
_FAR = 1.5  # its far plane, in the model's extents
_FINGERS = ("rightEndEffector", "leftEndEffector")


def register() -> None:
    """Register the consumer `dp3`."""
    view = {"cameras": [{"name": _CAMERA, "position": _PLACE}], "size": 128}
    style = {"orientation": "flip_vertical", "goal_marker": "upstream", "markers_in_depth": True}
    register_consumer("dp3", "zarr", convert, render=view | style | {"modalities": "rgb,depth"})


def convert(episode: Episode, points: Annotated[int, Field(ge=1, le=MAX_POINTS)] = 1024) -> Episode:
    """Give DP3's fields. Outside Meta-World, the cloud is the dataset's own."""
    if not is_metaworld(episode):
        if POINT_CLOUD not in episode.observations:
            raise lacking(POINT_CLOUD, "render.modalities", "rollbook render --modalities points")
        observations = {"state": robot(episode), POINT_CLOUD: episode.observations[POINT_CLOUD]}
        return replace(episode, observations=observations, frames={})
    from rollbook.rendering.pose import site_places

    if not episode.frames:
        what = f"camera with depth, from which {POINT_CLOUD} is made"
        raise lacking(what, "render.modalities", "rollbook render --modalities rgb,depth")
    colours, depth, intrinsics, extrinsics = scan(episode, camera(episode, _CAMERA))
    if "qpos" not in episode.observations:
        raise UsageError("it has no qpos, which places the fingers; export the rendered store")
    model, state = _model(episode.task), episode.observations["state"]
    fingers = site_places(model, episode.observations["qpos"], _FINGERS)
    clouds = [
        _cloud(model, points, *row)
        for row in zip(colours, depth, intrinsics, extrinsics, strict=True)
    ]
    observations = {
        "state": np.c_[parts_of(episode)["hand"], fingers.reshape(-1, 6)].astype(np.float32),
        "full_state": state,
        "depth": np.minimum(depth, np.float32(_FAR * model.stat.extent)),
        POINT_CLOUD: np.stack(clouds),
    }
    features = {**episode.features, POINT_CLOUD: Feature("points", np.float32, (points, 6))}
    return replace(episode, observations=observations, frames={"img": colours}, features=features)


@functools.lru_cache(maxsize=1)
def _model(task: str) -> Any:
    return TASKS.get(task).make().model


def _cloud(model: Any, count: int, colours: Array, depth: Array, lens: Array, pose: Array) -> Array:
    from scipy.spatial.transform import Rotation

    from rollbook.rendering.cpu.points import Scan, point_cloud

    own = Rotation.from_quat(model.camera(_CAMERA).quat, scalar_first=True)
    turn = (Rotation.from_euler("XY", _DEGREES, degrees=True) * own.inv()).as_matrix()
    to_dp3 = np.c_[turn, -turn @ _PLACE]
    # DP3 puts the optical axis half a pixel right of and below the middle of MuJoCo's picture.
    lens = lens.copy()
    lens[:2, 2] += 0.5 * np.sign(np.diag(pose[:3, :2].T @ own.as_matrix()[:, :2]) * (1, -1))
    placed = np.r_[to_dp3 @ pose, [[0, 0, 0, 1]]].astype(np.float32)
    config = Points(count=count, crop=_BOX)
    return point_cloud([Scan(colours, depth, lens, placed)], config, 1e30)
