"""Fingerprints of first observations, by which a test avoids the starts of the training data."""

import hashlib
from collections.abc import Collection, Mapping

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.names import plain_name
from rollbook.core.parts import is_scene_in_state

Observation = Mapping[str, Array]  # without pictures


def start_fingerprint(task: str, first: Observation) -> str:
    """Hash a first observation, or only its `state` if that shows the whole scene."""
    is_enough = "state" in first and is_scene_in_state(task)
    return _digest({"state": first["state"]} if is_enough else first)


def stored_fingerprints(task: str, first: Observation, *, is_collected: bool) -> list[str]:
    """Hash a stored start in each way that could match, as others keep more or wider numbers."""
    names = [start_fingerprint(task, first)]
    if not is_collected:
        narrow = _narrow(first)
        names += [_digest(narrow), *(_digest({k: v}) for k, v in narrow.items() if "state" in k)]
    return list(dict.fromkeys(names))


def is_among(task: str, first: Observation, fingerprints: Collection[str]) -> bool:
    """Tell whether a simulator's start is one that was stored."""
    return any(start_fingerprint(task, form) in fingerprints for form in (first, _narrow(first)))


def _narrow(first: Observation) -> Observation:
    return {key: values.astype(np.float32) for key, values in first.items()}


def _digest(first: Observation) -> str:
    values = b"".join(first[key].tobytes() for key in sorted(first, key=plain_name))
    return hashlib.sha256(values).hexdigest()[:16]
