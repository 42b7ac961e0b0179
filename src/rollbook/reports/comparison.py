"""Agents side by side, each with its difference from a baseline on the same starts."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.core.errors import DataError
from rollbook.sim.evaluation.outcomes import Outcomes, difference, read_outcomes

_RUN = re.compile(r"seed-\d+")


def compare(first: Path | str, second: Path | str) -> dict[str, Any]:
    """Give the score of `first` minus that of `second`, with a 95% interval.

    Episodes are paired by their initial states. The result also has each task and tier.

    Args:
        first: An evaluation's folder, or a folder with a `seed-N` for each training seed.
        second: The evaluation or evaluations to subtract, in either form.

    """
    ours, theirs = (
        read_outcomes(str(path), evaluations_in(Path(path))) for path in (first, second)
    )
    sides = {
        side: {"path": outcomes.name, "seeds": len(outcomes.values), **outcomes.scores}
        for side, outcomes in {"first": ours, "second": theirs}.items()
    }
    return {"metric": ours.metric, **difference(ours, theirs), **sides}


def evaluations_in(folder: Path) -> list[Path]:
    """List each seed's main evaluation, or the folder itself."""
    runs = sorted(run for run in folder.glob("seed-*") if _RUN.fullmatch(run.name))
    return runs or [folder]


def rows_of(
    entries: Sequence[Mapping[str, Any]], outcomes: Sequence[Outcomes], baseline: str
) -> list[dict[str, Any]]:
    """Give each entry its `scores`, and its `difference` from the entry that it is set `against`.

    That is the baseline's first point with the same values of the keys that both sweep. The
    baseline's own points are set against its first. If they cannot be paired, `refusal` says why.
    """
    bases = [n for n, entry in enumerate(entries) if entry["agent"] == baseline] or [0]
    rows = []
    for number, (entry, own) in enumerate(zip(entries, outcomes, strict=True)):
        alike = (
            base
            for base in bases
            if all(
                entry["values"].get(key, value) == value
                for key, value in entries[base]["values"].items()
            )
        )
        base = bases[0] if number in bases else next(alike, bases[0])
        row = {**entry, "scores": own.scores, "against": "", "difference": None, "refusal": ""}
        if base != number:
            row["against"] = outcomes[base].name
            try:
                row["difference"] = difference(own, outcomes[base])
            except DataError as error:
                row["refusal"] = str(error)
        rows.append(row)
    return rows


def lines_along(
    key: str, rows: Sequence[Mapping[str, Any]]
) -> dict[str, list[tuple[Any, Mapping[str, Any]]]]:
    """Group the rows that sweep `key` into lines, each with its other values fixed."""
    lines = defaultdict(list)
    for row in (row for row in rows if key in row["values"]):
        others = (f"{name}={value}" for name, value in row["values"].items() if name != key)
        lines[" ".join([row["agent"], *others])].append((row["values"][key], row["scores"]))
    return lines
