"""Choose the values about whole episodes that a store can take over from a dataset."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from rollbook.core.episode import INITIAL_STATE, Episode
from rollbook.data.formats.store.layout import LABEL_NAME, LABEL_TYPES, SPLIT

_TAKEN = ("episode_ends", "instruction", SPLIT, *LABEL_TYPES)  # by a store's own arrays in `meta/`


def regular_metadata(episodes: Iterable[Episode]) -> tuple[list[str], list[str]]:
    """Give the keys that all episodes have in one type and shape, and then the other keys."""
    layouts: dict[str, Counter[Any]] = {}
    count = 0
    for episode in episodes:
        count += 1
        for key, value in episode.metadata.items():
            layouts.setdefault(key, Counter())[_layout(key, value)] += 1
    layouts.pop(INITIAL_STATE, None)
    groups = {key.partition("/")[0] for key in layouts if "/" in key}
    regular = [
        key
        for key, seen in layouts.items()
        if None not in seen and list(seen.values()) == [count] and key not in groups
    ]
    return regular, [key for key in layouts if key not in regular]


def _layout(key: str, value: Any) -> object:
    """Give the type and shape of a value that a store can keep under `meta/`, or else None."""
    if not re.fullmatch(LABEL_NAME, key, re.ASCII) or key.partition("/")[0] in _TAKEN:
        return None
    if isinstance(value, str):
        return str
    if not isinstance(value, int | float | np.generic | np.ndarray):
        return None
    array = np.asarray(value)
    return (array.dtype, array.shape) if array.size and array.dtype.kind in "biuf" else None
