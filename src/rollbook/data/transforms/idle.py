"""The transform `trim_idle`."""

import dataclasses

import numpy as np

from rollbook.core.episode import Episode, Flags
from rollbook.core.registry import register_transform
from rollbook.data.checks.values import IDLE_MOVEMENT, idle_steps


def register() -> None:
    """Add the built-in transforms."""
    register_transform("trim_idle", trim_idle)


def trim_idle(episode: Episode, movement: float = IDLE_MOVEMENT) -> Episode | None:
    """Cut the steps at either end in which no observation changes by `movement` or more."""
    if not episode.observations:
        return episode
    moving = np.flatnonzero(~idle_steps(list(episode.observations.values()), movement))
    if not moving.size:
        return None
    first, last = int(moving[0]), int(moving[-1]) + 1
    rows, steps = slice(first, last + 1), slice(first, last + (not episode.has_final))
    flags = episode.flags and Flags(*(np.r_[f[: last - first], f[-1]] for f in episode.flags))
    return dataclasses.replace(
        episode,
        observations={key: values[rows] for key, values in episode.observations.items()},
        frames={key: values[rows] for key, values in episode.frames.items()},
        flags=flags,
        **{key: values[steps] for key, values in episode.per_action.items()},  # type: ignore[arg-type]
    )
