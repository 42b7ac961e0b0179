"""The page of an agent that plays episodes, from saved records alone."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError
from rollbook.core.tables import read_csv, write_csv
from rollbook.reports.agent_runs import Runs
from rollbook.sim.evaluation.intervals import metric_of
from rollbook.sim.evaluation.outcomes import TESTED_FILE


def write_agent_page(
    out: Path,
    *records: Path,
    group: str,
    name: str,
    labels: Sequence[str],
    note: str,
    places: Mapping[str, str],
    looks: Sequence[str] = (),
    init: str | None = None,
    point: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write an agent's page from its models and evaluations, and give its scores."""
    runs = Runs(records, labels)
    for evaluation in runs.evaluations:
        evaluation["videos"] = _copy_videos(
            evaluation["first"], out, f"videos/{evaluation['label'] or '_'}"
        )
        file = evaluation["first"] / TESTED_FILE
        evaluation["tested"] = read_json(file, DataError, MAX_BYTES) if file.exists() else None
        rows = _score_rows(evaluation)
        for level in ("tier", "task"):
            if own := [{level: row["name"], **row} for row in rows if row["level"] == level]:
                columns = (level, metric_of(evaluation["scores"]), "ci_low", "ci_high", "episodes")
                write_csv(out / f"tables/{level}s-{evaluation['label'] or '_'}.csv", own, columns)
    write_csv(
        out / "scores.csv",
        [row for evaluation in runs.evaluations for row in _score_rows(evaluation)],
    )
    title = f"{point['agent']} at {point['label']}" if point else name
    values = {
        "looks": looks,
        "name": title,
        "note": note,
        "init": init,
        "pages": set(places.values()),
    }
    shown = runs.write(out, "agent.html", name, places, **values)
    return {"group": group, "name": name, "note": note, "point": point, **shown}


def _score_rows(evaluation: Mapping[str, Any]) -> list[dict[str, Any]]:
    scores = evaluation["scores"]
    groups = {
        "all": {"all": scores},
        "tier": scores.get("tiers", {}),
        "task": scores.get("tasks", {}),
    }
    return [
        {"evaluation": evaluation["label"], "level": level, "name": name}
        | {
            figure: figures[figure]
            for figure in (metric_of(scores), "ci_low", "ci_high", "episodes")
        }
        for level, members in groups.items()
        for name, figures in members.items()
    ]


def _copy_videos(evaluation: Path, out: Path, folder: str) -> list[dict[str, Any]]:
    """Copy an evaluation's videos beside the page, so that `reports/` is self-contained."""
    shown = []
    for row in read_csv(evaluation / "episodes.csv"):
        if row["video"]:
            name = f"{folder}/{Path(row['video']).name}"
            (out / folder).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(evaluation / row["video"], out / name)
            shown.append(row | {"video": name})
    return shown
