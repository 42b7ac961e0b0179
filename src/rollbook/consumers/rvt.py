"""RVT and SAM2Act, whose buffers take exactly the keys that they declare."""

import functools
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rollbook.consumers.picking import is_metaworld, lacking, scan
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError
from rollbook.core.parts import parts_of
from rollbook.core.registry import register_consumer
from rollbook.replay.build import Chains, Demo
from rollbook.replay.config import ReplayConfig

_SIZE, _VOXELS, _TOKENS = 128, 100, (77, 512)
_TABLE = {"target": [0, 0.65, 0.05], "fovy": 55}
_CAMERAS: list[dict[str, Any]] = [
    {"name": "front", "position": [0, 1.45, 0.7], **_TABLE},
    {"name": "left_shoulder", "position": [-0.55, 0.15, 0.75], **_TABLE},
    {"name": "right_shoulder", "position": [0.55, 0.15, 0.75], **_TABLE},
    {
        "name": "wrist",
        "body": "hand",
        "position": [-0.03, 0, 0.1],
        "target": [0.12, 0, 0],
        "fovy": 80,
    },
]
# In RLBench's terms, Meta-World's hand points straight down. Its Euler angles in bins of 5°.
_QUATERNION, _ROTATION_BINS = (0, 1, 0, 0), (0, 36, 0)
_FINGER_METRES, _MOST_STEPS = 0.04, 25
# A cube round all that the hand can reach.
Bounds = tuple[float, float, float, float, float, float]
_BOUNDS: Bounds = (-0.6, 0.1, -0.1, 0.6, 1.3, 1.1)


def register() -> None:
    """Register the consumers `rvt` and `sam2act`."""
    render = {
        "cameras": _CAMERAS,
        "size": _SIZE,
        "modalities": "rgb,depth",
        "markers_in_depth": True,
    }
    register_consumer("rvt", "yarr", for_rvt, render=render, files=["language"])
    register_consumer("sam2act", "yarr", for_sam2act, render=render, files=["language"])


def for_rvt(
    language: str, bounds: Bounds = _BOUNDS, augment_every: Annotated[int, Field(ge=0)] = 10
) -> Chains:
    """Describe RVT's records. `language` names the encoder of instructions."""
    from rollbook.agents.bc.language import token_reader

    if not np.all(np.less(bounds[:3], bounds[3:])):
        raise UsageError(f"bounds: {bounds} is not the lowest corner and then the highest")
    reader = functools.cache(token_reader(language, _TOKENS))
    records = functools.partial(_records, reader, np.reshape(bounds, (2, 3)))
    config = ReplayConfig(augment_every=augment_every)
    return Chains(config, records, has_all_cameras=True, only_indexed=("initial_frame",))


def for_sam2act(
    language: str,
    bounds: Bounds = _BOUNDS,
    augment_every: Annotated[int, Field(ge=0)] = 10,
    sequence: Annotated[int, Field(ge=1, le=_MOST_STEPS)] = 10,
) -> Chains:
    """Describe SAM2Act's records. Its buffer hangs unless a chain has `sequence` of them."""
    return for_rvt(language, bounds, augment_every)._replace(least=sequence, only_indexed=())


def _records(reader: Any, bounds: Array, demo: Demo) -> Iterator[dict[str, Any]]:
    episode = demo.episode
    if not is_metaworld(episode):
        raise UsageError(
            "it is not of Meta-World, which the cameras and the hand's place are made for"
        )
    scans = {camera["name"]: _scan(episode, camera["name"]) for camera in _CAMERAS}
    opening = parts_of(episode)["gripper"][:, 0].clip(0, 1)
    for link in demo.links():
        *target, is_open = demo.actions_to[demo.keyframes[min(link.place, len(demo.keyframes) - 1)]]
        voxel = np.floor((target[:3] - bounds[0]) / (bounds[1] - bounds[0]) * _VOXELS)
        if not np.all((voxel >= 0) & (voxel < _VOXELS)):
            place = np.round(target[:3], 3).tolist()
            raise UsageError(f"the hand goes to {place}, outside the option `bounds`")
        fingers = [_FINGER_METRES * opening[link.row]] * 2
        time = 1 - 2 * link.depth / (_MOST_STEPS - 1)
        pose = np.array([*target[:3], *_QUATERNION], np.float32)
        record = demo.labels(link)
        for name, arrays in scans.items():
            record |= _camera_keys(name, arrays, link.row)
        yield record | {
            "low_dim_state": np.array([demo.actions_to[link.row, -1], *fingers, time], np.float32),
            "trans_action_indicies": voxel.astype(np.int32),
            "rot_grip_action_indicies": np.array([*_ROTATION_BINS, is_open], np.int32),
            "ignore_collisions": np.ones(1, np.int32),  # no planner steers round anything
            "gripper_pose": pose,
            "action": np.array([*pose, is_open], np.float32),
            "lang_goal_embs": reader(episode.instruction),
        }


def _scan(episode: Episode, name: str) -> tuple[Array, Array, Array, Array]:
    if name not in episode.frames:
        raise lacking(f"camera {name} with depth", "render.cameras", "rollbook render --settings")
    if episode.frames[name].shape[1:3] != (_SIZE, _SIZE):
        raise lacking(
            f"{name} at {_SIZE}x{_SIZE}", "render.size", f"rollbook render --size {_SIZE}"
        )
    return scan(episode, name)


def _camera_keys(name: str, arrays: tuple[Array, ...], row: int) -> dict[str, Array]:
    colours, depth, lens, pose = (array[row] for array in arrays)
    down, across = np.indices(depth.shape, np.float32)
    rays = [(across - lens[0, 2]) / lens[0, 0], (down - lens[1, 2]) / lens[1, 1], 1]
    cloud = [sum(map(np.multiply, axis[:3], rays)) * depth + axis[3] for axis in pose[:3]]
    return {
        f"{name}_rgb": np.ascontiguousarray(colours.transpose(2, 0, 1)),
        f"{name}_depth": depth[None],
        f"{name}_point_cloud": np.array(cloud, np.float32),
        f"{name}_camera_extrinsics": pose,
        f"{name}_camera_intrinsics": lens,
    }
