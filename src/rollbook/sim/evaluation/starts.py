"""Fingerprints of first observations, by which a test avoids the starts of the training data."""

import hashlib
from collections.abc import Collection, Mapping

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.names import plain_name
from rollbook.core.registry import TASKS

Start = Mapping[str, Array]  # without pictures


def start_fingerprint(task: str, first: Start) -> str:
    """Name a start: by `state`, if that shows all."""
    known = TASKS.find(task)
    return _digest(
        {"state": first["state"]} if known and known.layout and "state" in first else first
    )


def stored_fingerprints(task: str, first: Start, *, is_collected: bool) -> list[str]:
    """Name a stored start. Somebody else may have kept more fields, or wider floats."""
    names = [start_fingerprint(task, first)]
    if not is_collected:
        narrow = _narrow(first)
        names += [_digest(narrow), *(_digest({k: v}) for k, v in narrow.items() if "state" in k)]
    return list(dict.fromkeys(names))


def is_among(task: str, first: Start, fingerprints: Collection[str]) -> bool:
    """Tell whether a simulator's start is one that was stored."""
    return any(start_fingerprint(task, each) in fingerprints for each in (first, _narrow(first)))


def _narrow(first: Start) -> Start:
    return {key: values.astype(np.float32) for key, values in first.items()}


def _digest(first: Start) -> str:
    values = b"".join(first[key].tobytes() for key in sorted(first, key=plain_name))
    return hashlib.sha256(values).hexdigest()[:16]
