"""Take from an episode what a consumer needs, or say which parameter would give it."""

from collections.abc import Sequence

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError
from rollbook.core.feature import non_camera_observations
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
    """Give what the robot knows of itself: `state`, or else all vectors, less what is privileged.

    An episode without cameras whose vectors are all privileged gives those.
    """
    if layout := layout_of(episode):
        return episode.observations["state"][:, layout.robot]
    if not (vectors := non_camera_observations(episode)):
        raise UsageError("it observes no state, only pictures")
    names = ["state"] if "state" in vectors else list(vectors)
    known, privileged = _parted(episode, names)
    if not known.size and episode.frames:
        raise UsageError(f"it observes only what a real robot could not know: {', '.join(names)}")
    return known if known.size else privileged


def world(episode: Episode) -> Array:
    """Give the rest of the state: objects and goals. Where that is not known, give all."""
    if layout := layout_of(episode):
        return np.delete(episode.observations["state"], layout.robot, axis=1)
    own = robot(episode)
    _, privileged = _parted(episode, list(non_camera_observations(episode)))
    return privileged if privileged.size else own


def _parted(episode: Episode, names: Sequence[str]) -> tuple[Array, Array]:
    """Join observations, and give the dimensions that a real robot knows, then the others."""
    known, privileged = [], []
    for name in names:
        rows = np.asarray(episode.observations[name]).reshape(episode.rows, -1)
        feature = episode.features.get(name)
        hidden = list(feature.privileged or ()) if feature else []
        known.append(np.delete(rows, hidden, axis=1))
        privileged.append(rows[:, hidden])
    return np.concatenate(known, axis=1), np.concatenate(privileged, axis=1)
