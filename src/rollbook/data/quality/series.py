"""Robust statistics along the first axis of an array: an episode's steps, or a task's episodes."""

import numpy as np

from rollbook.core.episode import Array

_MEDIAN_WINDOW = 7  # so that the running median removes a spike of up to 3 steps
_ROWS_AT_ONCE = 4096
_MAD_TO_STD = 1.4826


def quantile(values: Array, share: float) -> Array:
    """Give the value that `share` of them lie below. Of two candidates, it takes the lower."""
    rank = int(share * (len(values) - 1))
    return np.asarray(np.partition(values, rank, axis=0)[rank])


def spread(values: Array) -> Array:
    """Estimate the standard deviation from the median deviation, which outliers hardly move."""
    deviations = np.abs(values - np.median(values, axis=0))
    return np.asarray(_MAD_TO_STD * np.median(deviations, axis=0))


def running_median(table: Array) -> Array:
    """Remove the spikes from each column. Ramps and single jumps stay as they are."""
    half, last, medians = _MEDIAN_WINDOW // 2, len(table) - 1, np.empty_like(table)
    for first in range(0, len(table), _ROWS_AT_ONCE):
        rows = np.arange(first, min(first + _ROWS_AT_ONCE, len(table)))
        around = rows[:, None] + np.arange(-half, half + 1)
        mirrored = np.maximum(last - np.abs(last - np.abs(around)), 0)
        medians[rows] = np.sort(table[mirrored], axis=1)[:, half]
    return medians


def longest_runs(continues: Array, counts: Array) -> tuple[Array, Array]:
    """Find each column's longest run of true `continues`, (T, C). Give its length and its start.

    Only the steps that `counts`, (T,), marks add to a length.
    """
    stops = np.arange(1, len(continues) + 1)[:, None]
    starts = np.maximum.accumulate(np.where(continues, 0, stops))
    counted = np.concatenate([[0], counts.cumsum()])
    lengths = counted[stops] - counted[starts]
    ends, columns = lengths.argmax(axis=0), np.arange(continues.shape[1])
    return lengths[ends, columns], starts[ends, columns]
