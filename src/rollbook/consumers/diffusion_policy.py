"""Diffusion Policy's `ReplayBuffer`, under the keys that its Push-T datasets read."""

from dataclasses import replace

from rollbook.consumers.picking import camera, robot, world
from rollbook.core.episode import Episode
from rollbook.core.registry import register_consumer


def register() -> None:
    """Register the consumer `diffusion_policy`."""
    register_consumer(
        "diffusion_policy", "zarr", convert, render={"cameras": ["corner4"], "size": 96}
    )


def convert(episode: Episode) -> Episode:
    """Give `state`, and `img` or else the world's state as `keypoint`."""
    if not episode.frames:
        return replace(episode, observations={"state": robot(episode), "keypoint": world(episode)})
    frames = {"img": episode.frames[camera(episode)]}
    return replace(episode, observations={"state": robot(episode)}, frames=frames)
