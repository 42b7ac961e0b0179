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

# Large enough that DVC has few files to track, small enough to read one frame quickly.
_CHUNK_BYTES = 8 * 1024 * 1024
MAX_CHUNK_ROWS = 4096
MAX_CHUNK_FRAMES = 256
# Not Blosc, whose bytes depend on how its threads were scheduled. Level 3 would save a
# quarter of the size, and take two and a half times as long.
_COMPRESSOR = numcodecs.Zstd(level=1)
_TEXT = numcodecs.VLenUTF8()


class GrowingArray:
    """Writes every chunk, even one of zeros, which zarr would leave out like a lost one.

    It writes its header too, which `benchmarks/store_headers.py` shows to pay.
    """

    def __init__(self, folder: Path, chunk: Array) -> None:
        self._folder, self._buffer, self.rows = folder, chunk, 0

    @classmethod
    def create(cls, folder: Path, like: Array, most_rows: int) -> Self:
        """Start an array for rows `like` these, with at most `most_rows` in a chunk."""
        row_bytes = math.prod(like.shape[1:]) * like.itemsize
        rows = int(np.clip(_CHUNK_BYTES // row_bytes, 1, most_rows))
        array = cls(folder, np.full((rows, *like.shape[1:]), _blank(like), like.dtype))
        array._write_header()
        array.describe({})
        return array

    @classmethod
    def reopen(cls, folder: Path, rows: int) -> Self:
        """Keep the first `rows` rows of what is on disk, and go on after them."""
        header = read_json(folder / ".zarray", DataError)
        array = cls(folder, np.zeros(header["chunks"], header["dtype"]))
        whole, rest = divmod(rows, len(array._buffer))
        array.rows = rows
        if rest:
            array._buffer[:] = array._read(whole)
        kept = {".zarray", ".zattrs", *map(str, range(whole + bool(rest)))}
        for entry in folder.iterdir():
            if entry.name not in kept:
                remove(entry)
        return array

    def append(self, rows: Array) -> None:
        """Add rows, and write each chunk that they fill."""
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
            self._buffer[filled:] = _blank(self._buffer)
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
            plain = _COMPRESSOR.decode(self._path(index).read_bytes())
            return np.frombuffer(plain, self._buffer.dtype).reshape(self._buffer.shape)
        except (FileNotFoundError, RuntimeError, ValueError) as error:
            raise DataError(f"{self._path(index)} is damaged: {error}") from None

    def _write_last(self) -> None:
        path = self._path((self.rows - 1) // len(self._buffer))
        is_text = self._buffer.dtype == object
        self._write(
            path, _COMPRESSOR.encode(_TEXT.encode(self._buffer) if is_text else self._buffer)
        )

    def _write_header(self) -> None:
        header = {
            "shape": [self.rows, *self._buffer.shape[1:]],
            "chunks": self._buffer.shape,
            "dtype": self._buffer.dtype.str,
            "fill_value": np.array(_blank(self._buffer), self._buffer.dtype).item(),
            "order": "C",
            "filters": [_TEXT.get_config()] if self._buffer.dtype == object else None,
            "dimension_separator": "/",
            # Without numcodecs' `checksum`, which older versions of it refuse.
            "compressor": {"id": _COMPRESSOR.codec_id, "level": _COMPRESSOR.level},
            "zarr_format": 2,
        }
        self._write(self._folder / ".zarray", json.dumps(header, indent=2).encode())

    def _write(self, path: Path, content: bytes) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, since the file that it replaces may hold finished episodes.
        partial = self._folder / "partial"
        partial.write_bytes(content)
        partial.replace(path)


def _blank(rows: Array) -> str | int:
    return "" if rows.dtype == object else 0


def remove(path: Path) -> None:
    """Delete a file or a folder."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
