"""Learn from a sample of a dataset how its channels behave, so that all episodes measure alike."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError
from rollbook.core.parts import observation_features
from rollbook.core.registry import TASKS
from rollbook.data.motion import IDLE_MOVEMENT
from rollbook.data.quality.channels import (
    ACTION,
    Channel,
    quaternions_in,
    signal_fields,
    table_of,
    without_false_jumps,
)
from rollbook.data.quality.following import NO_FILTER, Pair, Taps, choose_filter, find_pairs
from rollbook.data.quality.series import quantile, running_median

SAMPLE_SIZE = 48  # episodes, spread evenly over the dataset
MOST_CHANNELS = 512  # of the observations. Any further ones are not read
LEAST_ROWS = 4  # of an episode whose motion can be measured
_MOST_ROWS = 2000  # that are read of each episode of the sample
_FARTHEST = 1e6  # spreads from a channel's middle, beyond which values are clipped


@dataclass(frozen=True)
class Calibration:
    """A dataset's C channels: those of its observations, and then those of its action."""

    widths: dict[str, int]  # of the fields that are read
    quaternions: list[int]  # where each starts, among those fields' columns
    columns: Array  # (C,): which of those columns the channels are
    channels: list[Channel]
    middle: Array  # (C,)
    scale: Array  # (C,): each channel's spread, and the unit in which the checks measure it
    moving: Array  # the channels that show motion, as against noise or a constant
    switch_range: Array  # (C,): in spreads, for one with two values such as a gripper, or else 0
    pairs: Sequence[Pair] = ()
    taps: Taps = NO_FILTER  # for `fit_by_lag`
    speed: float = 0.0  # the usual result of `speeds`, while the robot is under way

    @functools.cached_property
    def is_action(self) -> Array:
        """Whether each channel is one of the action's."""
        return np.array([channel.field == ACTION for channel in self.channels])

    def raw_table(self, episode: Episode) -> Array | None:
        """Give the fields' columns as they are stored, or None if the episode has other fields."""
        return table_of(signal_fields(episode), self.widths)

    def scaled(self, raw: Array) -> Array:
        """Turn a raw table into the channels, (rows, C), in units of their spreads."""
        table = without_false_jumps(raw, self.quaternions)[:, self.columns]
        scaled: Array = ((table - self.middle) / self.scale).clip(-_FARTHEST, _FARTHEST)
        return scaled

    def speeds(self, smooth: Array) -> Array:
        """Give how far the robot moves in each step, from a scaled table without spikes."""
        return np.asarray(np.linalg.norm(np.diff(smooth[:, self.moving], axis=0), axis=1))


def calibrate(dataset: Dataset, sample_size: int = SAMPLE_SIZE) -> Calibration | None:
    """Calibrate on the fields that most episodes share. Give None if no numbers in them vary."""
    first, sample = _sample(dataset, sample_size)
    if first is None:
        return None
    widths = _shared_widths(sample)
    tables = [table_of(fields, widths) for fields in sample] if widths else []
    raws = [table for table in tables if table is not None]
    if not raws:
        return None
    quaternions = quaternions_in(np.concatenate(raws))
    wholes = [without_false_jumps(raw, quaternions) for raw in raws]
    channels = _channels(first, widths)
    columns = _worth_reading(channels, first, wholes)
    channels, wholes = [channels[n] for n in columns], [whole[:, columns] for whole in wholes]
    rows = np.concatenate(wholes)
    if not np.ptp(rows, axis=0).any():
        return None
    scale = _scales(rows, channels)
    moving = _moving_channels(wholes, channels, scale)
    middle, switch_range = quantile(rows, 0.5), _switch_ranges(rows) / scale
    known = Calibration(widths, quaternions, columns, channels, middle, scale, moving, switch_range)
    scaled = [known.scaled(raw) for raw in raws]
    smooth = list(map(running_median, scaled))
    speed = np.median([quantile(known.speeds(table), 0.75) for table in smooth])
    pairs = find_pairs(scaled, channels, -known.middle / scale)
    return replace(known, pairs=pairs, taps=choose_filter(scaled, pairs), speed=float(speed))


