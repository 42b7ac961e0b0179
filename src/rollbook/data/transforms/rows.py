"""The transforms that choose rows: `trim_idle` and `resample`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from rollbook.core.episode import INITIAL_STATE, Array, Episode, Flags
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.feature import Feature, features_of
from rollbook.core.settings import as_list
from rollbook.data.formats.notes import as_rate
from rollbook.data.motion import IDLE_MOVEMENT, idle_steps, moving_parts
from rollbook.data.tidying import ENDINGS
from rollbook.data.transforms.changes import Resampled, with_change

_Rate = Annotated[float, Field(ge=0.001, le=10_000)]
DimensionNames = Annotated[tuple[int | str, ...], BeforeValidator(as_list)]
MOST_REPEATS = 100


def trim_idle(episode: Episode, movement: float = IDLE_MOVEMENT) -> Episode | None:
    """Cut the steps at either end in which no observation changes by `movement` or more.

    An idle step stays if a sparse reward or a bonus comes with it.
    """
    if not (parts := moving_parts(episode)):
        return episode
    moving = np.flatnonzero(~idle_steps(parts, movement))
    if not moving.size:
        return None
    # Without a final observation, it takes one more step to show where the last motion led.
    steps = np.arange(moving[0], moving[-1] + 1 + (not episode.has_final))
    if episode.reward is not None:
        steps = np.union1d(steps, _rewarded_steps(episode.reward, steps[-1]))
    return take(episode, np.r_[steps, steps[-1] + 1] if episode.has_final else steps)


def _rewarded_steps(reward: Array, last_moving: int) -> Array:
    """List the steps at which a reward sets in, and the last if one that came late lasts to it."""
    rows = reward.reshape(len(reward), -1).astype(float)
    gain = np.abs(rows - rows[0]).sum(axis=1)  # over the usual reward, which may be -1
    is_from_zero = rows[1:].any(axis=1) & ~rows[:-1].any(axis=1)
    onsets = 1 + np.flatnonzero(is_from_zero | (np.diff(gain) > gain.max() / 2))
    is_late = onsets.size and onsets[-1] > last_moving
    return np.r_[onsets, len(rows) - 1] if is_late and gain[-1] else onsets


def resample(
    episode: Episode,
    fps: _Rate,
    source_fps: _Rate | None = None,
    actions: Literal["auto", "nearest", "sum"] = "auto",
    absolute: DimensionNames = (),
) -> Episode:
    """Change an episode's rate, taking the row nearest to each new time. Rewards add up.

    Args:
        episode: The episode to resample.
        fps: The new rate, in steps a second.
        source_fps: The old rate, if the data does not state it.
        actions: With `auto`, changes add up, velocities and torques are averaged, and any other
            dimension takes its nearest value. `sum` and `nearest` do that to all dimensions.
        absolute: Dimensions that take their nearest value in any case, by index or by name.

    """
    if not (old := source_fps or episode.fps):
        raise UsageError("resample: the data states no rate; give it as `source_fps`")
    if fps > MOST_REPEATS * old:
        raise UsageError(f"resample: {fps:g} fps is over {MOST_REPEATS} times the data's {old:g}")
    count = max(math.ceil(len(episode) * fps / old - 1e-9), 1)
    steps = np.minimum(source_step(np.arange(count), old, fps), len(episode) - 1)
    taken = take(episode, np.r_[steps, len(episode)] if episode.has_final else steps)
    summed, averaged = _combined_dimensions(episode, actions, absolute)
    combined: dict[str, Any] = {}
    for name, rows in episode.per_action.items():
        if name == "reward":
            combined[name] = _totals(rows, steps, shares=False)
        elif summed or averaged:
            combined[name] = _combine(rows, steps, summed, averaged)
    extras = dict(taken.extras)
    if getattr(episode.features.get("timestamp"), "unit", None) == "s":
        times = extras["timestamp"]
        extras["timestamp"] = (times[0] + np.arange(len(times)) / fps).astype(times.dtype)
    features = dict(episode.features)
    for name in combined.keys() & features.keys():
        features[name] = replace(features[name], low=None, high=None)
    result = replace(taken, fps=as_rate(fps), extras=extras, features=features, **combined)
    return with_change(result, Resampled(source_fps=old, fps=fps, summed=tuple(summed)))


def source_step(step: Any, source_fps: float, fps: float) -> Any:
    """Give the step at the old rate that is nearest to a step, or an array of them, at the new."""
    return np.floor(step * source_fps / fps + 0.5).astype(int)


def dimensions_of(action: Feature, given: Sequence[int | str], transform: str) -> set[int]:
    """Give the indices of the dimensions of an action that a `transform`'s option names."""
    names: list[int | str] = [*(action.names or range(math.prod(action.shape)))]
    for name in given:
        if name not in names and name not in range(-len(names), len(names)):
            raise UsageError(f"{transform}: {unknown_name('dimension', name, map(str, names))}")
    return {name % len(names) if isinstance(name, int) else names.index(name) for name in given}


