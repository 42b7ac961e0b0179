"""robomimic, with a config that names the observations."""

import re
from dataclasses import replace
from pathlib import Path

from rollbook.consumers.picking import robot, world
from rollbook.core.documents import write_json
from rollbook.core.episode import Episode
from rollbook.core.feature import Features, cameras_in, observed
from rollbook.core.parts import robot_observations
from rollbook.core.registry import TASKS, register_consumer

_OF_A_ROBOT = r"robot\d+_(?!eye_in_hand|robotview)\w+"


def register() -> None:
    """Register the consumer `robomimic`."""
    render = {"cameras": ["corner4", "gripperPOV"], "size": 84}
    register_consumer("robomimic", "hdf5", convert, render=render, finish=finish, keeps_final=True)


def convert(episode: Episode) -> Episode:
    """Give `robot_state`, and each `<camera>_image` or else the world's state as `object`.

    An episode of an environment that robomimic can start gets the observations that it has there.
    """
    frames = {f"{name.removesuffix('_image')}_image": rows for name, rows in episode.frames.items()}
    if (task := TASKS.find(episode.task)) and task.robomimic_env:
        own = {k: rows for k, rows in episode.observations.items() if re.fullmatch(_OF_A_ROBOT, k)}
        if "object-state" in episode.observations:
            own["object"] = episode.observations["object-state"]
        extras = {name: rows[: len(episode)] for name, rows in episode.extras.items()}
        return replace(episode, observations=own, frames=frames, extras=extras)
    more = {} if frames else {"object": world(episode)}
    return replace(episode, observations={"robot_state": robot(episode), **more}, frames=frames)


def finish(out: Path, name: str, features: Features) -> None:
    """Write the config of behaviour cloning, with rollouts if robomimic can start the simulator."""
    numbers, cameras = list(observed(features)), list(cameras_in(features))
    if can_play := "robot_state" not in numbers:
        seen = [] if cameras else [key for key in numbers if key == "object"]
        numbers = [*robot_observations(observed(features)), *seen]
    experiment = {"name": name, "rollout": {"enabled": can_play}, "render_video": False}
    config = {"algo_name": "bc", "experiment": experiment}
    keys = {"low_dim": numbers, "rgb": cameras}
    write_json(out / "config.json", config | {"observation": {"modalities": {"obs": keys}}})
