"""Gymnasium's spaces as features, and their values as arrays."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rollbook.core.errors import UsageError
from rollbook.core.feature import PER_ACTION, Feature
from rollbook.core.names import plain_name

_NUMBERS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_LEAST_IMAGE_SIDE = 8


class ObservedArray(NamedTuple):
    """One array of an observation."""

    keys: tuple[Any, ...]  # the keys that lead to it through dicts and tuples
    feature: Feature


def observation_arrays(space: Any) -> dict[str, ObservedArray]:
    """Name a single array `state`, and the entries of a `Dict` by their keys, joined by `_`."""
    arrays: dict[str, ObservedArray] = {}
    for keys, leaf in _leaves(space, ()):
        words = map(str, keys if isinstance(space, spaces.Dict) else ("state", *keys))
        name = "_".join(words)
        name = name if re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII) else plain_name(name)
        if name in (*arrays, *PER_ACTION, "instruction"):
            raise UsageError(
                f"an observation cannot be stored as {name}, which is taken; rename it"
            )
        shape = leaf.shape or (1,)
        # Gymnasium has no space for pictures. This is how its own wrappers lay them out.
        is_picture = leaf.dtype == np.uint8 and shape[2:] == (3,) and bool(keys)
        if is_picture and min(shape[:2]) >= _LEAST_IMAGE_SIDE:
            arrays[name] = ObservedArray(keys, Feature.image(name, *shape[:2]))
        else:
            arrays[name] = ObservedArray(keys, Feature("vector", leaf.dtype, shape))
    return arrays


def action_feature(space: Any) -> Feature:
    """Describe actions as they are stored: flat, in float32."""
    if not isinstance(space, _NUMBERS):
        raise UsageError(f"actions must be one array, such as a Box, and not {space}")
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        low, high = space.start, space.start + counts - 1
    lows, highs = (tuple(np.ravel(end).astype(np.float32).tolist()) for end in (low, high))
    return Feature("vector", np.float32, (len(lows),), low=lows, high=highs)


def _leaves(space: Any, keys: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _leaves(part, (*keys, key))
    elif isinstance(space, _NUMBERS):
        yield keys, space
    else:
        raise UsageError(f"observations must be arrays of numbers, and not {space}")
