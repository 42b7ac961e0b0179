"""Statistics with exact quantiles, over more rows than need fit in memory."""

import math
import tempfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import Array

_BLOCK_ROWS = 2**12
_PLAIN = ("mean", "std", "min", "max")


def summarise(rows: Array, percents: Sequence[int]) -> dict[str, Any]:
    """Give `mean`, `std`, `min`, `max` and `q<percent>` of each column of `rows`, (N, width).

    Values that are not finite do not count. A column without any other has None for each figure.
    """
    columns = np.ascontiguousarray(rows.T, np.float64)
    figures, is_finite = _figures(columns, percents), np.isfinite(columns)
    for index in np.flatnonzero(is_finite.any(axis=1) & ~is_finite.all(axis=1)):
        figures[:, index] = _figures(columns[index, is_finite[index]][None], percents)[:, 0]
    names = [*_PLAIN, *(f"q{percent:02d}" for percent in percents)]
    return dict(zip(names, map(_listed, figures), strict=True))


def _figures(columns: Array, percents: Sequence[int]) -> Array:
    with np.errstate(all="ignore"):
        plain = [getattr(columns, name)(axis=1) for name in _PLAIN]
        return np.array([*plain, *np.percentile(columns, percents, axis=1)])


def _listed(values: Array) -> list[float | None]:
    """Make a list, with None for what is not finite, since JSON has no NaN."""
    return [value if math.isfinite(value) else None for value in values.tolist()]


class Moments(NamedTuple):
    """Running statistics of each column: its count, mean, spread and extremes.

    Values that are not finite do not count.
    """

    counts: Array  # of each column's values that count
    mean: Array
    squares: Array  # the sum of squared distances from the mean
    low: Array
    high: Array

    @classmethod
    def of(cls, rows: Array) -> "Moments":
        """Summarise rows, (N, width)."""
        is_finite = np.isfinite(rows)
        with np.errstate(all="ignore"):
            if is_finite.all():
                counts = np.full(rows.shape[1], len(rows))
                mean, variance = rows.mean(axis=0, dtype=float), rows.var(axis=0, dtype=float)
                squares, low, high = variance * len(rows), rows.min(axis=0), rows.max(axis=0)
            else:
                counts = is_finite.sum(axis=0)
                mean = rows.sum(axis=0, dtype=float, where=is_finite) / counts.clip(min=1)
                squares = ((rows - mean) ** 2).sum(axis=0, where=is_finite)
                low = rows.min(axis=0, where=is_finite, initial=np.inf)
                high = rows.max(axis=0, where=is_finite, initial=-np.inf)
        return cls(counts, mean, squares, low.astype(float), high.astype(float))

    def joined(self, other: "Moments | None") -> "Moments":
        """Merge these with the moments of other rows."""
        if other is None or other.mean.shape != self.mean.shape:
            return self
        counts = self.counts + other.counts
        with np.errstate(all="ignore"):
            gap, total = other.mean - self.mean, counts.clip(min=1)
            squares = self.squares + other.squares + gap**2 * self.counts * other.counts / total
            mean = self.mean + gap * other.counts / total
        extremes = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(counts, mean, squares, *extremes)

    @property
    def figures(self) -> dict[str, Any]:
        """The `mean`, `std`, `min` and `max` of each column, as lists."""
        spread = np.sqrt(self.squares / self.counts.clip(min=1))
        figures = np.where(self.counts > 0, [self.mean, spread, self.low, self.high], np.nan)
        return dict(zip(_PLAIN, map(_listed, figures), strict=True))


class RowSpool:
    """Collects rows in a temporary file, to compute their exact quantiles at the end."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `summary` closes it
        self._width = 0
        self.count = 0

    def add(self, rows: Array) -> None:
        """Append rows, (N, ...), each flattened."""
        self._file.write(np.ascontiguousarray(rows, np.float64).tobytes())
        self._width = int(np.prod(rows.shape[1:]))
        self.count += len(rows)

    def summary(self, percents: Sequence[int]) -> dict[str, Any]:
        """Summarise the rows, holding one column in memory at a time, and drop them."""
        with self._file:
            parts = [summarise(self._column(index), percents) for index in range(self._width)]
        return {name: [part[name][0] for part in parts] for name in (parts[0] if parts else ())}

    def _column(self, index: int) -> Array:
        self._file.seek(0)
        blocks = iter(lambda: self._file.read(_BLOCK_ROWS * self._width * 8), b"")
        parts = [np.frombuffer(block)[index :: self._width].copy() for block in blocks]
        return np.concatenate(parts)[:, None]
