"""The `log` that a user's `train` function may ask for."""

import json
import math
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import SupportsFloat

from rollbook.core.display import printable
from rollbook.core.errors import UsageError, shorten
from rollbook.core.tables import write_csv

_SECONDS_BETWEEN_LINES = 2


class TrainingLog:
    """Shows figures on stderr as they come, and keeps them for the learning curve."""

    def __init__(self, label: str, file: Path, resumed: bool) -> None:
        """`file` holds the figures of the tries so far, which count if this one is `resumed`."""
        self._label, self._file, self._shown_at = label, file, -math.inf
        if not resumed:
            file.unlink(missing_ok=True)

    def __call__(self, step: int, **figures: SupportsFloat) -> None:
        """Note figures, such as `loss=0.1`, at a step of the training."""
        try:
            row = {"step": int(step)} | {name: float(value) for name, value in figures.items()}
        except (TypeError, ValueError):
            raise UsageError(
                f"log takes a step and numbers by name, found {shorten((step, figures))}"
            ) from None
        with self._file.open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps(row)}")  # so that a line cut by a kill stays apart
        if time.monotonic() - self._shown_at > _SECONDS_BETWEEN_LINES:
            shown = "".join(f", {name} {row[name]:.4g}" for name in figures)
            print(printable(f"{self._label}: step {step}{shown}"), file=sys.stderr, flush=True)
            self._shown_at = time.monotonic()

    def save_as_curve(self, path: Path) -> None:
        """Write a row for each step, unless `train` has written a curve of its own."""
        if path.exists() or not self._file.exists():
            return
        rows: dict[int, dict[str, float]] = {}
        for line in self._file.read_text(encoding="utf-8").splitlines():
            with suppress(json.JSONDecodeError):
                row = json.loads(line)
                rows.setdefault(row["step"], {}).update(row)  # a resumed try repeats some steps
        columns = list(dict.fromkeys(name for row in rows.values() for name in row))
        write_csv(path, [dict.fromkeys(columns) | rows[step] for step in sorted(rows)], columns)
