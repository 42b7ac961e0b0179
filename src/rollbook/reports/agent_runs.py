"""What the pages of all agents share: the seeds' scores, their learning curves and their lineage.

A model may leave `curve.csv` (a step, then what it measured), and an evaluation its scores.
"""

import csv
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import read_manifest
from rollbook.core.tables import read_csv, write_csv
from rollbook.reports import charts
from rollbook.reports.page_lineage import data_pages
from rollbook.reports.pages import artifacts_behind, write_page
from rollbook.sim.evaluation.intervals import across_seeds, metric_of


class Runs:
    """An agent's artifacts. In `records`, each seed's model comes before its evaluations."""

    def __init__(self, records: Sequence[Path], labels: Sequence[str]) -> None:
        self._manifests = manifests = {path: read_manifest(path) for path in records}
        stride = len(labels) + 1
        self.models = {manifests[path].params["seed"]: path for path in records[::stride]}
        self.evaluations: list[dict[str, Any]] = []
        for number, label in enumerate(labels, start=1):
            own = [manifests[folder] for folder in records[number::stride]]
            by_seed = [
                {"seed": seed, "key": manifest.key, **manifest.summary}
                for seed, manifest in zip(self.models, own, strict=True)
            ]
            scores = across_seeds([manifest.summary for manifest in own])
            self.evaluations.append(
                {"label": label, "scores": scores, "by_seed": by_seed, "first": records[number]}
            )

    def write(
        self, out: Path, template: str, page: str, places: Mapping[str, str], **values: Any
    ) -> dict[str, Any]:
        """Write the agent's `page` and its curves, and give what the overview shows of it."""
        curves = {seed: rows for seed, model in self.models.items() if (rows := _curve_of(model))}
        for seed, curve in curves.items():
            write_csv(out / "curves" / f"seed-{seed}.csv", curve)
        results = [
            manifest
            for path, manifest in self._manifests.items()
            if path not in self.models.values()
        ]
        artifacts = artifacts_behind(results, places)
        write_page(
            out / "index.html",
            template,
            page,
            evaluations=self.evaluations,
            curves=_draw(curves),
            curve_seeds=list(curves),
            selection=self._selection(out),
            models={seed: self._manifests[model].key for seed, model in self.models.items()},
            artifacts=artifacts,
            home=True,
            **values,
        )
        return {
            "seeds": list(self.models),
            "data": data_pages(artifacts),
            "scores": {
                evaluation["label"]: evaluation["scores"] for evaluation in self.evaluations
            },
            "keys": {
                evaluation["label"]: evaluation["by_seed"][0]["key"]
                for evaluation in self.evaluations
            },
        }

    def _selection(self, out: Path) -> dict[str, Any] | None:
        """Write the scores of the checkpoints that `select` tried, and plot them by their steps."""
        tried = {
            seed: read_csv(model / "selection.csv")
            for seed, model in self.models.items()
            if (model / "selection.csv").exists()
        }
        if not tried:
            return None
        rows: list[dict[str, Any]] = [
            {"seed": seed} | {key: None if value == "" else value for key, value in row.items()}
            for seed, own in tried.items()
            for row in own
        ]
        for row in rows:
            row |= {end: row[end] and float(row[end]) for end in ("ci_low", "ci_high")}
        write_csv(out / "tables/checkpoints.csv", rows)
        series = {f"seed {seed}": [row for row in rows if row["seed"] == seed] for seed in tried}
        # The main evaluation is of the best, and that of the last comes after all others.
        tests = {"best": self.evaluations[0], "last": self.evaluations[-1]}
        tests = {which: test for which, test in tests.items() if self._checkpoint_of(test) == which}
        for which, test in tests.items():
            test["title"] = f"{metric_of(test['scores']).capitalize()} of the {which} checkpoint"
        return {
            "rows": rows,
            "chart": charts.checkpoints(series, metric_of(rows[0])),
            "steps": {
                "best": [row["step"] for row in rows if row["chosen"]],
                "last": [own[-1]["step"] for own in tried.values()],
            },
            "tests": tests,
        }

    def _checkpoint_of(self, evaluation: Mapping[str, Any]) -> object:
        params = self._manifests[evaluation["first"]].params
        return params.get("config", {}).get("checkpoint", params.get("step", "best"))


def _curve_of(model: Path) -> list[dict[str, Any]]:
    with suppress(FileNotFoundError, ValueError, csv.Error):  # a user's agent need not leave one
        return read_csv(model / "curve.csv")
    return []


def _are_numbers(*values: Any) -> bool:
    with suppress(ValueError):
        return all(math.isfinite(float(value)) for value in values)
    return False


def _draw(curves: Mapping[int, list[dict[str, Any]]]) -> list[str]:
    """Draw a chart for each column, with a line for each seed."""
    by_column: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for seed, rows in curves.items():
        x, *columns = rows[0]
        for column in columns:
            if points := [
                (float(row[x]), float(row[column]))
                for row in rows
                if _are_numbers(row[x], row[column])
            ]:
                by_column[x, column][f"seed {seed}"] = tuple(zip(*points, strict=True))
    return [
        charts.lines(series, labels, is_log=labels[1] == "loss" and _spans_a_decade(series))
        for labels, series in by_column.items()
    ]


def _spans_a_decade(series: Mapping[str, Any]) -> bool:
    values = [value for _, column in series.values() for value in column]
    return bool(0 < 10 * min(values) < max(values))
