"""Find the named parts of an episode's observations, such as the hand or the goal."""

from dataclasses import replace

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.feature import Feature, Features, features_of, non_camera_observations
from rollbook.core.registry import TASKS


def observation_features(episode: Episode) -> dict[str, Feature]:
    """Describe the observations that come from no camera.

    Older stores and other programs' files name no parts. Those then come from the episode's task,
    for each observation that still has the task's shape.
    """
    own, task = features_of(episode), TASKS.find(episode.task)
    features = {name: own[name] for name in non_camera_observations(episode)}
    for name, feature in features.items():
        stated = task.features.get(name) if task else None
        if stated and stated.parts and not feature.parts and stated.shape == feature.shape:
            features[name] = replace(feature, parts=stated.parts, privileged=stated.privileged)
    return features


def robot_observations(features: Features) -> list[str]:
    """Name the observations that are wholly named parts of the robot, such as its hand."""
    return [name for name, feature in features.items() if feature.parts and not feature.privileged]


def parts_of(episode: Episode) -> dict[str, Array]:
    """Give each named part's values, (rows, width), from the first observation that has it."""
    parts: dict[str, Array] = {}
    for name, feature in observation_features(episode).items():
        for part, dimensions in feature.part_dimensions.items():
            parts.setdefault(part, np.asarray(episode.observations[name]).take(dimensions, axis=1))
    return parts


def positions_of(episode: Episode) -> dict[str, Array]:
    """Give the positions, (rows, 3) in metres, of those of the object, goal and hand it names."""
    parts = parts_of(episode)
    return {
        name: parts[name][:, :3]
        for name in ("object", "goal", "hand")
        if name in parts and parts[name].shape[1] >= 3
    }


def is_scene_in_state(task: str) -> bool:
    """Tell whether a task's observation `state` alone says where its hand, object and goal are."""
    found = TASKS.find(task)
    state = found.features.get("state") if found else None
    return state is not None and state.part_dimensions.keys() >= {"hand", "object", "goal"}
