"""Decoded frames, before any crop, so that caching never freezes the augmentation."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Frames


class FrameCache:
    """Keeps the frames used last, up to a number of bytes. Safe for threads."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._frames: OrderedDict[tuple[Dataset, int, str, int], Frames] = OrderedDict()
        self._bytes = 0
        self._views: dict[int, int] = {}  # the number of frames kept of each block, by its id
        self._lock = threading.Lock()

    def get(
        self, dataset: Dataset, episode: int, camera: str, rows: Sequence[int], soon: Sequence[int]
    ) -> list[Frames]:
        """Give the frames `rows`. On a miss, also read and cache `soon`, the rows around them."""
        with self._lock:
            keys = {row: (dataset, episode, camera, row) for row in soon}
            found = {row: self._frames[key] for row, key in keys.items() if key in self._frames}
            for row in found:
                self._frames.move_to_end(keys[row])
        if any(row not in found for row in rows):
            missing = [row for row in soon if row not in found]
            block = dataset.rows(episode, camera, missing[0], missing[-1] + 1)
            fresh = {row: block[row - missing[0]] for row in missing}
            # A view keeps all that it was cut from in memory, until the last such view is gone.
            if len(missing) < len(block) or not (block.flags.owndata and block.flags.c_contiguous):
                fresh = {row: frame.copy() for row, frame in fresh.items()}
            found |= fresh
            with self._lock:
                for row, frame in fresh.items():
                    if keys[row] not in self._frames:
                        self._frames[keys[row]] = frame
                        self._count(frame, 1)
                while self._bytes > self.capacity:
                    self._count(self._frames.popitem(last=False)[1], -1)
        return [found[row] for row in rows]

    def _count(self, frame: Frames, change: int) -> None:
        block: Any = frame if frame.base is None else frame.base
        before = self._views.pop(id(block), 0)
        self._bytes += block.nbytes * (bool(before + change) - bool(before))
        if before + change:
            self._views[id(block)] = before + change
