"""Lists of episodes' indices, which can be written with ranges: `"0-499, 600"`."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from rollbook.core.dataset import MAX_EPISODES
from rollbook.core.errors import UsageError, shorten


def has_ranges(value: Any) -> bool:
    """Tell whether a parameter is a text of ranges, and so no count."""
    return isinstance(value, str) and bool(re.search(r"\d\s*[-,]", value))


def unfolded(value: Any) -> Any:
    """Turn a text of ranges, or a list that has some, into indices. Anything else stays."""
    if not (has_ranges(value) or isinstance(value, list)):
        return value
    indices: list[Any] = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, str):
            indices.append(item)
            continue
        for part in filter(str.strip, item.split(",")):
            found = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
            if not found or not (span := range(int(found[1]), int(found[2] or found[1]) + 1)):
                raise UsageError(f"expected an index or a range such as 5-9, found {shorten(part)}")
            if len(indices) + len(span) > MAX_EPISODES:
                raise UsageError(f"it lists more than the limit of {MAX_EPISODES} episodes")
            indices += span
    return indices


def folded(indices: Iterable[int]) -> str:
    """Write indices as a text of ranges, which includes both ends of each."""
    parts = []
    for _, run in groupby(enumerate(sorted(indices)), lambda pair: pair[1] - pair[0]):
        first, *rest = (index for _, index in run)
        parts.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ",".join(parts)
