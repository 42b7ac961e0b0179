"""Decoded frames, before any crop, so that caching never freezes the augmentation."""

import threading
from collections import OrderedDict
from collections.abc import Sequence

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Frames


class FrameCache:
    """Keeps the frames used last, up to a number of bytes. Safe for threads."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._frames: OrderedDict[tuple[Dataset, int, str, int], Frames] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(
        self, dataset: Dataset, episode: int, camera: str, rows: Sequence[int], soon: Sequence[int]
    ) -> list[Frames]:
        """Give the frames `rows`. If any must be read, those of `soon`, around them, are too."""
        with self._lock:
            keys = {row: (dataset, episode, camera, row) for row in soon}
            found = {row: self._frames[key] for row, key in keys.items() if key in self._frames}
            for row in found:
                self._frames.move_to_end(keys[row])
        if any(row not in found for row in rows):
            missing = [row for row in soon if row not in found]
            block = dataset.rows(episode, camera, missing[0], missing[-1] + 1)
            # Copies, since a view would keep the whole block in memory.
            fresh = {row: block[row - missing[0]].copy() for row in missing}
            found |= fresh
            with self._lock:
                for row, frame in fresh.items():
                    self._bytes += 0 if keys[row] in self._frames else frame.nbytes
                    self._frames[keys[row]] = frame
                while self._bytes > self.capacity:
                    self._bytes -= self._frames.popitem(last=False)[1].nbytes
        return [found[row] for row in rows]
