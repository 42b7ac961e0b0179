"""Write a store as a stream, in zarr format 2 so that zarr 2.18 opens it too."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr

from rollbook.core.episode import Array, Episode, Frames
from rollbook.store.layout import FORMAT_VERSION, META_TYPES, ImageLayout

# Large enough that DVC has few files to track, small enough to read one frame quickly.
_CHUNK_BYTES = 8 * 1024 * 1024
_MAX_CHUNK_ROWS = 4096
_MAX_CHUNK_FRAMES = 256
# Not Blosc, whose bytes depend on how its threads were scheduled. Level 3 would save a
# quarter of the size, and take two and a half times as long.
_COMPRESSOR = numcodecs.Zstd(level=1)


class StoreWriter:
    """Appends to a new store, holding at most one chunk of each array in memory."""

    def __init__(self, path: Path, layout: ImageLayout = "chw") -> None:
        self._root = zarr.open_group(path, mode="a", zarr_format=2)
        self._layout = layout
        self._arrays: dict[str, _GrowingArray] = {}
        self._labels: dict[str, dict[str, int]] = {}
        self.steps = 0
        self.episodes = 0

    def add(self, episode: Episode) -> None:
        """Append an episode, with whatever frames it carries."""
        count = len(episode)
        for key, rows in episode.observations.items():
            self._append(f"data/{key}", rows[:count])
            if episode.has_final:
                self._append(f"final/{key}", rows[count:])
        for camera, frames in episode.frames.items():
            self.add_frames(camera, frames[:count])
            if episode.has_final:
                self.add_frames(camera, frames[count:], final=True)
        for key, rows in episode.per_action.items():
            if rows.size:
                self._append(f"data/{key}", rows)
        self.steps += count
        self.episodes += 1
        self._append("meta/episode_ends", np.array([self.steps], np.int64))
        self.add_label("instruction", episode.instruction)
        for key, dtype in META_TYPES.items():
            value = None if key in ("episode_ends", "instruction") else getattr(episode, key)
            if value is not None:
                self._append(f"meta/{key}", np.array([value], dtype))

    def add_label(self, name: str, text: str) -> None:
        """Append an episode's text to `meta/<name>`, as an index into the attribute `<name>s`."""
        indices = self._labels.setdefault(name, {})
        self._append(f"meta/{name}", np.array([indices.setdefault(text, len(indices))], np.int64))

    def add_frames(self, camera: str, frames: Frames, *, final: bool = False) -> None:
        """Append frames, (N, H, W, 3), for episodes that are too large to hold with them."""
        if self._layout == "chw":
            frames = frames.transpose(0, 3, 1, 2)
        self._append(f"{'final' if final else 'data'}/{camera}", frames)

    def finish(
        self,
        attributes: Mapping[str, Any],
        array_attributes: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        """Write the last chunks and the attributes of the root and of arrays, by their path."""
        for array in self._arrays.values():
            array.flush()
        for name, values in (array_attributes or {}).items():
            self._root[name].attrs.update(values)
        own: dict[str, Any] = {f"{name}s": list(texts) for name, texts in self._labels.items()}
        own |= {"format_version": FORMAT_VERSION, "description": own["instructions"][0]}
        self._root.attrs.put(dict(sorted({**attributes, **own}.items())))

    def _append(self, name: str, rows: Array) -> None:
        if name not in self._arrays:
            self._arrays[name] = _GrowingArray(self._root, name, rows)
        self._arrays[name].append(rows)


class _GrowingArray:
    def __init__(self, root: zarr.Group, name: str, like: Array) -> None:
        row_bytes = math.prod(like.shape[1:]) * like.itemsize
        most_rows = _MAX_CHUNK_FRAMES if like.ndim == 4 else _MAX_CHUNK_ROWS
        chunk = (int(np.clip(_CHUNK_BYTES // row_bytes, 1, most_rows)), *like.shape[1:])
        self._array = root.create_array(
            name,
            shape=(0, *chunk[1:]),
            chunks=chunk,
            dtype=like.dtype,
            compressors=_COMPRESSOR,
            fill_value=0,
            chunk_key_encoding={"name": "v2", "separator": "/"},
            # Left out, an all-zero chunk would look just like a lost one.
            config={"write_empty_chunks": True},
        )
        self._buffer = np.empty(chunk, like.dtype)
        self._filled = 0

    def append(self, rows: Array) -> None:
        while len(rows):
            count = min(len(rows), len(self._buffer) - self._filled)
            self._buffer[self._filled : self._filled + count] = rows[:count]
            self._filled += count
            rows = rows[count:]
            if self._filled == len(self._buffer):
                self.flush()

    def flush(self) -> None:
        if self._filled:
            self._array.append(self._buffer[: self._filled])
            self._filled = 0
