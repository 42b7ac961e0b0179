"""Read an episode's rows from LeRobot's parquet files, without going through the others'."""

import functools
import math
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rollbook.core.episode import Array

MAX_GROUP_BYTES = 2**32  # of what is decoded at once
_KEPT = 6  # decoded row groups of narrow columns
_WIDE_BYTES_KEPT = 96 * 2**20  # of decoded row groups of pictures
_STREAMED_FROM = 48 * 2**20  # bytes of one column in one row group
_BATCH_ROWS, _BUFFER_BYTES = 8, 2**20


class _Stream:
    """One column of a large row group, read from front to back."""

    def __init__(self, path: Path, footer: pq.FileMetaData, name: str, group: int) -> None:
        file = pq.ParquetFile(path, metadata=footer, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        self._batches = file.iter_batches(_BATCH_ROWS, [group], [name], use_threads=False)
        self._batch: pa.Array = next(self._batches).column(0)
        self.position = 0  # of the batch's first row

    def read(self, start: int, stop: int) -> list[pa.Array]:
        """Read rows `start:stop`, none of which lies before `position`."""
        parts = []
        while True:
            end = self.position + len(self._batch)
            if start < end:
                parts.append(self._batch[max(start - self.position, 0) : stop - self.position])
            if stop <= end:
                return parts
            if (batch := next(self._batches, None)) is None:
                raise ValueError("a row group has fewer rows than its footer says")
            self._batch, self.position = batch.column(0), end


class Tables:
    """Reads rows of parquet files, and caches the row groups that were read last."""

    def __init__(self) -> None:
        self.footer = functools.lru_cache(16)(_read_footer)
        self._group = functools.lru_cache(_KEPT)(self._read_group)
        self._size = functools.lru_cache(256)(self._measure)
        self._wide_groups: dict[tuple[Path, str, int], pa.ChunkedArray] = {}  # the newest is last
        self._streams: dict[str, tuple[tuple[Path, int, int], _Stream]] = {}  # by column
        self._lock = threading.Lock()

    def rows(self, path: Path, columns: Sequence[str], start: int, stop: int) -> pa.Table:
        """Read rows `start:stop` of a file's narrow columns."""
        parts = [
            self._group(path, tuple(columns), group).slice(first, end - first)
            for group, first, end in self._spans(path, start, stop)
        ]
        return parts[0] if len(parts) == 1 else pa.concat_tables(parts)

    def wide_rows(self, path: Path, name: str, start: int, stop: int) -> pa.ChunkedArray:
        """Read rows `start:stop` of a column of pictures, without holding a large row group."""
        parts = []
        for group, first, end in self._spans(path, start, stop):
            if self._size(path, (name,), group) < _STREAMED_FROM:
                parts += self._wide_group(path, name, group)[first:end].chunks
            else:
                parts += self._streamed(path, name, group, first, end)
        return pa.chunked_array(parts)

    def column(self, path: Path, name: str) -> Array:
        """Read one column of single numbers throughout a file."""
        with pq.ParquetFile(path, metadata=self.footer(path)[0]) as file:
            return as_rows(file.read([name], use_threads=False)[name], ())

    def _spans(self, path: Path, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """List the row groups that hold rows `start:stop`, each with the range within it."""
        _, bounds = self.footer(path)
        if not 0 <= start < stop <= bounds[-1]:
            raise ValueError(
                f"it has {bounds[-1]} rows, and the episode needs {start} to {stop - 1}"
            )
        first, last = np.searchsorted(bounds, [start, stop - 1], side="right") - 1
        for group in range(first, last + 1):
            begin, end = bounds[group : group + 2].tolist()
            yield group, max(start - begin, 0), min(stop, end) - begin

    def _wide_group(self, path: Path, name: str, group: int) -> pa.ChunkedArray:
        kept, key = self._wide_groups, (path, name, group)
        with self._lock:
            column = kept.pop(key, None)
        if column is None:
            column = self._read_group(path, (name,), group)[name]
        with self._lock:
            kept[key] = column
            while len(kept) > 1 and (
                len(kept) > _KEPT or sum(other.nbytes for other in kept.values()) > _WIDE_BYTES_KEPT
            ):
                del kept[next(iter(kept))]
        return column

    def _streamed(self, path: Path, name: str, group: int, start: int, stop: int) -> list[pa.Array]:
        place = (path, group, os.getpid())  # a forked process must not move its parent's stream
        last_place, stream = self._streams.pop(name, (None, None))
        if stream is None or last_place != place or start < stream.position:
            stream = _Stream(path, self.footer(path)[0], name, group)
        parts = stream.read(start, stop)
        self._streams[name] = place, stream
        return parts

    def _measure(self, path: Path, columns: tuple[str, ...], number: int) -> int:
        """Estimate the bytes that some columns of a row group take when they are decoded."""
        group = self.footer(path)[0].row_group(number)
        prefixes = tuple(f"{name}." for name in columns)
        chunks = map(group.column, range(group.num_columns))
        return sum(
            max(chunk.total_uncompressed_size, 4 * chunk.num_values)
            for chunk in chunks
            if f"{chunk.path_in_schema}.".startswith(prefixes)
        )

    def _read_group(self, path: Path, columns: tuple[str, ...], number: int) -> pa.Table:
        if self._size(path, columns, number) > MAX_GROUP_BYTES:
            raise ValueError(f"a row group is above the limit of {MAX_GROUP_BYTES} bytes")
        with pq.ParquetFile(path, metadata=self.footer(path)[0]) as file:
            return file.read_row_group(number, list(columns), use_threads=False)


def _read_footer(path: Path) -> tuple[pq.FileMetaData, Array]:
    with path.open("rb") as file:  # pyarrow would take a path for a URL
        footer = pq.read_metadata(file)
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    if any(8 * group.num_rows > MAX_GROUP_BYTES for group in groups):
        raise ValueError(f"a row group is above the limit of {MAX_GROUP_BYTES} bytes")
    return footer, np.cumsum([0, *(group.num_rows for group in groups)])


def leaf_type(kind: pa.DataType) -> pa.DataType:
    """Give the type of a column's single values."""
    kind = getattr(kind, "storage_type", kind)
    return leaf_type(kind.value_type) if hasattr(kind, "value_type") else kind


def as_rows(column: pa.ChunkedArray, shape: tuple[int, ...]) -> Array:
    """Turn a column of numbers or texts, in lists or not, into (rows, *shape)."""
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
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