def _sample(dataset: Dataset, size: int) -> tuple[Episode | None, list[dict[str, Array]]]:
    """Give the first episode that can be measured, and the fields of each of the sample."""
    first, sample = None, []
    for index in np.unique(np.linspace(0, len(dataset) - 1, size, dtype=int)).tolist():
        with suppress(DataError):  # which the check `structure` reports
            if (episode := dataset.episode_without_images(index)).rows >= LEAST_ROWS:
                fields = signal_fields(episode)
                sample.append({name: rows[:_MOST_ROWS].copy() for name, rows in fields.items()})
                first = first if first is not None else episode
    return first, sample


def _shared_widths(sample: Sequence[dict[str, Array]]) -> dict[str, int]:
    shapes = [(name, rows.shape[1]) for fields in sample for name, rows in fields.items()]
    shared = [shape for shape in dict.fromkeys(shapes) if shapes.count(shape) >= 0.9 * len(sample)]
    return dict(sorted(shared, key=lambda shape: shape[0] == ACTION))


def _channels(episode: Episode, widths: dict[str, int]) -> list[Channel]:
    channels = []
    for field, width in widths.items():
        names = dimension_names(episode, field) or ()
        if len(names) != width:
            names = [""] * width
        channels += [Channel(field, dimension, name) for dimension, name in enumerate(names)]
    return channels


def dimension_names(episode: Episode, field: str) -> Sequence[str] | None:
    """Give the names of a field's dimensions, from the episode's dataset or else from its task."""
    known = (owner.features.get(field) for owner in (episode, TASKS.find(episode.task)) if owner)
    return next((feature.names for feature in known if feature and feature.names), None)


def _worth_reading(channels: Sequence[Channel], episode: Episode, tables: Sequence[Array]) -> Array:
    """Leave out clocks and counters, and the columns that repeat the step before."""
    repeats = {
        (field, dimension)
        for field, feature in observation_features(episode).items()
        for dimension in feature.history_dimensions[1]
    }
    changes = np.concatenate([np.diff(table, axis=0) for table in tables])
    low, high = quantile(changes, 0.02), quantile(changes, 0.98)
    is_clock = (low > 0) & (high < 1.001 * low)
    observed = [
        column
        for column, channel in enumerate(channels)
        if channel.field != ACTION
        and channel[:2] not in repeats
        and not (is_clock[column] or channel.field.endswith(("timestamp", "time")))
    ]
    actions = [column for column, channel in enumerate(channels) if channel.field == ACTION]
    return np.array(observed[:MOST_CHANNELS] + actions, int)


def _scales(rows: Array, channels: Sequence[Channel]) -> Array:
    """Give each channel's spread. One that hardly moves gets a share of its field's."""
    inner = quantile(rows, 0.95) - quantile(rows, 0.05)
    scale = np.where(inner > 0, inner, np.ptp(rows, axis=0)) / 3.3  # as for a normal distribution
    fields = np.array([channel.field for channel in channels])
    for field in set(fields.tolist()):
        own = fields == field
        scale[own] = scale[own].clip(min=max(0.01 * quantile(scale[own], 0.75), IDLE_MOVEMENT))
    return scale


def _switch_ranges(rows: Array) -> Array:
    low, high = quantile(rows, 0.01), quantile(rows, 0.99)
    is_at_an_end = np.minimum(np.abs(rows - low), np.abs(rows - high)) <= 0.1 * (high - low)
    return np.asarray((high - low) * (is_at_an_end.mean(axis=0) > 0.85))


def _moving_channels(tables: Sequence[Array], channels: Sequence[Channel], scale: Array) -> Array:
    """Pick the observations that travel farther than they jitter; without any, such actions."""
    travel = quantile(np.array([np.ptp(running_median(table), axis=0) for table in tables]), 0.75)
    jitter = np.median([np.abs(np.diff(table, 2, axis=0)).mean(axis=0) for table in tables], axis=0)
    is_moving = (travel > 4 * jitter) & (travel > 0.1 * scale)
    is_observed = np.array([channel.field != ACTION for channel in channels])
    return np.flatnonzero(is_moving & is_observed if is_observed.any() else is_moving)
