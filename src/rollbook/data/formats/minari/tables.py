"""Minari's Arrow and Parquet storage: a table for each episode, with a row an observation."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rollbook.core.documents import read_json
from rollbook.core.episode import Array
from rollbook.core.errors import DataError
from rollbook.data.formats.hdf5 import files
from rollbook.data.formats.hdf5.finding import natural_order
from rollbook.data.formats.hdf5.layout import Arrays
from rollbook.data.formats.minari import spaces
from rollbook.data.formats.minari.layouts import ENDINGS, MinariLayout
from rollbook.data.formats.reading import blaming

_PADDED = (spaces.ACTIONS, "rewards", *ENDINGS)  # their last row stands for no action


class MinariTables(MinariLayout):
    """Gives the columns of an episode's table the keys that they have in HDF5."""

    def __init__(self, folder: Path, suffix: str) -> None:
        """`suffix` is `arrow` or `parquet`."""
        self.path, self._suffix = folder, suffix
        self._folders = files.episode_names(f.name for f in folder.iterdir() if f.name.isdecimal())
        # Arrow is mapped anew for each read, so that its pages leave memory. Parquet is decoded.
        self._read = functools.lru_cache(1)(_read_parquet) if suffix == "parquet" else _map_arrow

    def __len__(self) -> int:
        return len(self._folders)

    def arrays(self, number: int) -> Arrays:
        """Give the leaves of the table's nested columns."""
        folder = self.path / self._folders[number]
        parts = sorted(folder.glob(f"[!._]*.{self._suffix}"), key=lambda f: natural_order(f.name))
        if not parts:
            raise ValueError(f"{folder} has no .{self._suffix} file")
        table = pa.concat_tables(map(self._read, parts))
        arrays = {}
        for field, column in zip(table.schema, table.columns, strict=True):
            rows = column[:-1] if field.name in _PADDED else column
            for key, leaf, values in self._flattened(field.name, field, rows):
                arrays[key] = _Column(values, self._row_shape(key, leaf))
        return {key: arrays[key] for key in sorted(arrays, key=natural_order)}

    def stated(self, number: int) -> dict[str, Any]:
        """Give the episode's own `metadata.json`."""
        file = self.path / self._folders[number] / "metadata.json"
        return dict(read_json(file, DataError)) if file.is_file() else {}

    def _flattened(
        self, key: str, field: pa.Field, column: pa.ChunkedArray
    ) -> Iterator[tuple[str, pa.Field, pa.ChunkedArray]]:
        if not pa.types.is_struct(field.type):
            yield key, field, column
            return
        is_tuple = any(leaf.startswith(f"{key}/_index_") for leaf in self.leaves)
        for part, values in zip(field.type, column.flatten(), strict=True):
            name = f"_index_{part.name}" if is_tuple else part.name
            yield from self._flattened(f"{key}/{name}", part, values)

    def _row_shape(self, key: str, field: pa.Field) -> tuple[int, ...]:
        """Rows are stored flat. Their shape is in the space, or for `infos` with the field."""
        sizes, kind = list[int](), field.type
        while pa.types.is_fixed_size_list(kind):
            sizes, kind = [*sizes, kind.list_size], kind.value_type
        shape = tuple(sizes)
        if sizes and key in self.leaves:
            shape = spaces.shape_of(self.leaves[key])
        elif sizes and (stated := (field.metadata or {}).get(b"shape")) is not None:
            shape = tuple(int(side) for side in stated.split(b",") if side)
        if math.prod(shape) != math.prod(sizes):
            raise ValueError(f"{key} has {math.prod(sizes)} values a row, and the shape {shape}")
        return shape


class _Column:
    """A column as a `StoredArray`."""

    def __init__(self, values: pa.ChunkedArray, row_shape: tuple[int, ...]) -> None:
        kind = values.type
        if pa.types.is_list(kind) and len(values):  # as `infos` that were Python's lists
            row_shape = np.shape(values[0].as_py())
        while pa.types.is_fixed_size_list(kind) or pa.types.is_list(kind):
            kind = kind.value_type
        self._values, self.shape = values, (len(values), *row_shape)
        self.dtype: Any = np.dtype(object)  # of no known kind, so that it is left out
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            self.dtype = np.dtype(kind.to_pandas_dtype())
        elif kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
            self.dtype = h5py.string_dtype("ascii")

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        values = self._values[start:stop].combine_chunks()
        while pa.types.is_fixed_size_list(values.type) or pa.types.is_list(values.type):
            values = values.flatten()
        if values.null_count:
            raise ValueError("a column has rows without a value")
        if self.dtype == object:  # h5py gives texts as bytes too
            values = values.cast(pa.large_binary())
        flat: Array = values.to_numpy(zero_copy_only=False, writable=True)
        return flat.reshape(max(stop - start, 0), *self.shape[1:])


def _map_arrow(file: Path) -> pa.Table:
    with blaming(file):
        table = pa.ipc.open_file(pa.memory_map(str(file))).read_all()
        table.validate(full=True)
    return table


def _read_parquet(file: Path) -> pa.Table:
    with blaming(file):
        opened = pq.ParquetFile(file)
        groups = map(opened.metadata.row_group, range(opened.num_row_groups))
        if sum(group.total_byte_size for group in groups) > files.MAX_ARRAY_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {files.MAX_ARRAY_BYTES} bytes")
        return opened.read(use_threads=False)
