"""Gather the scores with which a run ends."""

from typing import Any

from rollbook.artifacts.manifest import read_manifest
from rollbook.project.freshness import Freshness
from rollbook.project.plan import Plan


def current_scores(plan: Plan, freshness: Freshness) -> list[dict[str, Any]]:
    """List each evaluation whose seeds are all current, with its score over those seeds."""
    found = []
    for (agent, evaluation), jobs in plan.evaluations.items():
        if all(map(freshness.is_current, jobs)):
            from rollbook.sim.evaluation.intervals import across_seeds, metric_of

            scores = across_seeds([read_manifest(job.out).summary for job in jobs])
            figures = (metric_of(scores), "ci_low", "ci_high", "episodes")
            names = {"agent": agent, "evaluation": evaluation, "seeds": len(jobs)}
            found.append(names | {figure: scores[figure] for figure in figures})
    return found
