"""A dataset in a temporary file, for episodes that come from a one-pass iterator."""

import os
import pickle
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numcodecs
import numpy as np

from rollbook.core import lazy
from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.errors import DataError
from rollbook.core.feature import Features, features_of

_COMPRESSOR = numcodecs.Zstd(level=1)


def pictures_of(episode: Episode, features: Features) -> dict[str, Array]:
    """Pick an episode's large fields: its frames, and depth and the like."""
    observed = episode.observations.items()
    large = {k: rows for k, rows in observed if features[k].kind != "vector" or lazy.is_lazy(rows)}
    return {**large, **episode.frames}


class _Pieces(NamedTuple):
    """Where an array lies in the file, cut as `lazy.pieces` cuts it."""

    places: list[tuple[int, int]]
    shape: tuple[int, ...]
    dtype: Any


class Spool(Dataset):
    """Call `add` for each episode, then `finish`, and read it like any dataset.

    Its file has no name, so nothing else can have written the pickles in it.
    """

    format = "spool"

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.path = name, Path(name)
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - `close` does
        self._places: list[tuple[int, int]] = []  # of each episode without its pictures
        self._pictures: list[dict[str, _Pieces | Array]] = []  # frames, depth and the like
        self._splits: list[str | None] = []
        self._original_indices: list[int] = []

    def __len__(self) -> int:
        return len(self._places)

    def add(self, episode: Episode) -> None:
        """Append an episode."""
        found, where = features_of(episode), f"{self.name}, episode {len(self)}"
        if not self._places:
            self.features, self.fps = found, episode.fps
        if episode.fps != self.fps:
            raise DataError(f"{where} has {episode.fps} fps, and the first has {self.fps}")
        if set(episode.frames) != set(self.cameras):
            raise DataError(
                f"{where} has the cameras {[*episode.frames]}, and the first {[*self.cameras]}"
            )
        known = {} if found == self.features else found
        pictures = pictures_of(episode, found)
        drawn = pictures.keys() - episode.frames.keys()
        observations = {**episode.observations, **dict.fromkeys(drawn, np.empty(0))}
        record = replace(episode, observations=observations, frames={}, features=known)
        self._pictures.append({name: self._keep(rows) for name, rows in pictures.items()})
        self._original_indices.append(episode.provenance.index if episode.provenance else len(self))
        self._places.append(self._write(record))
        self._splits.append(episode.split)

    def finish(self) -> None:
        """End the writing, so that the episodes can be read."""
        self._file.flush()
        self.splits = [split or "train" for split in self._splits] if any(self._splits) else None
        self.original_indices = self._original_indices

    def close(self) -> None:
        """Delete the temporary file."""
        self._file.close()

    def lazy_episode(self, index: int, cameras: Any = None) -> Episode:
        """Read an episode, with its own features where they differ from the first's."""
        episode = super().lazy_episode(index, cameras)
        own = self._read(*self._places[index]).features
        return replace(episode, features=own) if own else episode

    def _record(self, index: int) -> Episode:
        record: Episode = self._read(*self._places[index])
        pictures = self._pictures[index]
        observations = {
            name: self._array(pictures[name]) if name in pictures and not rows.size else rows
            for name, rows in record.observations.items()
        }
        return replace(record, observations=observations)

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        return np.asarray(self._array(self._pictures[index][camera])[rows])

    def _keep(self, rows: Array) -> _Pieces | Array:
        """Write an array, unless it is lazy, and so takes no memory and can be read again."""
        if lazy.is_lazy(rows):
            return rows
        return _Pieces([self._write(piece) for piece in lazy.pieces(rows)], rows.shape, rows.dtype)

    def _array(self, kept: _Pieces | Array) -> Array:
        if not isinstance(kept, _Pieces):
            return kept
        return lazy.lazy_rows(partial(self._read_rows, kept), kept.shape, kept.dtype, self.name)

    def _read_rows(self, kept: _Pieces, start: int, stop: int) -> Array:
        step = lazy.rows_per_piece(kept.shape[1:], kept.dtype)
        parts = [
            self._read(*kept.places[number])[max(start - number * step, 0) : stop - number * step]
            for number in range(start // step, -(-stop // step))
        ]
        return np.asarray(parts[0]) if len(parts) == 1 else np.concatenate(parts)

    def _write(self, value: object) -> tuple[int, int]:
        return self._file.tell(), self._file.write(_COMPRESSOR.encode(pickle.dumps(value, 5)))

    def _read(self, offset: int, size: int) -> Any:
        return pickle.loads(_COMPRESSOR.decode(os.pread(self._file.fileno(), size, offset)))
