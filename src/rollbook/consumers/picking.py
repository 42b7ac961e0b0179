"""Take from an episode what a consumer needs, or say which parameter would give it."""

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError
from rollbook.core.feature import undrawn
from rollbook.core.task_lookup import layout_of


def lacking(what: str, parameter: str, flag: str) -> UsageError:
    """Make the error for something that the data does not have."""
    return UsageError(f"it has no {what}; `{parameter}` gives that, or `{flag}`")


def camera(episode: Episode, *preferred: str) -> str:
    """Name the first of these cameras that the episode has, or else its main one."""
    if not episode.frames:
        raise lacking("camera", "render.cameras", "rollbook render --cameras")
    return next(name for name in (*preferred, *episode.frames) if name in episode.frames)


def scan(episode: Episode, name: str) -> tuple[Array, Array, Array, Array]:
    """Give a camera's colours, depth, intrinsics and extrinsics."""
    keys = [f"{name}_{each}" for each in ("depth", "intrinsics", "extrinsics")]
    if absent := [key for key in keys if key not in episode.observations]:
        raise lacking(
            f"{', '.join(absent)}, from which the point cloud is made",
            "render.modalities: [rgb, depth]",
            "rollbook render --modalities rgb,depth",
        )
    depth, intrinsics, extrinsics = (episode.observations[key] for key in keys)
    return episode.frames[name], depth, intrinsics, extrinsics


def robot(episode: Episode) -> Array:
    """Give what the robot knows of itself. Where no column is known to be that, give all."""
    if layout := layout_of(episode):
        return episode.observations["state"][:, layout.robot]
    parts = undrawn(episode)
    if not parts:
        raise UsageError("it observes no state, only pictures")
    chosen = [parts["state"]] if "state" in parts else parts.values()
    return np.concatenate([rows.reshape(episode.rows, -1) for rows in chosen], axis=1)


def world(episode: Episode) -> Array:
    """Give the rest of the state: objects and goals. Where that is not known, give all."""
    if layout := layout_of(episode):
        return np.delete(episode.observations["state"], layout.robot, axis=1)
    return robot(episode)
