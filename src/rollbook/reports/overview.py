"""The overview page, and the files that `dvc metrics` and `dvc plots` read."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import read_manifest
from rollbook.core.documents import write_json
from rollbook.core.tables import write_csv
from rollbook.reports.page_lineage import DATA_GROUPS
from rollbook.reports.pages import write_page
from rollbook.reports.score_tables import gain_columns

_DATA_COLUMNS = (
    *("name", "format", "episodes", "steps", "yield", "shortest", "mean_length", "longest"),
    *("errors", "warnings", "bytes"),
)
_ADAPTATION_COLUMNS = (
    *("agent", "evaluation", "inner_steps", "before", "return", "ci_low", "ci_high"),
    *("episodes", "note", "gain", "gain_ci_low", "gain_ci_high", "seeds"),
)


def write_overview(out: Path, *pages: Path, unbuilt: Sequence[str] = ()) -> dict[str, Any]:
    """Gather the summaries of the other pages. After a failure, some may be `unbuilt`."""
    summaries = {page: read_manifest(page).summary for page in pages}
    groups = {
        group: [summary for summary in summaries.values() if summary["group"] == group]
        for group in (*DATA_GROUPS, "agents", "comparisons", "results")
    }
    tasks, agents = groups["tasks"], groups["agents"]
    scores: list[dict[str, Any]] = [
        {"agent": _title(agent), "page": agent["name"], "evaluation": label, **figures}
        | {"note": agent["note"], "seeds": len(agent["seeds"]), "key": agent["keys"][label]}
        for agent in agents
        for label, figures in agent["scores"].items()
    ]
    adapted = [
        score
        | {"inner_steps": len(score["steps"]) - 1, "before": score["steps"]["0"]["return"]}
        | gain_columns(score["steps"][str(len(score["steps"]) - 1)])
        for score in scores
        if "steps" in score
    ]
    scores = [score for score in scores if "steps" not in score]
    metrics = {
        "agents": _agent_metrics(agents),
        "tasks": {
            t["name"]: {key: t[key] for key in ("episodes", "steps", "yield")} for t in tasks
        },
    }
    write_json(out / "metrics.json", metrics)
    for group in DATA_GROUPS:
        write_csv(out / f"{group}.csv", groups[group], _DATA_COLUMNS)
    for file, metric in {
        "agents.csv": "success",
        "games.csv": "return",
        "errors.csv": "error",
    }.items():
        columns = ("agent", "evaluation", metric, "ci_low", "ci_high", "episodes", "note", "seeds")
        write_csv(out / file, [score for score in scores if metric in score], columns)
    write_csv(out / "adaptation.csv", adapted, _ADAPTATION_COLUMNS)
    for page, summary in summaries.items():
        for curve in page.glob("curves/*.csv"):
            (out / "curves").mkdir(exist_ok=True)
            shutil.copyfile(curve, out / "curves" / f"{summary['name']}-{curve.name}")
    # Not named .html: its links only hold once it is copied a folder up.
    failed = [summary for summary in summaries.values() if summary.get("errors")]
    values: dict[str, Any] = {
        "scores": scores,
        "adapted": adapted,
        "failed": failed,
        "unbuilt": unbuilt,
    }
    values["uses"] = _uses([row for group in DATA_GROUPS for row in groups[group]], agents)
    write_page(out / "index.html.in", "overview.html", "overview", home=False, **groups, **values)
    return {"tasks": len(tasks), "sources": len(groups["sources"]), "agents": len(agents)}


def _uses(
    datasets: Sequence[Mapping[str, Any]], agents: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Give for each dataset's page the other datasets and the agents that come from its data."""
    uses: dict[str, dict[str, Any]] = {
        (page := "{group}/{name}".format(**row)): {"page": page, "datasets": [], "agents": []}
        for row in datasets
    }
    for own, row in zip(uses, datasets, strict=True):
        for page in filter(uses.__contains__, row.get("data", ())):
            uses[page]["datasets"].append(own)
    for agent in agents:
        for page in filter(uses.__contains__, agent["data"]):
            uses[page]["agents"].append({**agent, "title": _title(agent)})
    return list(uses.values())


def _title(agent: Mapping[str, Any]) -> str:
    point = agent.get("point")
    return f"{point['agent']} {point['label']}" if point else str(agent["name"])


def _agent_metrics(agents: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    for agent in agents:
        more = {label: scores for label, scores in agent["scores"].items() if label}
        own = agent["scores"][""] | ({"more": more} if more else {})
        if point := agent.get("point"):
            sweep = metrics.setdefault(point["agent"], {"sweep": {}})["sweep"]
            sweep[point["label"]] = own | {"values": point["values"]}
        else:
            metrics[agent["name"]] = own
    return metrics
