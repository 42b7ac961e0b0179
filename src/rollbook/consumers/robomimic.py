"""robomimic, with a config that names the observations."""

from dataclasses import replace
from pathlib import Path

from rollbook.consumers.picking import robot, world
from rollbook.core.documents import write_json
from rollbook.core.episode import Episode
from rollbook.core.feature import Features, cameras_in, observed
from rollbook.core.registry import register_consumer


def register() -> None:
    """Register the consumer `robomimic`."""
    render = {"cameras": ["corner4", "gripperPOV"], "size": 84}
    register_consumer("robomimic", "hdf5", convert, render=render, finish=finish, keeps_final=True)


def convert(episode: Episode) -> Episode:
    """Give `robot_state`, and each `<camera>_image` or else the world's state as `object`."""
    frames = {f"{name.removesuffix('_image')}_image": rows for name, rows in episode.frames.items()}
    more = {} if frames else {"object": world(episode)}
    return replace(episode, observations={"robot_state": robot(episode), **more}, frames=frames)


def finish(out: Path, name: str, features: Features) -> None:
    """Write the config of behaviour cloning. robomimic cannot start our simulators."""
    keys = {"low_dim": list(observed(features)), "rgb": list(cameras_in(features))}
    experiment = {"name": name, "rollout": {"enabled": False}, "render_video": False}
    config = {"algo_name": "bc", "experiment": experiment}
    write_json(out / "config.json", config | {"observation": {"modalities": {"obs": keys}}})
