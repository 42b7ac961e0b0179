"""Read an episode's rows from LeRobot's parquet files, without going through the others'."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rollbook.core.episode import Array

MAX_GROUP_BYTES = 2**32
_KEPT = 6  # of decoded row groups: a few cameras, and the numbers


class Tables:
    """Keeps the row groups that were read last."""

    def __init__(self) -> None:
        self.footer = functools.lru_cache(16)(_read_footer)
        self._group = functools.lru_cache(_KEPT)(self._read_group)

    def rows(self, path: Path, columns: Sequence[str], start: int, stop: int) -> pa.Table:
        """Read rows `start` to `stop` of a file."""
        _, bounds = self.footer(path)
        if not 0 <= start < stop <= bounds[-1]:
            raise ValueError(
                f"it has {bounds[-1]} rows, and the episode needs {start} to {stop - 1}"
            )
        first, last = np.searchsorted(bounds, [start, stop - 1], side="right") - 1
        groups = [self._group(path, tuple(columns), int(n)) for n in range(first, last + 1)]
        return pa.concat_tables(groups).slice(start - bounds[first], stop - start)

    def column(self, path: Path, name: str) -> Array:
        """Read one column of whole numbers throughout a file."""
        with pq.ParquetFile(path, metadata=self.footer(path)[0]) as file:
            return as_rows(file.read([name], use_threads=False)[name], ())

    def _read_group(self, path: Path, columns: tuple[str, ...], number: int) -> pa.Table:
        with pq.ParquetFile(path, metadata=self.footer(path)[0]) as file:
            return file.read_row_group(number, list(columns), use_threads=False)


def _read_footer(path: Path) -> tuple[pq.FileMetaData, Array]:
    with path.open("rb") as file:  # pyarrow would take a path for a URL
        footer = pq.read_metadata(file)
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    if any(max(each.total_byte_size, 8 * each.num_rows) > MAX_GROUP_BYTES for each in groups):
        raise ValueError(f"a row group is above the limit of {MAX_GROUP_BYTES} bytes")
    return footer, np.cumsum([0, *(each.num_rows for each in groups)])


def leaf_type(kind: pa.DataType) -> pa.DataType:
    """Give the type of a column's single values."""
    kind = getattr(kind, "storage_type", kind)
    return leaf_type(kind.value_type) if hasattr(kind, "value_type") else kind


def as_rows(column: pa.ChunkedArray, shape: tuple[int, ...]) -> Array:
    """Turn a column of numbers or texts, in lists or not, into (rows, *shape)."""
    values = column.combine_chunks()
    values = getattr(values, "storage", values)
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    while hasattr(values.type, "value_type"):
        values = values.flatten()
    if len(values) != len(column) * math.prod(shape):
        raise ValueError(f"a column does not have the shape {shape} that info.json gives it")
    if values.null_count and not pa.types.is_floating(values.type):
        if pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
            raise ValueError("a column of whole numbers has empty cells")
        values = values.fill_null("")
    return np.array(values.to_numpy(zero_copy_only=False)).reshape(len(column), *shape)
