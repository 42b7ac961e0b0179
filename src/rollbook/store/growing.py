"""One array of a store while it is written, a chunk at a time."""

import math
import shutil
from pathlib import Path

import numcodecs
import numpy as np
import zarr

from rollbook.core.episode import Array
from rollbook.core.errors import DataError

# Large enough that DVC has few files to track, small enough to read one frame quickly.
_CHUNK_BYTES = 8 * 1024 * 1024
_MAX_CHUNK_ROWS = 4096
_MAX_CHUNK_FRAMES = 256
# Not Blosc, whose bytes depend on how its threads were scheduled. Level 3 would save a
# quarter of the size, and take two and a half times as long.
_COMPRESSOR = numcodecs.Zstd(level=1)


class GrowingArray:
    """Writes every chunk, even one of zeros, which zarr would leave out like a lost one."""

    def __init__(self, root: zarr.Group, folder: Path, name: str, like: Array | None) -> None:
        """Create the array for rows `like` these, or with None open the one that is there."""
        self._folder, self.rows = folder / name, 0
        if like is None:
            self.array = zarr.open_array(self._folder, mode="r+", zarr_format=2)
        else:
            row_bytes = math.prod(like.shape[1:]) * like.itemsize
            most_rows = _MAX_CHUNK_FRAMES if like.ndim == 4 else _MAX_CHUNK_ROWS
            self.array = root.create_array(
                name,
                shape=(0, *like.shape[1:]),
                chunks=(int(np.clip(_CHUNK_BYTES // row_bytes, 1, most_rows)), *like.shape[1:]),
                dtype=like.dtype,
                compressors=_COMPRESSOR,
                fill_value=0,
                chunk_key_encoding={"name": "v2", "separator": "/"},
            )
        self._buffer = np.zeros(self.array.chunks, self.array.dtype)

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
            self._buffer[filled:] = 0
            self._write_last()

    def finish(self) -> None:
        """Write all that is left, and the array's length."""
        self.flush()
        self.array.resize((self.rows, *self._buffer.shape[1:]))

    def cut(self, rows: int) -> None:
        """Keep the first `rows` rows of what is on disk, and go on after them."""
        whole, rest = divmod(rows, len(self._buffer))
        self.rows = rows
        if rest:
            self._buffer[:] = self._read(whole)
        kept = {".zarray", ".zattrs", *map(str, range(whole + bool(rest)))}
        for entry in self._folder.iterdir():
            if entry.name not in kept:
                remove(entry)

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
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, since the chunk that it replaces may hold finished episodes.
        partial = self._folder / "partial"
        partial.write_bytes(_COMPRESSOR.encode(self._buffer))
        partial.replace(path)


def remove(path: Path) -> None:
    """Delete a file or a folder."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
