"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(
    path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None
) -> None:
    """Write rows. A text that a spreadsheet would run as a formula gets a leading apostrophe."""
    rows = list(rows)
    names = list(columns or dict.fromkeys(name for row in rows for name in row))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_inert, names))
        writer.writerows([_inert(row.get(name)) for name in names] for row in rows)


def read_csv(path: Path) -> list[dict[str, Any]]:
    """Read the rows that `write_csv` wrote. A column is text unless all its cells are alike."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file, restval="")
        rows, names = list(reader), reader.fieldnames or ()
    columns = {name: _typed([row[name] for row in rows]) for name in names}
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _typed(cells: list[str]) -> list[Any]:
    if set(cells) <= {"True", "False"}:
        return [cell == "True" for cell in cells]
    for kind in (int, float) if "_" not in "".join(cells) else ():  # which Python takes in numbers
        with suppress(ValueError):
            return [kind(cell) for cell in cells]
    return cells


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return None if value != value else value  # NaN is an empty cell
    # Left bare, a carriage return would start a row of its own.
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
