"""Read rows of one zarr array, noticing what zarr would hide or blindly run."""

import math
from pathlib import Path

import numpy as np
import zarr

from rollbook.core.documents import read_json
from rollbook.core.episode import Array
from rollbook.core.errors import DataError, shorten

MAX_CHUNK_BYTES = 2**30

# numcodecs also offers `pickle`, which would run code from the data.
_SAFE_COMPRESSORS = ("zstd", "blosc", "lz4", "zlib", "gzip")


class StoredArray:
    """An array in a store. It keeps its last chunk, so reading in order decodes each once."""

    def __init__(self, store: Path, name: str) -> None:
        self.name = name
        self._folder = store / name
        header = self._folder / ".zarray"
        if not header.is_file():
            raise DataError(f"{store} has no array {name}")
        try:
            _refuse_unsafe_codecs(read_json(header, DataError))
            self._array = zarr.open_array(self._folder, mode="r", zarr_format=2)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise DataError(f"{header} is not usable: {error}") from None
        self.shape: tuple[int, ...] = self._array.shape
        self.dtype = self._array.dtype
        chunks = self._array.chunks
        if not self.shape or 0 in chunks or self.dtype.kind not in "biuf":
            raise DataError(f"{header} does not describe rows of numbers")
        self._rows = chunks[0]
        slab = self._rows * math.prod(map(max, self.shape[1:], chunks[1:])) * self.dtype.itemsize
        if slab > MAX_CHUNK_BYTES:
            raise DataError(f"{header} claims chunks above the limit of {MAX_CHUNK_BYTES} bytes")
        self._cached: tuple[int, Array] = (-1, np.empty(0))

    def read(self, start: int, stop: int) -> Array:
        """Read rows `start` to `stop`, of which there must be at least one."""
        return np.concatenate(
            [
                self._chunk(index)[max(start - index * self._rows, 0) : stop - index * self._rows]
                for index in range(start // self._rows, math.ceil(stop / self._rows))
            ]
        )

    def _chunk(self, index: int) -> Array:
        if self._cached[0] != index:
            coordinates = (index, *[0] * (len(self.shape) - 1))
            path = self._folder / self._array.metadata.encode_chunk_key(coordinates)
            if not path.is_file():
                raise DataError(f"the chunk {path} is missing")
            try:
                rows = self._array[index * self._rows : (index + 1) * self._rows]
            except Exception as error:  # each compressor has errors of its own
                raise DataError(f"the chunk {path} is damaged: {error}") from None
            self._cached = (index, np.asarray(rows))
        return self._cached[1]


def _refuse_unsafe_codecs(header: dict[str, object]) -> None:
    if header.get("filters"):
        raise ValueError(f"rollbook runs no filters, found {shorten(header['filters'])}")
    compressor = header.get("compressor")
    name = compressor.get("id") if isinstance(compressor, dict) else compressor
    if compressor is not None and name not in _SAFE_COMPRESSORS:
        raise ValueError(f"the compressor {shorten(name)} is not one of {_SAFE_COMPRESSORS}")
