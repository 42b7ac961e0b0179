"""Write arrays and attributes to HDF5, taking large arrays a piece at a time."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import h5py
import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import DataError
from rollbook.core.lazy import pieces
from rollbook.data.formats.hdf5.opening import Output

_COMPRESSED_FROM = 2**16  # bytes of an array
_SMALLEST_CHUNK = 256  # bytes of a row


class EpisodeWriter:
    """Fills one new group of a file."""

    def __init__(self, output: Output, name: str) -> None:
        output.check()
        self._output, self.group = output, output.root.create_group(name)

    def write_rows(self, key: str, rows: Array, next_key: str | None = None) -> None:
        """Write an array at the path `key`.

        With `next_key`, all rows but the last go to `key`, and all but the first to `next_key`.
        """
        count = len(rows) - bool(next_key)
        first_rows = {key: 0, next_key: 1} if next_key else {key: 0}
        if rows.dtype == object or not _is_worth_compressing(rows):
            dtype = h5py.string_dtype() if rows.dtype == object else None
            for name, first in first_rows.items():
                with _storing(name):
                    self.group.create_dataset(name, data=rows[first : first + count], dtype=dtype)
            return
        with _storing(key):
            options = {"chunks": (1, *rows.shape[1:]), "compression": "gzip", "compression_opts": 1}
            arrays = {
                first: self.group.create_dataset(
                    name, (count, *rows.shape[1:]), rows.dtype, **options
                )
                for name, first in first_rows.items()
            }
        start = 0
        for piece in pieces(rows):
            for first, array in arrays.items():
                low, high = max(start, first), min(start + len(piece), first + count)
                if low < high:
                    array[low - first : high - first] = piece[low - start : high - start]
            start += len(piece)
            self._output.check()

    def write_files(self, key: str, images: Iterable[bytes], count: int) -> None:
        """Write JPEG or PNG files as `count` rows of bytes. The last fills any rows left."""
        with _storing(key):
            array = self.group.create_dataset(key, (count,), h5py.vlen_dtype(np.uint8))
        waiting, image = iter(images), b""
        for row in range(count):
            image = next(waiting, image)
            array[row] = np.frombuffer(image, np.uint8)
            self._output.check()

    def write_attributes(self, values: Mapping[str, Array]) -> None:
        """Write single values, each a number, an array of numbers or a text."""
        for key, value in values.items():
            with _storing(key):
                self.group.attrs[key] = value.item() if value.dtype == object else value


def _is_worth_compressing(rows: Array) -> bool:
    row_bytes = math.prod(rows.shape[1:]) * rows.dtype.itemsize
    return row_bytes >= _SMALLEST_CHUNK and len(rows) * row_bytes >= _COMPRESSED_FROM


@contextmanager
def _storing(key: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, RuntimeError) as error:
        raise DataError(f"HDF5 cannot hold {key}: {error}") from None
