"""Gather the saved counts and scores into the one file that `dvc metrics` reads."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollbook.core.documents import write_json
from rollbook.core.manifest import read_manifest
from rollbook.evaluation.scores import across_seeds

METRICS_FILE = "metrics.json"


def write_metrics(out: Path, *artifacts: Path, agents: Sequence[str]) -> dict[str, Any]:
    """Summarise episode stores and evaluations. `agents` names the agent of each evaluation."""
    manifests = [read_manifest(artifact) for artifact in artifacts]
    counts = [manifest.summary for manifest in manifests if manifest.stage == "collect"]
    scores = [manifest.summary for manifest in manifests if manifest.stage == "evaluate"]
    by_agent = defaultdict(list)
    for agent, score in zip(agents, scores, strict=True):
        by_agent[agent].append(score)
    metrics = {
        "agents": {agent: across_seeds(seeds) for agent, seeds in by_agent.items()},
        "tasks": {
            count["task"]: {
                "episodes": count["episodes"],
                "steps": count["steps"],
                "yield": round(count["successes"] / count["attempts"], 6),
            }
            for count in counts
        },
    }
    write_json(out / METRICS_FILE, metrics)
    return {"tasks": len(counts), "agents": len(by_agent)}
