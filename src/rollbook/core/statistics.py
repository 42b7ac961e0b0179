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
    """Give `mean`, `std`, `min`, `max` and `q<percent>` of each column of `rows`, (N, width)."""
    columns = np.ascontiguousarray(rows.T, np.float64)
    with np.errstate(all="ignore"):
        figures = [getattr(columns, name)(axis=1) for name in _PLAIN]
        figures += list(np.percentile(columns, percents, axis=1))
    names = [*_PLAIN, *(f"q{percent:02d}" for percent in percents)]
    return dict(zip(names, map(_listed, figures), strict=True))


def _listed(values: Array) -> list[float | None]:
    """JSON has no NaN."""
    return [value if math.isfinite(value) else None for value in values.tolist()]


class Moments(NamedTuple):
    """Enough of some rows to give each column's mean, spread and extremes, also with more rows."""

    count: int  # type: ignore[assignment]
    mean: Array
    squares: Array  # the sum of squared distances from the mean
    low: Array
    high: Array

    @classmethod
    def of(cls, rows: Array) -> "Moments":
        """Summarise rows, (N, width)."""
        with np.errstate(all="ignore"):
            mean, variance = rows.mean(axis=0, dtype=float), rows.var(axis=0, dtype=float)
        extremes = (rows.min(axis=0).astype(float), rows.max(axis=0).astype(float))
        return cls(len(rows), mean, variance * len(rows), *extremes)

    def joined(self, other: "Moments | None") -> "Moments":
        """Give those of both sets of rows."""
        if other is None or other.mean.shape != self.mean.shape:
            return self
        count = self.count + other.count
        with np.errstate(all="ignore"):
            gap = other.mean - self.mean
            squares = self.squares + other.squares + gap**2 * self.count * other.count / count
            mean = self.mean + gap * other.count / count
        return Moments(
            count, mean, squares, np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        )

    @property
    def figures(self) -> dict[str, Any]:
        """As `summarise` gives them."""
        figures = (self.mean, np.sqrt(self.squares / self.count), self.low, self.high)
        return dict(zip(_PLAIN, map(_listed, figures), strict=True))


class RowSpool:
    """Gathers rows in a temporary file."""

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
        return np.concatenate([np.frombuffer(b)[index :: self._width].copy() for b in blocks])[
            :, None
        ]
