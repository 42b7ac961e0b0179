"""An episode's numbers over its steps, as lines that the player's cursor runs through."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from rollbook.core.episode import Array

HEIGHT = 1000  # of a chart, in its own units. One step is one unit wide
MOST_COLUMNS = 64  # of a field. Those with faults are shown as well
_LINES_IN_A_CHART = 8


def charts_of(
    field: str, rows: Array, names: Sequence[str] | None, faulty: Collection[int] = ()
) -> Iterator[dict[str, Any]]:
    """Yield a chart for each few columns of a field, (T, ...)."""
    columns = rows.reshape(len(rows), -1).T
    if len(names or ()) != len(columns):
        names = [f"[{n}]" for n in range(len(columns))] if len(columns) > 1 else [field]
    suspects = {*faulty, *np.flatnonzero(~np.isfinite(columns).all(axis=1))[:MOST_COLUMNS].tolist()}
    shown = sorted(
        {*range(min(len(columns), MOST_COLUMNS)), *(n for n in suspects if n < len(columns))}
    )
    for first in range(0, len(shown), _LINES_IN_A_CHART):
        some = shown[first : first + _LINES_IN_A_CHART]
        values = columns[some].astype(float)
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
        with np.errstate(invalid="ignore"):  # in halves, which cannot overflow
            shares = (
                (values / 2 - low / 2) / (high / 2 - low / 2) if high > low else values * 0 + 0.5
            )
        is_last = some[-1] == shown[-1]
        yield {
            "field": field,
            "range": f"{some[0]} to {some[-1]}" if len(shown) > _LINES_IN_A_CHART else "",
            "left_out": len(columns) - len(shown) if is_last else 0,
            "low": f"{low:.4g}",
            "high": f"{high:.4g}",
            "lines": [
                {
                    "name": (names or ())[n],
                    "path": _path(line),
                    "values": " ".join(f"{v:.5g}" for v in own.tolist()),
                }
                for n, line, own in zip(some, shares, values, strict=True)
            ],
        }


def _path(shares: Array) -> str:
    """Join the points, with a gap where one is not finite. A lone point still shows as a dot."""
    parts, is_down = [], False
    for step, share in enumerate(shares.tolist()):
        if math.isfinite(share):
            point = f"{step} {round(HEIGHT * (1 - share))}"
            parts.append(f" {point}" if is_down else f"M{point}h0L{point}")
        is_down = math.isfinite(share)
    return "".join(parts)
