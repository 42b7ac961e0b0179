"""One array of a store while it is written, a chunk at a time."""

import json
import math
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numcodecs
import numpy as np

from rollbook.core.documents import read_json
from rollbook.core.episode import Array
from rollbook.core.errors import DataError
from rollbook.core.lazy import pieces
from rollbook.data.formats.store import codecs

# Large enough that DVC has few files to track, small enough to read one frame quickly.
_CHUNK_BYTES = 8 * 1024 * 1024
MAX_CHUNK_ROWS = 4096
MAX_CHUNK_FRAMES = 256


class GrowingArray:
    """Appends rows to a zarr array. Unlike zarr it writes all-zero chunks, so a gap is damage.

    It also writes the header itself, which is faster: see `benchmarks/store_headers.py`.
    """

    def __init__(self, folder: Path, header: dict[str, Any]) -> None:
        self._folder, self._header, self.rows = folder, header, 0
        self._blank = b"" if header["filters"] == [codecs.FILES] else header["fill_value"]
        self._buffer = np.full(header["chunks"], self._blank, header["dtype"])

    @classmethod
    def create(cls, folder: Path, like: Array, most_rows: int, *, is_frames: bool = False) -> Self:
        """Start an array for rows `like` these, with at most `most_rows` in a chunk.

        Objects are texts, or if it `is_frames`, JPEG files.
        """
        row_bytes, is_objects = math.prod(like.shape[1:]) * like.itemsize, like.dtype == object
        is_files = is_objects and is_frames
        if is_objects and not is_files and like.size:  # a model's XML has 100,000 characters
            row_bytes = max(row_bytes, len(str(like.flat[0])))
        packing = codecs.FILES if is_files else codecs.TEXT if is_objects else codecs.DELTA
        header = {
            "shape": [0, *like.shape[1:]],
            "chunks": [int(np.clip(_CHUNK_BYTES // row_bytes, 1, most_rows)), *like.shape[1:]],
            "dtype": like.dtype.str,
            "fill_value": None if is_files else "" if is_objects else like.dtype.type(0).item(),
            "order": "C",
            "filters": [packing] if is_objects or is_frames else None,
            "dimension_separator": "/",
            "compressor": None if is_files else codecs.ZSTD,
            "zarr_format": 2,
        }
        array = cls(folder, header)
        array._write_header()
        array.describe({})
        return array

    @classmethod
    def reopen(cls, folder: Path, rows: int) -> Self:
        """Keep the first `rows` rows of what is on disk, and go on after them."""
        array = cls(folder, read_json(folder / ".zarray", DataError))
        whole, rest = divmod(rows, len(array._buffer))
        array.rows = rows
        if rest:
            array._buffer[:] = array._read(whole)
        kept = {".zarray", ".zattrs", *map(str, range(whole + bool(rest)))}
        for entry in folder.iterdir():
            if entry.name not in kept:
                remove(entry)
        return array

    @property
    def holds_objects(self) -> bool:
        """Whether its rows are texts or files, and not numbers."""
        return bool(self._buffer.dtype == object)

    def append(self, rows: Array) -> None:
        """Add rows, and write each chunk that they fill."""
        for piece in pieces(rows):
            self._append(piece)

    def _append(self, rows: Array) -> None:
        while len(rows):
            filled = self.rows % len(self._buffer)
            count = min(len(rows), len(self._buffer) - filled)
            self._buffer[filled : filled + count] = rows[:count]
            self.rows += count
            rows = rows[count:]
            if filled + count == len(self._buffer):
                self._write_last()

    def flush(self) -> None:
        """Write the unfinished chunk too."""
        if filled := self.rows % len(self._buffer):
            self._buffer[filled:] = self._blank
            self._write_last()

    def finish(self) -> None:
        """Write all that is left, and the array's length."""
        self.flush()
        self._write_header()

    def describe(self, attributes: Mapping[str, Any]) -> None:
        """Set the array's attributes."""
        self._write(self._folder / ".zattrs", json.dumps(dict(attributes), indent=2).encode())

    def values(self) -> Array:
        """Read all rows so far."""
        chunks = [self._read(index) for index in range(self.rows // len(self._buffer))]
        return np.concatenate([*chunks, self._buffer])[: self.rows]

    def _path(self, index: int) -> Path:
        return self._folder.joinpath(str(index), *"0" * (self._buffer.ndim - 1))

    def _read(self, index: int) -> Array:
        try:
            packed = self._path(index).read_bytes()
            if self._header["filters"] == [codecs.FILES]:
                return np.asarray(numcodecs.VLenBytes().decode(packed))
            if self.holds_objects:
                return np.asarray(numcodecs.VLenUTF8().decode(numcodecs.Zstd().decode(packed)))
            return codecs.decode(packed, self._header)
        except (FileNotFoundError, RuntimeError, ValueError) as error:
            raise DataError(f"{self._path(index)} is damaged: {error}") from None

    def _write_last(self) -> None:
        path = self._path((self.rows - 1) // len(self._buffer))
        self._write(path, codecs.encode(self._buffer, self._header))

    def _write_header(self) -> None:
        header = self._header | {"shape": [self.rows, *self._buffer.shape[1:]]}
        self._write(self._folder / ".zarray", json.dumps(header, indent=2).encode())

    def _write(self, path: Path, content: bytes) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, since the file that it replaces may hold finished episodes.
        partial = self._folder / "partial"
        partial.write_bytes(content)
        partial.replace(path)


def remove(path: Path) -> None:
    """Delete a file or a folder."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
