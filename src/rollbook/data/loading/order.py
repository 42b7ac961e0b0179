"""The order of an epoch's windows.

Neighbouring windows share all but one of their frames, and decoding is most of a loader's work.
So episodes are cut into short runs, the runs of the whole dataset are shuffled, and a pool of
them at a time is dealt out in turns. A frame is then decoded about once and a half, not once for
each window, and a batch still gets at most one window from any run.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.seeding import generator
from rollbook.data.loading.config import LoaderConfig

POOL_RUNS = 128


class Order(NamedTuple):
    """Each field is (windows,). A window ends at `step`, and its run spans `first` to `stop`."""

    entry: Array
    step: Array
    first: Array
    stop: Array


def epoch_order(lengths: Array, datasets: Array, config: LoaderConfig, epoch: int) -> Order:
    """Order the windows of episodes with `lengths` rows, which belong to `datasets`."""
    rng = generator("order", config.seed, epoch)
    if config.weights is None:
        runs = _cut(np.arange(len(lengths)), lengths, config, rng)
    else:
        quotas = _quotas(config.weights, int(lengths.sum()))
        parts = [
            _fill(np.flatnonzero(datasets == number), lengths, quota, config, rng)
            for number, quota in enumerate(quotas)
            if quota
        ]
        runs = np.concatenate(parts)
    if config.shuffle:
        runs = rng.permutation(runs)
    sizes = runs[:, 2] - runs[:, 1]
    run = np.repeat(np.arange(len(runs)), sizes)
    turn = _count_within(sizes)
    offset = turn
    if config.shuffle:
        offset = turn[np.lexsort((rng.random(len(run)), run))]
        # A run's turns are evenly spaced over its pool, from a random first one.
        moment = run // POOL_RUNS + (turn + rng.random(len(runs))[run]) / sizes[run]
        dealt = np.argsort(moment, kind="stable")
        run, offset = run[dealt], offset[dealt]
    entry, first, stop = runs[run].T
    return Order(entry, first + offset, first, stop)


def share_of_rank(windows: int, config: LoaderConfig) -> range:
    """Give a rank its stretch of the order. With `drop_last`, all ranks get equal batches."""
    start, stop = (windows * rank // config.world_size for rank in (config.rank, config.rank + 1))
    if config.drop_last:
        stop = start + windows // config.world_size // config.batch_size * config.batch_size
    return range(start, stop)


def _cut(entries: Array, lengths: Array, config: LoaderConfig, rng: np.random.Generator) -> Array:
    """Cut episodes into runs, (runs, 3): entry, first and stop. The cuts move with each epoch."""
    size = config.run_length
    shift = rng.integers(size, size=len(entries)) * config.shuffle
    counts = -(-(lengths[entries] + shift) // size)
    entry = np.repeat(entries, counts)
    first = _count_within(counts) * size - np.repeat(shift, counts)
    stop = np.minimum(first + size, lengths[entry])
    return np.stack([entry, np.maximum(first, 0), stop], axis=1).astype(np.int32)


def _fill(
    entries: Array, lengths: Array, quota: int, config: LoaderConfig, rng: np.random.Generator
) -> Array:
    """Take `quota` windows from one dataset, none again before all have been taken."""
    passes = -(-quota // int(lengths[entries].sum()))
    runs = np.concatenate(
        [rng.permutation(_cut(entries, lengths, config, rng)) for _ in range(passes)]
    )
    taken = np.cumsum(runs[:, 2] - runs[:, 1])
    last = np.searchsorted(taken, quota)
    runs[last, 2] -= taken[last] - quota
    return runs[: last + 1]


def _quotas(weights: Sequence[float], total: int) -> list[int]:
    bounds = np.rint(np.cumsum([0, *weights]) / sum(weights) * total)
    return [int(quota) for quota in np.diff(bounds)]


def _count_within(sizes: Array) -> Array:
    """Count from 0 within each of several groups that lie end to end."""
    counts: Array = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return counts
