"""Reuse a Minari source's spaces in a Minari export, where they still describe the episodes."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Episode
from rollbook.core.feature import TEXT
from rollbook.core.lazy import pieces
from rollbook.data.formats.columns import Column, joined
from rollbook.data.formats.minari import spaces
from rollbook.data.formats.minari.spaces import ACTIONS, OBSERVATIONS, Space
from rollbook.data.formats.stream import EpisodeStream


class KeptSpace(NamedTuple):
    """A space, and the columns that fill its leaves."""

    space: Space
    columns: dict[str, Column]  # by the leaf's key; each still has its name as its own key


def kept_observations(episodes: EpisodeStream, columns: Sequence[Column]) -> KeptSpace | None:
    """Match the source's observation space with `columns`. None if observations came or went."""
    with suppress(*spaces.UNUSABLE):
        space = json.loads(episodes.merge.metadata[spaces.SPACE_KEYS[OBSERVATIONS]])
        leaves = spaces.leaves(space, OBSERVATIONS)
        matched = {key: _observation(key, leaf, columns) for key, leaf in leaves.items()}
        observed = {column.name for column in columns if column.role in ("observation", "camera")}
        names = [column.name for column in matched.values()]
        if not observed <= set(names) or len(set(names)) < len(names):
            return None
        fitting = {key: matched[key] for key, leaf in leaves.items() if _fits(leaf, matched[key])}
        outside = _outside(
            episodes, leaves, {k: c for k, c in fitting.items() if c.role == "observation"}
        )

        def current(key: str, leaf: Space) -> Space:
            is_true = key in fitting and key not in outside
            return spaces.in_full(leaf) if is_true else spaces.space_of(matched[key].feature)

        return KeptSpace(spaces.with_leaves(space, OBSERVATIONS, current), matched)
    return None


def kept_actions(episodes: EpisodeStream, columns: Sequence[Column]) -> KeptSpace | None:
    """Match the source's action space with the action, or with the parts that make it up."""
    with suppress(*spaces.UNUSABLE):
        space = json.loads(episodes.merge.metadata[spaces.SPACE_KEYS[ACTIONS]])
        leaves, by_name = spaces.leaves(space, ACTIONS), {column.name: column for column in columns}
        matched = {key: by_name[key if len(leaves) > 1 else "action"] for key in leaves}
        if not all(_fits(leaves[key], column) for key, column in matched.items()):
            return None
        if len(leaves) > 1 and not _are_the_action(episodes, [*matched.values()]):
            return None
        if _outside(episodes, leaves, matched):
            return None
        return KeptSpace(
            spaces.with_leaves(space, ACTIONS, lambda _, leaf: spaces.in_full(leaf)), matched
        )
    return None


def _observation(key: str, leaf: Space, columns: Sequence[Column]) -> Column:
    """Find a leaf's column by the names that the reader gives. Raises `KeyError` without one."""
    name, is_text = key.removeprefix(f"{OBSERVATIONS}/"), leaf["type"] == "Text"
    if is_text and name in ("mission", "instruction"):
        return Column("instruction", "instruction", "instruction", TEXT)
    names = ("state", "image") if key == OBSERVATIONS else (key, name)
    for column in columns:
        is_observed = column.role in ("observation", "camera")
        if column.name in names and (column.feature.kind == "text" if is_text else is_observed):
            return column
    raise KeyError(key)


def _fits(leaf: Space, column: Column) -> bool:
    feature, shape = column.feature, spaces.shape_of(leaf)
    if leaf["type"] == "Text" or feature.kind == "text":
        return leaf["type"] == "Text" and feature.kind == "text"
    is_one_choice = column.role == "action" and math.prod(shape) == math.prod(feature.shape) == 1
    is_whole = np.dtype(leaf.get("dtype", "int8")).kind != "f"
    return (shape == feature.shape or is_one_choice) and is_whole == (feature.dtype.kind != "f")


def _are_the_action(episodes: EpisodeStream, parts: Sequence[Column]) -> bool:
    if episodes.features["action"].names != joined(parts).names:
        return False
    return all(
        np.array_equal(
            np.column_stack([part.of(e).reshape(len(e), -1) for part in parts]), e.action
        )
        for e in _maybe_transformed(episodes)
    )


def _outside(
    episodes: EpisodeStream, leaves: Mapping[str, Space], columns: Mapping[str, Column]
) -> set[str]:
    """Name the leaves with values outside their bounds, as a transform may leave them."""
    found: set[str] = set()
    for episode in _maybe_transformed(episodes):
        for key in columns.keys() - found:
            low, high = spaces.bounds_of(leaves[key])
            rows = columns[key].of(episode)
            if any(((piece < low) | (piece > high)).any() for piece in pieces(rows)):
                found.add(key)
    return found


def _maybe_transformed(episodes: EpisodeStream) -> Iterator[Episode]:
    """Yield the episodes that do not come straight from Minari, without their pictures."""
    for dataset in episodes.datasets:
        if dataset.format != "minari":
            yield from dataset.lazy_episodes(cameras=())
