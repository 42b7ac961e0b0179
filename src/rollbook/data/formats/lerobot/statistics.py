"""The statistics that LeRobot keeps of each field, for each episode and for the whole dataset."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from rollbook.core.episode import Array, Frames
from rollbook.core.lazy import pieces
from rollbook.data.formats.statistics import WIDEST_SUMMARISED
from rollbook.data.statistics import Moments, RowSpool, summarise

_PERCENTS = (1, 10, 50, 90, 99)
_SAMPLED = 1000  # values of a wide field in each episode, for its quantiles


class FieldStatistics:
    """Accumulates those of numbers by key. A wide field has one figure for all its values."""

    def __init__(self) -> None:
        self._spools: dict[str, RowSpool] = defaultdict(RowSpool)
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._wide: dict[str, Moments] = {}

    def add_numbers(
        self, key: str, rows: Array, own: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """Take in an episode's rows, and give its `own` figures, which may be known already."""
        if rows[0].size <= WIDEST_SUMMARISED:
            self._shapes[key] = rows.shape[1:] or (1,)
            self._spools[key].add(rows)
            return own or self._shaped(key, summarise(rows.reshape(len(rows), -1), _PERCENTS))
        self._shapes[key], stride = (1,) * (rows.ndim - 1), max(rows.size // _SAMPLED, 1) | 1
        samples, parts = [], []
        for piece in pieces(rows):
            values = piece.reshape(-1, 1)
            samples.append(values[::stride].copy())
            parts.append(Moments.of(values))
        moments = functools.reduce(Moments.joined, parts)
        self._spools[key].add(sample := np.concatenate(samples))
        self._wide[key] = moments.joined(self._wide.get(key))
        return self._shaped(key, summarise(sample, _PERCENTS) | moments.figures)

    def overall(self) -> dict[str, dict[str, Any]]:
        """Give the figures of all episodes."""
        exact = {key: moments.figures for key, moments in self._wide.items()}
        numbers = {
            k: spool.summary(_PERCENTS) | exact.get(k, {}) for k, spool in self._spools.items()
        }
        return {key: self._shaped(key, figures) for key, figures in numbers.items()}

    def _shaped(self, key: str, figures: dict[str, Any]) -> dict[str, Any]:
        if len(self._shapes[key]) == 1:
            return figures
        return {
            name: np.reshape(values, self._shapes[key]).tolist() for name, values in figures.items()
        }


def histogram_of(frames: Iterable[Frames]) -> Array:
    """Count the levels in each channel of frames, each (H, W, 3), as (3, 256)."""
    counts = np.zeros((3, 256), np.int64)
    for frame in frames:
        counts += np.array(Image.fromarray(frame).histogram()).reshape(3, 256)
    return counts


def summarise_histogram(histogram: Array) -> dict[str, Any]:
    """Summarise each channel in [0, 1], shaped (3, 1, 1) as LeRobot broadcasts it."""
    levels, shares = np.arange(256) / 255, histogram / histogram.sum(axis=1, keepdims=True)
    mean = (shares * levels).sum(axis=1)
    figures = {
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)),
        "min": levels[(histogram > 0).argmax(axis=1)],
        "max": levels[histogram.cumsum(axis=1).argmax(axis=1)],
        **{
            f"q{p:02d}": levels[(shares.cumsum(axis=1) >= p / 100).argmax(axis=1)]
            for p in _PERCENTS
        },
    }
    return {name: values.reshape(3, 1, 1).tolist() for name, values in figures.items()}
