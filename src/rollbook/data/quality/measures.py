"""The numbers that describe each episode, for conditions, tables and downloads."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from rollbook.core.episode import Array
from rollbook.core.errors import DataError
from rollbook.core.tables import write_csv

MEASURES_FILE = "measures.csv"  # beside a validation report
# Each measure's name, and its heading in a table.
MEASURES = {
    "path_length": "Path length",
    "smoothness": "Smoothness",
    "idle_share": "Idle share",
    "lag": "Lag",
    "nearest_distance": "Distance to nearest",
    "nearest_episode": "Nearest",
}
Measures = dict[str, float | None]  # of one episode. None where it cannot be measured


def rounded_rows(columns: Mapping[str, Array]) -> Iterator[Measures]:
    """Yield each episode's measures, to four digits."""
    for values in zip(*(columns[name].tolist() for name in MEASURES), strict=True):
        yield {name: _rounded(name, value) for name, value in zip(MEASURES, values, strict=True)}


def write_measures(folder: Path, measures: Iterable[Measures]) -> None:
    """Save a row for each episode."""
    rows = ({"episode": index, **row} for index, row in enumerate(measures))
    write_csv(folder / MEASURES_FILE, rows, ("episode", *MEASURES))


def read_measures(folder: Path) -> list[Measures]:
    """Undo `write_measures`."""
    try:
        with (folder / MEASURES_FILE).open(encoding="utf-8", newline="") as file:
            return [
                {name: _rounded(name, float(row[name] or "nan")) for name in MEASURES}
                for row in csv.DictReader(file)
            ]
    except (OSError, LookupError, ValueError) as error:
        raise DataError(f"cannot read {folder / MEASURES_FILE}: {error!r}") from None


def _rounded(name: str, value: float) -> float | None:
    if not math.isfinite(value):
        return None
    if name == "nearest_episode":
        return int(value)
    return float(f"{round(value, 2) if name == 'lag' else value:z.4g}")
