"""Compare the statistics that a dataset states with those of its values."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from rollbook.core.episode import Episode
from rollbook.core.lazy import pieces
from rollbook.data.findings import Finding
from rollbook.data.statistics import Moments

# Writers sum in float32, and average their episodes' quantiles, which only need to lie in range.
_OF_SPREAD, _OF_SIZE = 0.05, 2e-3


def moments_of(episode: Episode, names: Mapping[str, Any]) -> dict[str, Moments]:
    """Summarise those of an episode's fields of numbers that are among `names`."""
    fields = {**episode.observations, **episode.per_action, **episode.extras}
    chosen = {name: rows for name, rows in fields.items() if name in names and rows.dtype != object}
    moments: dict[str, Moments] = {}
    for name, rows in chosen.items():
        # A wide field, such as depth, may have one figure for all its values, which is not checked.
        if any(_count_numbers(figure) == rows[:1].size for figure in names[name].values()):
            for piece in pieces(rows):
                moments[name] = Moments.of(piece.reshape(len(piece), -1)).joined(moments.get(name))
    return moments


def _count_numbers(figure: Any) -> int:
    return sum(map(_count_numbers, figure)) if isinstance(figure, list) else 1


def check_statistics(
    stated: Mapping[str, Mapping[str, Any]], found: Mapping[str, Moments], index: int | None
) -> Iterator[Finding]:
    """Report, for each field, the first stated statistic that its values contradict."""
    for name, moments in found.items():
        true = {key: np.array(figure, float) for key, figure in moments.figures.items()}
        size = np.maximum(np.abs(true["min"]), np.abs(true["max"]))
        slack = _OF_SPREAD * true["std"] + _OF_SIZE * size + 1e-6
        for key in sorted(stated[name].keys() - {"count"}, key=lambda key: (key != "mean", key)):
            with suppress(TypeError, ValueError):
                claimed = np.array(stated[name][key], float).reshape(size.shape)
                nearest = true.get(key, claimed.clip(true["min"], true["max"]))
                is_wrong = np.abs(claimed - nearest) > slack
                if key == "std":  # some divide by one less
                    other = nearest * (moments.counts / (moments.counts - 1).clip(min=1)) ** 0.5
                    is_wrong &= np.abs(claimed - other) > slack
                if is_wrong.any():
                    place = int(is_wrong.argmax())
                    truth = f"is {nearest[place]:.4f}" if key in true else "lies outside the data"
                    message = (
                        f"the {key} of {name}[{place}] is given as {claimed[place]:.4f} and {truth}"
                    )
                    gap = claimed[place] - nearest[place]
                    yield Finding("statistics", "error", message, index, None, name, gap, place)
                    break
