"""The page of one agent, from saved records alone.

Any agent fits that leaves `curve.csv` (a step, then what it measured) with its model, and with
each evaluation the scores as its summary and `episodes.csv`.
"""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.core.manifest import read_manifest
from rollbook.core.tables import read_csv, write_csv
from rollbook.evaluation.scores import across_seeds, metric_of
from rollbook.reports import charts
from rollbook.reports.pages import behind, write_page


def write_agent_page(
    out: Path,
    *records: Path,
    group: str,
    name: str,
    labels: Sequence[str],
    note: str,
    places: Mapping[str, str],
) -> dict[str, Any]:
    """Write the page, and give the scores. Each seed's model comes with its evaluations."""
    manifests = {path: read_manifest(path) for path in records}
    models = records[:: len(labels) + 1]
    seeds = [manifests[model].params["seed"] for model in models]
    evaluations: list[dict[str, Any]] = []
    for number, label in enumerate(labels, start=1):
        folders = records[number :: len(labels) + 1]
        own = [manifests[folder] for folder in folders]
        evaluations.append(
            {
                "label": label,
                "scores": across_seeds([each.summary for each in own]),
                "by_seed": [
                    {"seed": seed, "key": each.key, **each.summary}
                    for seed, each in zip(seeds, own, strict=True)
                ],
                "videos": _copy_videos(folders[0], out, f"videos/{label or '_'}"),
            }
        )
    rows = [row for evaluation in evaluations for row in _score_rows(evaluation)]
    write_csv(out / "scores.csv", rows)
    curves = {
        seed: read_csv(model / "curve.csv") for seed, model in zip(seeds, models, strict=True)
    }
    for seed, curve in curves.items():
        write_csv(out / "curves" / f"seed-{seed}.csv", curve)
    choices = [
        {"seed": seed, **row}
        for seed, model in zip(seeds, models, strict=True)
        if (model / "selection.csv").exists()
        for row in read_csv(model / "selection.csv")
    ]
    results = [each for path, each in manifests.items() if path not in models]
    write_page(
        out / "index.html",
        "agent.html",
        name=name,
        note=note,
        evaluations=evaluations,
        curves=_draw(curves),
        choices=choices,
        models={seed: manifests[model].key for seed, model in zip(seeds, models, strict=True)},
        artifacts=behind(((each.key, each.chain) for each in results), places),
        home=True,
    )
    scores = {each["label"]: each["scores"] for each in evaluations}
    keys = {each["label"]: each["by_seed"][0]["key"] for each in evaluations}
    return {
        "group": group,
        "name": name,
        "note": note,
        "seeds": seeds,
        "scores": scores,
        "keys": keys,
    }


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
    """Copy them, so that `reports/` can be passed on by itself."""
    shown = []
    for row in read_csv(evaluation / "episodes.csv"):
        if row["video"]:
            name = f"{folder}/{Path(row['video']).name}"
            (out / folder).mkdir(parents=True, exist_ok=True)
            for file in (Path(row["video"]), Path(row["video"]).with_suffix(".jpg")):
                shutil.copyfile(evaluation / file, out / folder / file.name)
            shown.append(row | {"video": name})
    return shown


def _draw(curves: Mapping[int, list[dict[str, Any]]]) -> list[str]:
    """Draw a chart for each column, with a line for each seed."""
    by_column: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for seed, rows in curves.items():
        x, *columns = rows[0]
        for column in columns:
            if points := [(row[x], float(row[column])) for row in rows if row[column] != ""]:
                by_column[x, column][f"seed {seed}"] = tuple(zip(*points, strict=True))
    return [
        charts.lines(series, labels, is_log=labels[1] == "loss" and _spans_a_decade(series))
        for labels, series in by_column.items()
    ]


def _spans_a_decade(series: Mapping[str, Any]) -> bool:
    values = [value for _, column in series.values() for value in column]
    return bool(0 < 10 * min(values) < max(values))
