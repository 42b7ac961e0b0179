"""The page that sets agents, or the points of a sweep, side by side."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import manifests_in, read_manifest
from rollbook.core.tables import write_csv
from rollbook.reports import charts, score_tables
from rollbook.reports.comparison import lines_along, rows_of
from rollbook.reports.pages import artifacts_behind, write_page
from rollbook.sim.evaluation.outcomes import read_outcomes


def write_comparison_page(
    out: Path,
    *evaluations: Path,
    group: str,
    name: str,
    entries: Sequence[Mapping[str, Any]],
    baseline: str,
    places: Mapping[str, str],
) -> dict[str, Any]:
    """Write the page that compares `entries`, with its tables and plots.

    Each entry has an `agent`, its swept `values`, their `label` and its number of `seeds`.
    `evaluations` has a folder for each entry and seed. Without a `group`, the page stands alone.
    """
    manifests = {folder: read_manifest(folder) for folder in evaluations if manifests_in(folder)}
    folders, by_metric = iter(evaluations), defaultdict(list)
    for entry in entries:
        title = f"{entry['agent']} {entry['label']}".strip()
        outcomes = read_outcomes(title, own := list(islice(folders, entry["seeds"])))
        key = manifests[own[0]].key if own[0] in manifests else None
        by_metric[outcomes.metric].append(({**entry, "key": key}, outcomes))
    sections = []
    for number, (metric, members) in enumerate(by_metric.items()):
        rows = rows_of(*zip(*members, strict=True), baseline)  # type: ignore[call-arg]
        sections.append(_section(out, f"_{metric}" if number else "", metric, rows))
    artifacts = artifacts_behind(manifests.values(), places)
    is_sweep = bool(group) and all(entry["agent"] == name for entry in entries)
    title = name if is_sweep else "Comparison"
    values = {"title": title, "sections": sections, "tables": score_tables, "home": bool(group)}
    compared = name if group else " vs ".join(Path(entry["agent"]).name for entry in entries)
    write_page(
        out / "index.html",
        "comparison.html",
        f"comparison {compared}",
        artifacts=artifacts,
        **values,
    )
    return {"group": "comparisons", "name": name, "folder": f"{group}/{name}", "is_sweep": is_sweep}


def _section(out: Path, suffix: str, metric: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Write the tables and plots of the rows that have one metric."""
    groups = score_tables.groups_in(rows)
    keys = score_tables.swept_keys(rows)
    whole, notes = ("all", "all"), score_tables.notes_on(rows)
    tables = {
        "table": (score_tables.overall(rows), [whole]),
        "by_task": (score_tables.by_task(rows), [*groups, whole]),
    }
    for stem, (cells, chosen) in tables.items():
        write_csv(out / f"{stem}{suffix}.csv", score_tables.as_records(rows, chosen))
        for kind, text in {
            "md": score_tables.markdown(cells, notes),
            "tex": score_tables.latex(cells, notes),
        }.items():
            (out / f"{stem}{suffix}.{kind}").write_text(text, encoding="utf-8")
    levels = {row["agent"]: row["scores"][metric] for row in rows if not row["values"]}
    plots = {}
    for number, key in enumerate(keys, start=1):
        plots[file := f"plot{suffix}_{number}.svg"] = charts.sweep(
            lines_along(key, rows), levels, (key, metric)
        )
        (out / file).write_text(plots[file], encoding="utf-8")
    heads = tables["table"][0][0]
    return {
        "metric": metric,
        "suffix": suffix,
        "rows": rows,
        "groups": groups,
        "keys": keys,
        "plots": plots,
        "heading": heads[-4],
        "notes": notes,
    }
