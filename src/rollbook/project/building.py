"""Build one artifact of a project, as each Snakemake job does, and the report after a failure."""

import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

from rollbook.artifacts.staging import replacing, wait_for_writer
from rollbook.artifacts.trash import to_trash
from rollbook.core.errors import DataError, RollbookError
from rollbook.project.folders import LIVE, PUBLISHED, SCRATCH, SUMMARY
from rollbook.project.freshness import Freshness
from rollbook.project.monitor import monitored
from rollbook.project.notes import BUILT, CONDITIONAL, KEPT_WORK, REFUSED
from rollbook.project.plan import Plan
from rollbook.stages.job import Job
from rollbook.stages.keeping import table_path
from rollbook.stages.pages import OVERVIEW, UNCHECKED_PAGE, Page
from rollbook.stages.reuse import reusable

NOTHING_TO_DO = "nothing to do: its inputs have the same bytes as before"


def build_artifact(plan: Plan, manifest: Path, workers: int, *, is_retry: bool = False) -> None:
    """Run the job that writes `manifest`. A retry of a group passes over its finished jobs."""
    job = plan.job_for(manifest)
    whole = job.whole
    # A job can outlive the run that started it, and the next run then starts it again.
    may_be_done = wait_for_writer(job.out, SCRATCH) or is_retry or manifest in CONDITIONAL
    is_idle = bool(
        whole and reusable(whole, even_if_current=whole.artifact.manifest in CONDITIONAL)
    )
    if may_be_done and Freshness().is_current(job):
        print(NOTHING_TO_DO, file=sys.stderr)
        _publish(job)
    else:
        try:
            with monitored(job):
                _build(job, workers, is_idle=is_idle)
        except DataError:
            REFUSED.add([manifest] if job.stage.role == "check" else [])
            raise
        except SystemExit as ending:
            if ending.code == 128 + signal.SIGTERM:
                print("error: it was told to stop, as at a time limit", file=sys.stderr)
            raise
    for part in job.parts:
        with suppress(OSError):
            shutil.rmtree(to_trash(part.out, SCRATCH))
        table_path(KEPT_WORK, part.out).unlink(missing_ok=True)


def report_refused_data(plan: Plan) -> None:
    """Give data that failed validation its page, and show that in an overview of what there is.

    These have keys of their own, so the next run replaces them.
    """
    freshness = Freshness()
    gates = (job for job in plan.jobs.values() if job.artifact.manifest in REFUSED)
    refused = {gate.artifact for gate in gates if not freshness.is_current(gate)}
    if not refused:
        return
    pages, unbuilt, gate = [], [], None
    for job in plan.jobs.values():  # a dataset's page follows its gates
        gate = job if job.artifact in refused else gate
        if isinstance(job.stage, Page):
            page = _page_of(job, gate, freshness)
            pages += [page.artifact] if page else []
            unbuilt += [] if page else [str(job.params["name"])]
            gate = None
    overview = OVERVIEW.job(pages, SUMMARY, unbuilt)
    if not reusable(overview, even_if_current=True):
        _build(overview)
        print("reports/index.html shows the data that failed validation", file=sys.stderr)


def _page_of(page: Job, refused: Job | None, freshness: Freshness) -> Job | None:
    """Build a page if its inputs are current: the usual one, or one without a gate before it."""
    with suppress(RollbookError):
        if refused:
            data, checks = refused.inputs[0], refused.params["config"]
            page = UNCHECKED_PAGE.job(data, page.params, checks, page.out, page.hints["places"])
        if freshness.waits_for(page):
            return None
        if freshness.fault(page):
            _build(page)
        return page
    return None


def _build(job: Job, workers: int = 1, *, is_idle: bool = False) -> None:
    BUILT.add([job.artifact.manifest])
    job.run(workers=workers, scratch=SCRATCH, kept=KEPT_WORK, is_idle=is_idle)
    _publish(job)


def _publish(job: Job) -> None:
    if job.out != SUMMARY:
        return
    for public, built in PUBLISHED.items():
        with replacing(public) as file:
            file.write(built.read_bytes())
    shutil.rmtree(LIVE, ignore_errors=True)
