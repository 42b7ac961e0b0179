"""One transform with its options: checking it, and applying it to an episode."""

import inspect
from collections.abc import Mapping
from typing import Any

from rollbook.core.episode import Episode
from rollbook.core.errors import DataError, UsageError, shorten
from rollbook.core.registry import TRANSFORMS, resolve


def check_step(name: str, options: Mapping[str, Any]) -> None:
    """Refuse a transform that is unknown, or options that it does not take."""
    signature = inspect.signature(resolve(TRANSFORMS.get(name)))
    try:
        signature.bind(None, **options)
    except TypeError as error:
        raise UsageError(f"the transform {name}: {error}") from None


def apply(name: str, episode: Episode, options: Mapping[str, Any]) -> Episode | None:
    """Give the new episode, and refuse one whose fields do not fit together."""
    result = resolve(TRANSFORMS.get(name))(episode, **options)
    if result is None:
        return None
    if not isinstance(result, Episode) or not len(result):
        raise UsageError(
            f"the transform {name} gave {shorten(result)}; expected an Episode or None"
        )
    wanted = [(result.observations, result.rows), (result.frames, result.rows)]
    for fields, count in (*wanted, (result.per_action, len(result))):
        for key, rows in fields.items():
            if len(rows) != count:
                raise DataError(
                    f"the transform {name} gave {len(rows)} rows of {key} for {len(result)} "
                    f"actions; expected {count}"
                )
    return result
