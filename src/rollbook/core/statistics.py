"""Statistics with exact quantiles, over more rows than need fit in memory."""

import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from rollbook.core.episode import Array

_BLOCK_ROWS = 2**14


def summarise(rows: Array, percents: Sequence[int]) -> dict[str, Any]:
    """Give `mean`, `std`, `min`, `max` and `q<percent>` of each column of `rows`, (N, width)."""
    columns = []
    for column in rows.T:
        values = np.array(column, np.float64)
        quantiles = np.percentile(values, percents)
        columns.append([values.mean(), values.std(), values.min(), values.max(), *quantiles])
    names = ["mean", "std", "min", "max", *(f"q{percent:02d}" for percent in percents)]
    # JSON has no NaN.
    table = [[float(v) if np.isfinite(v) else None for v in column] for column in columns]
    return {name: [column[index] for column in table] for index, name in enumerate(names)}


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
