"""Boil an episode down to a record of fixed size, which is all that the checks of quality keep."""

import functools
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.parts import positions_of
from rollbook.data.quality.calibration import LEAST_ROWS, Calibration
from rollbook.data.quality.following import LAGS, commands_and_motions, fit_by_lag
from rollbook.data.quality.peers import Kind
from rollbook.data.quality.series import longest_runs, quantile, running_median

STILL_SHARE = 0.12  # of the dataset's usual speed, below which the robot counts as still
_TREMBLING = 1e-4  # spreads, by which a simulated object at rest may change in a step
SKETCH_PARTS = 8
JERK_BLOCK = 16  # steps. One spike touches too few of them to move their median


@functools.cache
def profile_type(channels: int) -> np.dtype[Any]:
    """Give the fields of a profile. Sizes are in units of each channel's spread."""
    each = (channels,)
    return np.dtype(
        [
            ("steps", "i4"),
            ("is_success_proven", "?"),
            ("is_from_seed", "?"),  # rollbook played it from a start of its own, so it is no copy
            ("path_length", "f4"),
            ("smoothness", "f4"),
            ("idle_share", "f4"),
            ("pause", "i4"),  # the most steps in a row in which the robot is still
            ("pause_at", "i4"),
            ("fit_by_lag", "f4", LAGS.shape),
            ("fastest_at", "i4"),  # where the actions ask for the most, so that a lag shows best
            ("fastest_pair", "i4"),
            ("sketch", "f4", (SKETCH_PARTS, channels)),  # the mean over each part of its time
            ("end", "f4", each),  # the last row, in its own units
            ("travel", "f4", each),  # from the lowest value to the highest, spikes aside
            ("stride", "f4", each),  # a large change in one step, or the largest near the spike
            ("spike", "f4", each),  # the farthest that a value lies from the running median
            ("spike_at", "i4", each),
            ("held", "i4", each),  # the most steps of motion through which a value stays the same
            ("held_at", "i4", each),
            ("resting", "i4", each),  # all steps of motion in which it hardly changes
            ("moving_steps", "i4"),
            ("jerk", "f4", each),  # the size of the third difference, over the whole episode
            ("worst_jerk", "f4", each),  # and in its worst block of steps
            ("worst_jerk_at", "i4", each),
            ("acceleration", "f4", each),  # the size of the second difference in that block
        ]
    )


class Profiled(NamedTuple):
    """The bytes of an episode's profile, and what it shares with its peers."""

    profile: bytes
    kind: Kind


def profile_of(
    episode: Episode | None, calibration: Calibration | None, *, is_collected: bool
) -> Profiled | None:
    """Profile an episode. Give None if it is unreadable, or lacks its dataset's usual fields."""
    if episode is None or calibration is None or (raw := calibration.raw_table(episode)) is None:
        return None
    profile = np.zeros((), profile_type(len(calibration.channels)))
    profile["steps"], profile["end"] = len(episode), raw[-1, calibration.columns]
    profile["is_success_proven"] = is_collected and episode.success is True
    profile["is_from_seed"] = is_collected and episode.seed is not None
    table = calibration.scaled(raw)
    profile["sketch"] = _sketch(table)
    profile["path_length"] = _path_length(episode, table, calibration)
    profile["smoothness"] = profile["idle_share"] = np.nan
    if len(table) >= LEAST_ROWS:
        smooth = running_median(table)
        _note_changes(profile, table, smooth)
        _note_stillness(profile, table, smooth, calibration)
        _note_jerk(profile, table)
        _note_following(profile, table, calibration)
    if (kind := Kind.of(episode)).is_noisy:
        profile["spike"][calibration.is_action] = 0
    return Profiled(profile.tobytes(), kind)


def _sketch(table: Array) -> Array:
    sums = np.vstack([np.zeros(table.shape[1]), table.cumsum(axis=0)])
    edges = np.linspace(0, len(table), SKETCH_PARTS + 1)
    rows = edges.astype(int).clip(max=len(table) - 1)
    up_to_edges = sums[rows] + (edges - rows)[:, None] * table[rows]
    return np.asarray(np.diff(up_to_edges, axis=0) / edges[1])


