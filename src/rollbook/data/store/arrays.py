"""Read rows of one zarr array, noticing what zarr would hide or blindly run."""

import math
import zipfile
from pathlib import Path
from typing import TypeAlias, cast

import numpy as np
import zarr
from zarr.storage import ZipStore

from rollbook.core.documents import read_json
from rollbook.core.episode import Array, Frames
from rollbook.core.errors import DataError, shorten

Folder: TypeAlias = Path | zipfile.Path

MAX_CHUNK_BYTES = 2**30

# numcodecs also offers `pickle`, which would run code from the data.
_SAFE_COMPRESSORS = ("zstd", "blosc", "lz4", "zlib", "gzip")


class NotNumbersError(DataError):
    """An array holds text, objects or a single value."""


class StoredArray:
    """An array in a store. It keeps its last chunk, so reading in order decodes each once."""

    def __init__(self, store: Folder, name: str, *, may_be_sparse: bool = False) -> None:
        """With `may_be_sparse`, an absent chunk is one that its writer left out for being blank."""
        self.name = name
        self._folder, self._may_be_sparse = store / name, may_be_sparse
        header = self._folder / ".zarray"
        if not header.is_file():
            raise DataError(f"{store} has no array {name}")
        try:
            _check_header(read_json(cast(Path, header), DataError), header)
            self._array = _open(self._folder)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise DataError(f"{header} is not usable: {error}") from None
        self.shape: tuple[int, ...] = self._array.shape
        self.dtype = self._array.dtype
        chunks = self._array.chunks
        if 0 in chunks:
            raise DataError(f"{header} claims chunks of no size")
        self._rows = chunks[0]
        chunk_bytes = (
            self._rows * math.prod(map(max, self.shape[1:], chunks[1:])) * self.dtype.itemsize
        )
        if chunk_bytes > MAX_CHUNK_BYTES:
            raise DataError(f"{header} claims chunks above the limit of {MAX_CHUNK_BYTES} bytes")
        self._cached: tuple[int, Array] = (-1, np.empty(0))

    def read(self, start: int, stop: int, *, keep: bool = True) -> Array:
        """Read rows `start` to `stop`, at least one. Without `keep`, no chunk stays in memory."""
        size, rows = self._rows, np.empty((stop - start, *self.shape[1:]), self.dtype)
        for index in range(start // size, math.ceil(stop / size)):
            low, high = max(start, index * size), min(stop, (index + 1) * size)
            chunk = self._chunk(index, keep)
            rows[low - start : high - start] = chunk[low - index * size : high - index * size]
        return rows

    def _chunk(self, index: int, keep: bool) -> Array:
        cached_index, rows = self._cached  # one read, since another thread may replace it
        if cached_index != index:
            coordinates = (index, *[0] * (len(self.shape) - 1))
            path = self._folder / self._array.metadata.encode_chunk_key(coordinates)
            if not self._may_be_sparse and not path.is_file():
                raise DataError(f"the chunk {path} is missing")
            try:
                rows = np.asarray(self._array[index * self._rows : (index + 1) * self._rows])
            except Exception as error:  # each compressor has errors of its own
                raise DataError(f"the chunk {path} is damaged: {error}") from None
            if keep:
                self._cached = (index, rows)
        return rows


def read_observed(
    steps: StoredArray, final: StoredArray | None, bounds: Array, index: int, rows: slice
) -> Array:
    """Read some rows of an episode, whose final observation lies in an array of its own."""
    first, length = int(bounds[index]), int(bounds[index + 1] - bounds[index])
    start, stop, _ = rows.indices(length + (final is not None))
    # A reader of whole episodes will want the same chunks next. One that picks rows will not.
    keep = rows.stop is None
    parts = []
    if start < length:
        parts.append(steps.read(first + start, first + min(stop, length), keep=keep))
    if final is not None and stop > length:
        parts.append(final.read(index, index + 1, keep=keep))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def channels_last(frames: Frames) -> Frames:
    """Turn (N, C, H, W) into (N, H, W, C), several times faster than copying a transpose."""
    return np.stack(list(frames.swapaxes(0, 1)), axis=-1)


def _open(folder: Folder) -> "zarr.Array[zarr.core.metadata.ArrayV2Metadata]":
    if isinstance(folder, Path):
        opened = zarr.open_array(folder, mode="r", zarr_format=2)
    else:
        archive = ZipStore(str(folder.root.filename), mode="r")
        opened = zarr.open_array(archive, path=folder.at.strip("/"), mode="r", zarr_format=2)
    return opened


def _check_header(header: dict[str, object], path: Folder) -> None:
    dtype = header["dtype"]
    if not header["shape"] or not isinstance(dtype, str) or np.dtype(dtype).kind not in "biuf":
        raise NotNumbersError(f"{path} does not describe rows of numbers")
    if header.get("filters"):
        raise ValueError(f"rollbook runs no filters, found {shorten(header['filters'])}")
    compressor = header.get("compressor")
    name = compressor.get("id") if isinstance(compressor, dict) else compressor
    if compressor is not None and name not in _SAFE_COMPRESSORS:
        raise ValueError(f"the compressor {shorten(name)} is not one of {_SAFE_COMPRESSORS}")
