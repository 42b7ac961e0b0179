"""Take from an episode what a consumer needs, or say which parameter would give it."""

from collections.abc import Sequence

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError
from rollbook.core.parts import observation_features, robot_observations
from rollbook.core.registry import SUITES


def lacking(what: str, parameter: str, flag: str) -> UsageError:
    """Make the error for something that the data does not have."""
    return UsageError(f"it has no {what}; `{parameter}` gives that, or `{flag}`")


def is_metaworld(episode: Episode) -> bool:
    """Tell whether it has Meta-World's `state`, for programs with their own such environment."""
    state = observation_features(episode).get("state")
    return episode.task in SUITES.get("MT50") and state is not None and bool(state.part_dimensions)


def camera(episode: Episode, *preferred: str) -> str:
    """Name the first of these cameras that the episode has, or else its main one."""
    if not episode.frames:
        raise lacking("camera", "render.cameras", "rollbook render --cameras")
    return next(name for name in (*preferred, *episode.frames) if name in episode.frames)


def scan(episode: Episode, name: str) -> tuple[Array, Array, Array, Array]:
    """Give a camera's colours, depth, intrinsics and extrinsics."""
    keys = [f"{name}_{suffix}" for suffix in ("depth", "intrinsics", "extrinsics")]
    if absent := [key for key in keys if key not in episode.observations]:
        raise lacking(
            f"{', '.join(absent)}, from which the point cloud is made",
            "render.modalities: [rgb, depth]",
            "rollbook render --modalities rgb,depth",
        )
    depth, intrinsics, extrinsics = (episode.observations[key] for key in keys)
    return episode.frames[name], depth, intrinsics, extrinsics


def robot(episode: Episode) -> Array:
    """Give what the robot knows of itself, less what is privileged.

    That is `state`, or else the vectors that are named as its hands and grippers, or else all.
    An episode without cameras whose vectors are all privileged gives those.
    """
    if not (vectors := observation_features(episode)):
        raise UsageError("it observes no state, only pictures")
    names = ["state"] if "state" in vectors else robot_observations(vectors) or list(vectors)
    known, privileged = _split_by_privilege(episode, names)
    if not known.size and episode.frames:
        raise UsageError(f"it observes only what a real robot could not know: {', '.join(names)}")
    return known if known.size else privileged


def world(episode: Episode) -> Array:
    """Give what `robot` leaves out, such as objects and goals. If that is nothing, give all."""
    own, vectors = robot(episode), observation_features(episode)
    names = ["state"] if "state" in vectors and vectors["state"].parts else list(vectors)
    _, privileged = _split_by_privilege(episode, names)
    return privileged if privileged.size else own


def _split_by_privilege(episode: Episode, names: Sequence[str]) -> tuple[Array, Array]:
    """Join observations, and give the dimensions that a real robot knows, then the others."""
    known, privileged, features = [], [], observation_features(episode)
    for name in names:
        rows = np.asarray(episode.observations[name]).reshape(episode.rows, -1)
        known.append(rows.take(features[name].robot_dimensions, axis=1))
        privileged.append(np.delete(rows, features[name].robot_dimensions, axis=1))
    return np.concatenate(known, axis=1), np.concatenate(privileged, axis=1)
