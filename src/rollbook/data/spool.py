"""Episodes that can be made only once, kept in a temporary file to be gone through again."""

import os
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numcodecs

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode, Frames
from rollbook.core.errors import DataError
from rollbook.core.feature import features_of

_COMPRESSOR = numcodecs.Zstd(level=1)


class Spool(Dataset):
    """The file has no name, so nothing else can have written the pickles in it."""

    format = "spool"

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.path = name, Path(name)
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - `close` does
        self._places: list[dict[str | None, tuple[int, int]]] = []
        self._splits: list[str | None] = []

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
        parts: dict[str | None, Any] = {None: replace(episode, frames={}, features=known)}
        parts.update(episode.frames.items())
        self._places.append({name: self._write(value) for name, value in parts.items()})
        self._splits.append(episode.split)

    def finish(self) -> None:
        """Make it ready to be read."""
        self._file.flush()
        self.splits = [each or "train" for each in self._splits] if any(self._splits) else None

    def close(self) -> None:
        """Free the file."""
        self._file.close()

    def episode(self, index: int, cameras: Any = None) -> Episode:
        """Read an episode, with its own features where they differ from the first's."""
        episode, own = super().episode(index, cameras), self._record(index).features
        return replace(episode, features=own) if own else episode

    def _record(self, index: int) -> Episode:
        record: Episode = self._read(*self._places[index][None])
        return record

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        frames: Frames = self._read(*self._places[index][camera])[rows]
        return frames

    def _write(self, value: object) -> tuple[int, int]:
        return self._file.tell(), self._file.write(_COMPRESSOR.encode(pickle.dumps(value, 5)))

    def _read(self, offset: int, size: int) -> Any:
        return pickle.loads(_COMPRESSOR.decode(os.pread(self._file.fileno(), size, offset)))