def _combined_dimensions(
    episode: Episode, actions: str, absolute: Sequence[int | str]
) -> tuple[list[int], list[int]]:
    """Give the dimensions of the flat action that are summed, and those that are averaged."""
    if actions == "nearest" or (action := features_of(episode).get("action")) is None:
        return [], []
    fixed = dimensions_of(action, absolute, "resample")
    meanings = ("change",) * math.prod(action.shape) if actions == "sum" else action.meaning or ()
    free = {place: meaning for place, meaning in enumerate(meanings) if place not in fixed}
    return (
        [place for place, meaning in free.items() if meaning == "change"],
        [place for place, meaning in free.items() if meaning in ("velocity", "torque")],
    )


def _combine(actions: Array, steps: Array, summed: list[int], averaged: list[int]) -> Array:
    """Give the action of each new step, which lasts from one of the old `steps` to the next."""
    flat = actions.reshape(len(actions), -1)
    totals = _totals(flat, steps, shares=True)
    result = flat[steps].astype(totals.dtype)
    result[:, summed] = totals[:, summed]
    durations = _totals(np.ones((len(flat), 1)), steps, shares=True)
    result[:, averaged] = totals[:, averaged] / durations
    return result.reshape(len(steps), *actions.shape[1:])


def take(episode: Episode, rows: Array) -> Episode:
    """Keep only `rows` of an episode. If it has a final observation, the last row is that."""
    steps = rows[:-1] if episode.has_final else rows
    extras = {
        k: values[rows if len(values) == episode.rows else steps]
        for k, values in episode.extras.items()
    }
    for name in extras.keys() & ENDINGS:
        extras[name][-1] = episode.extras[name][-1]
    own: dict[str, Any] = {key: values[steps] for key, values in episode.per_action.items()}
    place = np.arange(len(rows))
    terminal = (place == place[-1]) & episode.terminal[-1]
    # With other rows, the initial state and the actions no longer lead to the observations.
    is_whole = np.array_equal(rows, np.arange(episode.rows))
    return replace(
        episode,
        metadata={k: v for k, v in episode.metadata.items() if is_whole or k != INITIAL_STATE},
        observations={key: values[rows] for key, values in episode.observations.items()},
        frames={key: values[rows] for key, values in episode.frames.items()},
        extras=extras,
        flags=episode.flags and Flags(place == 0, place == place[-1], terminal),
        instructions=None
        if episode.instructions is None
        else episode.step_instructions[rows].tolist(),
        **own,
    )


def _totals(rows: Array, steps: Array, *, shares: bool) -> Array:
    """Sum the rows from each of `steps` to the next.

    Where a step repeats, its repeats share the sum equally if `shares`; otherwise the last gets it.
    """
    firsts, places, repeats = np.unique(steps, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(rows, firsts, axis=0)[places]
    weights = 1 / repeats[places] if shares else np.r_[np.diff(steps) > 0, True]
    totals = sums * weights.reshape(-1, *[1] * (rows.ndim - 1))
    return np.asarray(totals.astype(rows.dtype) if rows.dtype.kind == "f" else totals)
