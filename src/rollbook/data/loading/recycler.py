"""Image batches in memory that earlier batches are done with.

The kernel clears each fresh page, which for a large batch takes longer than filling it.
"""

import math
import weakref
from collections import deque

import numpy as np

from rollbook.core.episode import Floats
from rollbook.kernels.lanes import aligned


class Recycler:
    """Hands out arrays of up to one size, and takes each back once nothing refers to it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._free: deque[memoryview] = deque(maxlen=2)

    def empty(self, shape: tuple[int, ...]) -> Floats:
        """Give an uninitialised float32 array of this shape."""
        memory = self._free.pop() if self._free else aligned((self._size,), np.float32).data
        # Every view and tensor keeps this array alive, since its own base is no array.
        flat = np.frombuffer(memory, np.float32, math.prod(shape))
        weakref.finalize(flat, self._free.append, memory)
        return flat.reshape(shape)
