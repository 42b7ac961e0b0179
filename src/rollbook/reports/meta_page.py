"""The page of a meta-trained agent, from saved records alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.tables import read_csv, write_csv
from rollbook.reports import charts
from rollbook.reports.agent_runs import Runs
from rollbook.reports.score_tables import gain_columns
from rollbook.sim.evaluation.adaptation import PATHS_FILE

_FIGURES = ("return", "ci_low", "ci_high")


def write_meta_page(
    out: Path,
    *records: Path,
    group: str,
    name: str,
    labels: Sequence[str],
    note: str,
    places: Mapping[str, str],
    init: str | None = None,
    point: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write a meta-trained agent's page from its models and tests, and give its scores."""
    runs, table = Runs(records, labels), []
    for evaluation in runs.evaluations:
        steps = evaluation["scores"]["steps"]
        evaluation["steps"] = rows = [steps[str(step)] for step in range(len(steps))]
        evaluation["charts"] = [
            charts.intervals(
                [[figures[key] for key in _FIGURES] for figures in some], ("inner steps", y)
            )
            for y, some in {"return": rows, "gain": [row["gain"] for row in rows]}.items()
        ]
        evaluation["paths"] = _draw_paths(evaluation["first"] / PATHS_FILE)
        own = [
            {"step": step}
            | {key: row[key] for key in _FIGURES}
            | gain_columns(row)
            | {"solved": row.get("solved"), "episodes": row["episodes"]}
            for step, row in enumerate(rows)
        ]
        table += [{"evaluation": evaluation["label"]} | row for row in own]
        no_gain = dict.fromkeys(gain_columns(rows[0]))
        columns = [key for key in own[0] if key != "solved" or "solved" in rows[0]]
        write_csv(
            out / f"tables/steps-{evaluation['label'] or '_'}.csv",
            [own[0] | no_gain, *own[1:]],
            columns,
        )
    write_csv(out / "scores.csv", table)
    shown = runs.write(out, "meta.html", name, places, name=name, note=note, init=init)
    return {"group": group, "name": name, "note": note, "point": point, **shown}


def _draw_paths(file: Path) -> list[str]:
    """Draw each task's first episode before adapting, after one step and after the last."""
    points: dict[int, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for row in read_csv(file) if file.exists() else ():
        points[row["task"]][str(row["step"])].append((row["x"], row["y"]))
    drawn: list[str] = []
    for rounds in points.values():
        (goal,), last = rounds.pop("goal"), len(rounds) - 1
        paths = {
            f"after {step}" if step else "before": np.array(rounds[str(step)])
            for step in sorted({0, min(last, 1), last})
        }
        drawn.append(charts.paths(paths, goal))
    return drawn
