"""A training's log: a file with one JSON object a line, such as `{"step": 100, "loss": 0.25}`.

`log` appends to it, and so does a command. All that shows figures reads them from there.
"""

import json
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, SupportsFloat

from rollbook.core.errors import UsageError, shorten

MAX_LINE_BYTES = 2**16
_WORDS_FOR_TIMES = {
    *("time", "timestamp", "elapsed", "duration", "eta", "fps", "throughput"),
    *("ms", "sec", "secs", "second", "seconds", "minutes", "hours"),
}


class Row(NamedTuple):
    """One line of a log."""

    step: int
    figures: dict[str, float]
    total_steps: int | None
    logged_at: float

    @classmethod
    def of(cls, values: Any) -> Self:
        """Check the keys of a line, and raise a `UsageError` unless all are numbers."""
        try:
            figures = dict(values)
            step, total = int(figures.pop("step")), figures.pop("total_steps", None)
            logged_at = float(figures.pop("logged_at", time.time()))
            if not 0 <= step < 2**63:
                raise ValueError
            numbers = {name: float(value) for name, value in figures.items() if value is not None}
            return cls(step, numbers, None if total is None else int(total), logged_at)
        except (TypeError, ValueError, KeyError, OverflowError):
            raise UsageError(
                f"a log takes a `step` from 0 and single numbers by name, found {shorten(values)}"
            ) from None


@dataclass(frozen=True)
class Log:
    """What `train` gets as `log`. Any thread or process of the training may call it."""

    file: Path

    def __call__(
        self, step: int, *, total_steps: int | None = None, **figures: SupportsFloat
    ) -> None:
        """Note figures, such as `loss=0.1`, at a step of the training.

        Args:
            step: The number of steps taken so far.
            total_steps: How many there will be. Stated once, it gives the bar and the time left.
            **figures: Numbers, or tensors of one element.

        """
        # torch warns of reading a tensor that needs gradients, as a loss does.
        plain = {k: v.detach() if hasattr(v, "detach") else v for k, v in figures.items()}
        row = Row.of({"step": step, "total_steps": total_steps, **plain})
        known = {"total_steps": row.total_steps} if row.total_steps else {}
        line = json.dumps({"step": row.step, **row.figures, **known, "logged_at": row.logged_at})
        if len(line) >= MAX_LINE_BYTES:
            raise UsageError(f"the figures of one step take more than {MAX_LINE_BYTES} bytes")
        with self.file.open("a", encoding="utf-8") as file:
            file.write(line + "\n")


def is_about_time(name: str) -> bool:
    """Tell by its name whether a figure is a time or a speed, and so differs from run to run."""
    first, *others = re.split(r"[\W_]+", name.lower())
    return not _WORDS_FOR_TIMES.isdisjoint([first, *others]) or others[-1:] == ["s"]


def curve_of(rows: Iterable[Row]) -> list[dict[str, float | None]]:
    """Give a table with a row for each step, without the times.

    A resumed try repeats some steps, and its figures then count.
    """
    by_step: dict[int, dict[str, float]] = {}
    for row in rows:
        by_step.setdefault(row.step, {}).update(row.figures)
    names = dict.fromkeys(name for step in sorted(by_step) for name in by_step[step])
    columns = [name for name in names if not is_about_time(name)]
    return [
        {"step": step} | {name: figures.get(name) for name in columns}
        for step, figures in sorted(by_step.items())
        if not figures.keys().isdisjoint(columns)
    ]
