"""The transforms that choose rows: `trim_idle` and `resample`."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from rollbook.core.episode import Array, Episode, Flags
from rollbook.core.errors import UsageError
from rollbook.data.checks.values import IDLE_MOVEMENT, idle_steps, moving_parts
from rollbook.data.formats.notes import as_rate

# The extras that say how an episode ends, whose last value stays the last.
_ENDINGS = ("is_terminal", "terminations", "truncations", "dones", "next.done", "next.success")
_Rate = Annotated[float, Field(ge=0.001, le=10_000)]
_MOST_REPEATS = 100


def trim_idle(episode: Episode, movement: float = IDLE_MOVEMENT) -> Episode | None:
    """Cut the steps at either end in which no observation changes by `movement` or more."""
    if not (parts := moving_parts(episode)):
        return episode
    moving = np.flatnonzero(~idle_steps(parts, movement))
    return take(episode, np.arange(moving[0], moving[-1] + 2)) if moving.size else None


def resample(
    episode: Episode,
    fps: _Rate,
    source_fps: _Rate | None = None,
    actions: Literal["nearest", "sum"] = "nearest",
) -> Episode:
    """Take the row nearest to each new time. Rewards add up, and `actions` may."""
    if not (old := source_fps or episode.fps):
        raise UsageError("resample: the data states no rate; give it as `source_fps`")
    if fps > _MOST_REPEATS * old:
        raise UsageError(f"resample: {fps:g} fps is over {_MOST_REPEATS} times the data's {old:g}")
    count = max(math.ceil(len(episode) * fps / old - 1e-9), 1)
    steps = np.minimum(np.floor(np.arange(count) * old / fps + 0.5), len(episode) - 1).astype(int)
    taken = take(episode, np.r_[steps, len(episode)] if episode.has_final else steps)
    summed: dict[str, Any] = {
        name: _totals(rows, steps, shares=name != "reward")
        for name, rows in episode.per_action.items()
        if name == "reward" or actions == "sum"
    }
    extras = dict(taken.extras)
    if getattr(episode.features.get("timestamp"), "unit", None) == "s":
        times = extras["timestamp"]
        extras["timestamp"] = (times[0] + np.arange(len(times)) / fps).astype(times.dtype)
    features = dict(episode.features)
    for name in summed.keys() & features.keys():
        features[name] = replace(features[name], low=None, high=None)
    return replace(taken, fps=as_rate(fps), extras=extras, features=features, **summed)


def take(episode: Episode, rows: Array) -> Episode:
    """Keep these rows. If the episode has a final observation, the last of them becomes that."""
    steps = rows[:-1] if episode.has_final else rows
    extras = {
        k: each[rows if len(each) == episode.rows else steps] for k, each in episode.extras.items()
    }
    for name in extras.keys() & _ENDINGS:
        extras[name][-1] = episode.extras[name][-1]
    own: dict[str, Any] = {key: values[steps] for key, values in episode.per_action.items()}
    place = np.arange(len(rows))
    terminal = (place == place[-1]) & episode.terminal[-1]
    return replace(
        episode,
        observations={key: values[rows] for key, values in episode.observations.items()},
        frames={key: values[rows] for key, values in episode.frames.items()},
        extras=extras,
        flags=episode.flags and Flags(place == 0, place == place[-1], terminal),
        instructions=None
        if episode.instructions is None
        else episode.step_instructions[rows].tolist(),
        **own,
    )


def without_final(episode: Episode) -> Episode:
    """Drop the final observation, if there is one."""
    if not episode.has_final:
        return episode
    is_terminal, count = episode.terminal[1:], len(episode)
    return replace(
        episode,
        has_final=False,
        observations={key: rows[:count] for key, rows in episode.observations.items()},
        frames={key: rows[:count] for key, rows in episode.frames.items()},
        extras={
            key: rows[-count:] if key in _ENDINGS else rows[:count]
            for key, rows in episode.extras.items()
        },
        flags=episode.flags
        and Flags(episode.flags.is_first[:count], episode.flags.is_last[1:], is_terminal),
        instructions=episode.instructions and episode.instructions[:count],
    )


def _totals(rows: Array, steps: Array, *, shares: bool) -> Array:
    """Add up the rows from each step to the next. Repeats share a sum, or the last gets it."""
    firsts, places, repeats = np.unique(steps, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(rows, firsts, axis=0)[places]
    weights = 1 / repeats[places] if shares else np.r_[np.diff(steps) > 0, True]
    totals = sums * weights.reshape(-1, *[1] * (rows.ndim - 1))
    return np.asarray(totals.astype(rows.dtype) if rows.dtype.kind == "f" else totals)
