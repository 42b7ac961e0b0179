"""Checks on one episode's numbers that need no simulator."""

import hashlib
from collections.abc import Iterator
from itertools import chain

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.lazy import pieces
from rollbook.data.findings import Finding, Severity


def check_finite(episode: Episode, index: int) -> Iterator[Finding]:
    """Find the first NaN or infinity in each field. In depth, where it means unknown, it warns."""
    for name, rows in {**episode.observations, **episode.per_action}.items():
        faults = (~np.isfinite(piece) for piece in pieces(rows))
        counts = np.concatenate([mask.sum(axis=tuple(range(1, mask.ndim))) for mask in faults])
        if counts.any():
            is_vector = getattr(episode.features.get(name), "kind", "vector") == "vector"
            severity: Severity = "error" if is_vector else "warning"
            step, message = int(np.flatnonzero(counts)[0]), f"{name} is not finite"
            dimension = int(np.isfinite(rows[step]).argmin()) if is_vector else None
            count = int(counts.sum())
            yield Finding("finite", severity, message, index, step, name, count, dimension)


def check_action_range(episode: Episode, index: int, low: Array, high: Array) -> Iterator[Finding]:
    """Find the first action outside its bounds, each (A,)."""
    for name, rows in episode.per_action.items():
        if (
            name != "reward"
            and rows.shape[1:] == low.shape
            and len(outside := np.argwhere((rows < low) | (rows > high)))
        ):
            step, column = outside[0]
            bounds = f"[{low[column]:g}, {high[column]:g}]"
            message = f"{name}[{column}] is {rows[step, column]:.6g}, outside {bounds}"
            values = rows[tuple(outside.T)]
            beyond = np.maximum(low[outside[:, 1]] - values, values - high[outside[:, 1]])
            if (worst := int(beyond.argmax())) and beyond[worst] > beyond[0]:
                at, which = outside[worst]
                message += f"; the farthest is {name}[{which}], {values[worst]:.6g} at step {at}"
            place = index, int(step), name
            yield Finding("action_range", "error", message, *place, values[worst], int(column))


def fingerprint(*arrays: Array) -> bytes:
    """Hash arrays, to tell whether two episodes share them."""
    digest = hashlib.sha256()
    for piece in chain.from_iterable(map(pieces, arrays)):
        digest.update(piece.tobytes())
    return digest.digest()