def _path_length(episode: Episode, table: Array, calibration: Calibration) -> float:
    """Measure the hand's path if the data names a hand, and else that of all that moves."""
    path = positions_of(episode).get("hand")
    if path is None or not np.isfinite(path).all():
        path = (table * calibration.scale)[:, calibration.moving]
    return float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum()) if path.size else np.nan


def _note_changes(profile: Array, table: Array, smooth: Array) -> None:
    offsets, strides = np.abs(table - smooth), np.abs(np.diff(smooth, axis=0))
    # At either end the median lags behind a ramp, which bends far less than a spike does.
    bends = np.abs(np.diff(table, 2, axis=0))
    for end in (slice(None, 3), slice(-3, None)):
        offsets[end] = offsets[end].clip(max=bends[end].max(axis=0))
    profile["spike"], profile["spike_at"] = offsets.max(axis=0), offsets.argmax(axis=0)
    around = (profile["spike_at"] + np.arange(-8, 8)[:, None]).clip(0, len(strides) - 1)
    # A running median also hides a constant jitter, which is no spike.
    jitter = quantile(np.abs(np.diff(table, axis=0)), 0.75)
    nearby = np.take_along_axis(strides, around, axis=0).max(axis=0)
    profile["stride"] = np.max([nearby, quantile(strides, 0.95), jitter], axis=0)
    profile["travel"] = np.ptp(smooth, axis=0)


def _note_stillness(profile: Array, table: Array, smooth: Array, calibration: Calibration) -> None:
    is_still = np.zeros(len(table) - 1, bool)
    if calibration.speed:
        speeds = calibration.speeds(smooth)
        # Neither a twitch within a pause nor the turning point of a motion should count.
        is_still = running_median(speeds[:, None])[:, 0] < STILL_SHARE * calibration.speed
        (profile["pause"],), (profile["pause_at"],) = longest_runs(is_still[:, None], is_still)
        profile["idle_share"] = is_still.mean()
    changes = np.abs(table[1:] - table[:-1])
    profile["held"], profile["held_at"] = longest_runs(changes == 0, ~is_still)
    profile["resting"] = (changes[~is_still] < _TREMBLING).sum(axis=0)
    profile["moving_steps"] = (~is_still).sum()


def _note_jerk(profile: Array, table: Array) -> None:
    accelerations = np.diff(table, 2, axis=0)
    jerks = np.abs(np.diff(accelerations, axis=0))
    length = min(JERK_BLOCK, len(jerks))
    starts, within = np.arange(0, len(jerks) - length + 1, JERK_BLOCK // 2), np.arange(length)
    blocks = quantile(jerks[starts + within[:, None]], 0.5)
    profile["jerk"], profile["worst_jerk"] = blocks.mean(axis=0), blocks.max(axis=0)
    profile["worst_jerk_at"] = worst = starts[blocks.argmax(axis=0)]
    in_worst = np.take_along_axis(accelerations, worst + within[:, None], axis=0)
    profile["acceleration"] = quantile(np.abs(in_worst), 0.5)


def _note_following(profile: Array, table: Array, calibration: Calibration) -> None:
    movements = [np.diff(table[:, calibration.moving], axis=0)]
    if calibration.pairs:
        commands, motions = commands_and_motions(table, calibration.pairs)
        profile["fit_by_lag"] = fit_by_lag(commands, motions, calibration.taps)
        fastest = np.abs(commands * motions).argmax()
        profile["fastest_at"], profile["fastest_pair"] = divmod(fastest, commands.shape[1])
        movements.append(commands)
    smoothness = [_lasting_share(movement) for movement in movements if movement.any()]
    profile["smoothness"] = min(smoothness, default=np.nan)


def _lasting_share(movements: Array) -> float:
    """Give the share of the steps' movements, (T, C), that is not undone within four steps."""
    count = max(len(movements) - 3, 1)
    windows = np.array([movements[n : n + count] for n in range(min(4, len(movements)))])
    return float(np.abs(windows.sum(axis=0)).sum() / np.abs(windows).sum())
