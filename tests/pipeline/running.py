"""Run a project's stale jobs in this process, in the order in which Snakemake could."""

from pathlib import Path

from rollbook.project.building import build_artifact
from rollbook.project.freshness import Freshness
from rollbook.project.params import load_params
from rollbook.project.plan import Plan


def run(params=None, until="report"):
    """Build up to the first job of the stage `until`, and give the plan."""
    if params is not None:
        Path("params.yaml").write_text(params)
    plan = Plan(load_params())
    for job in plan.jobs.values():
        if not Freshness().is_current(job):
            for each in (*plan.parts_needed(job), job):
                build_artifact(plan, each.artifact.manifest, workers=1)
        if job.stage.name == until:
            break
    return plan
