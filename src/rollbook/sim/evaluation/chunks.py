"""Ask a policy for actions, which may come several steps at a time."""

import math
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.core.errors import DataError, shorten
from rollbook.core.policy import Policy


class Chunks:
    """Plays `execute` actions of each chunk, by default all, before it asks again."""

    def __init__(
        self,
        policy: Policy,
        count: int,
        shape: tuple[int, ...],
        execute: int | None,
        dtype: Any = np.float32,
    ) -> None:
        """`count` episodes take actions of `shape`, which the policy may also give flat."""
        if limit_chunks := getattr(policy, "limit_chunks", None):  # it plays its chunks itself
            limit_chunks(execute)
            execute = None
        self._policy, self._count, self._execute = policy, count, execute
        self._dtype = dtype
        self._width = math.prod(shape)
        self._shapes = {shape, (self._width,)}
        self._planned: deque[Floats] = deque()

    def next(self, observations: Mapping[str, Array], where: str) -> Floats:
        """Give this step's actions, (B, A)."""
        if not self._planned:
            chunk = self._as_chunk(self._policy.act(observations), where)
            if chunk.shape[1] < (self._execute or 1):
                raise DataError(
                    f"{where}: execute is {self._execute}, and the policy gave a chunk of "
                    f"{chunk.shape[1]}"
                )
            self._planned.extend(chunk.swapaxes(0, 1)[: self._execute])
        return self._planned.popleft()

    def _as_chunk(self, given: object, where: str) -> Floats:
        found = ""
        with suppress(TypeError, ValueError, RuntimeError), np.errstate(over="ignore"):
            actions = np.array(given, self._dtype)
            shape = actions.shape
            is_single = shape[1:] in self._shapes or (len(shape), self._width) == (1, 1)
            is_chunk = len(shape) > 2 and shape[2:] in self._shapes
            found = f"the shape {shape}" if shape else ""
            if shape[:1] == (self._count,) and actions.size and (is_single or is_chunk):
                if np.isfinite(actions).all():
                    return actions.reshape(self._count, -1, self._width)
                found = "NaN or infinity"
        raise DataError(
            f"{where}: the policy gave {found or shorten(given)}; expected finite actions of shape "
            f"{(self._count, self._width)}, or a chunk of K as ({self._count}, K, {self._width})"
        )
