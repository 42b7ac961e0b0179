"""Run a project's stale jobs in this process, in the order in which Snakemake could."""

from pathlib import Path

from rollbook.project.building import build_artifact
from rollbook.project.freshness import Freshness
from rollbook.project.params import load_params
from rollbook.project.plan import Plan


def run(params=None, until="report", without=(), after=lambda job: None):
    """Build up to the first job of the stage `until`, and give the plan.

    The stages `without` are passed over, and `after` is called with each job that has run.
    """
    if params is not None:
        Path("params.yaml").write_text(params)
    plan = Plan(load_params())
    for job in plan.jobs.values():
        if job.stage.name not in without and not Freshness().is_current(job):
            for each in (*plan.parts_needed(job), job):
                build_artifact(plan, each.artifact.manifest, workers=1)
                after(each)
        if job.stage.name == until:
            break
    return plan
