"""Gymnasium's spaces as Minari writes them in JSON, read without importing either."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.feature import Feature

Space = dict[str, Any]
OBSERVATIONS, ACTIONS = "observations", "actions"
# The key of each space in Minari's metadata, by the key of its values in an episode.
SPACE_KEYS = {OBSERVATIONS: "observation_space", ACTIONS: "action_space"}
UNUSABLE = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def leaves(space: Space, key: str) -> dict[str, Space]:
    """Give the spaces that are no `Tuple` or `Dict`, in order, by their paths below `key`."""
    if space["type"] not in ("Tuple", "Dict"):
        return {key: space}
    found: dict[str, Space] = {}
    for name, part in _parts(space).items():
        found |= leaves(part, f"{key}/{name}")
    return found


def with_leaves(space: Space, key: str, change: Callable[[str, Space], Space]) -> Space:
    """Copy a space, with `change(path, leaf)` in place of each of its `leaves`."""
    if space["type"] not in ("Tuple", "Dict"):
        return change(key, space)
    parts = {
        name: with_leaves(part, f"{key}/{name}", change) for name, part in _parts(space).items()
    }
    return space | {"subspaces": parts if space["type"] == "Dict" else list(parts.values())}


def compact(text: str) -> str:
    """Shorten a space's JSON by giving equal bounds once: a camera's take megabytes."""

    def shorten(_: str, leaf: Space) -> Space:
        if leaf["type"] != "Box":
            return leaf
        distinct = {end: np.unique(leaf[end]).tolist() for end in ("low", "high")}
        return leaf | {end: values[0] for end, values in distinct.items() if len(values) == 1}

    return json.dumps(with_leaves(json.loads(text), "", shorten))


def in_full(leaf: Space) -> Space:
    """Undo `compact` for one leaf."""
    if leaf["type"] != "Box":
        return leaf
    return leaf | {
        end: np.broadcast_to(leaf[end], leaf["shape"]).tolist() for end in ("low", "high")
    }


def shape_of(leaf: Space) -> tuple[int, ...]:
    """Give the shape of one value of a leaf."""
    if leaf["type"] == "MultiBinary":
        return tuple(np.ravel(leaf["n"]).tolist())
    return tuple(np.shape(leaf["nvec"]) if "nvec" in leaf else leaf.get("shape", ()))


def bounds_of(leaf: Space) -> tuple[Array, Array]:
    """Give the lowest and the highest value of a leaf of numbers, in its shape."""
    if leaf["type"] == "Box":
        low, high = leaf["low"], leaf["high"]
    elif leaf["type"] == "MultiBinary":
        low, high = 0, 1
    else:
        low = np.array(leaf.get("start", 0))
        high = low + np.array(leaf["nvec"] if "nvec" in leaf else leaf["n"]) - 1
    shape = shape_of(leaf)
    return np.broadcast_to(np.array(low, float), shape), np.broadcast_to(
        np.array(high, float), shape
    )


def space_of(feature: Feature) -> Space:
    """Make the `Box` that holds a field's values."""
    kind, dtype = feature.dtype.kind, feature.dtype
    widest: tuple[float, float] = (0, 1) if kind == "b" else (-np.inf, np.inf)
    if kind in "iu":
        widest = np.iinfo(dtype).min, np.iinfo(dtype).max
    box: Space = {"type": "Box", "dtype": dtype.name, "shape": list(feature.shape)}
    for end, stated, otherwise in zip(
        ("low", "high"), (feature.low, feature.high), widest, strict=True
    ):
        is_stated = kind == "f" and stated and len(stated) == math.prod(feature.shape)
        box[end] = np.reshape(stated or (), feature.shape).tolist() if is_stated else otherwise
    return in_full(box)


def _parts(space: Space) -> dict[str, Space]:
    if space["type"] == "Dict":
        return dict(space["subspaces"])
    return {f"_index_{number}": part for number, part in enumerate(space["subspaces"])}
