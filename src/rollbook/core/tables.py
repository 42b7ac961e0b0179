"""CSV files that are safe to open in a spreadsheet."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(
    path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None
) -> None:
    """Write rows. A text that a spreadsheet would run as a formula gets a leading apostrophe."""
    cells = [{name: _inert(value) for name, value in row.items()} for row in rows]
    path.parent.mkdir(parents=True, exist_ok=True)
    # As objects, or a column of whole numbers with a gap would turn to floats.
    pd.DataFrame(cells, columns=columns, dtype=object).to_csv(
        path, index=False, lineterminator="\n"
    )


def read_csv(path: Path) -> list[dict[str, Any]]:
    """Read the rows that `write_csv` wrote."""
    rows: list[dict[str, Any]] = pd.read_csv(path, keep_default_na=False).to_dict("records")
    return rows


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # Left bare, a carriage return would start a row of its own.
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
