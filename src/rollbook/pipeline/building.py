"""Build one artifact of a project, as each Snakemake job does."""

import shutil
from pathlib import Path

from rollbook.core.staging import replacing, wait_for_writer
from rollbook.pipeline.plan import PUBLISHED, SCRATCH, SUMMARY, Plan


def build_artifact(plan: Plan, manifest: Path, workers: int) -> None:
    """Run the job that writes `manifest`."""
    job = plan.job_for(manifest)
    # A job can outlive the run that started it, and the next run then starts it again.
    if not (wait_for_writer(job.out, SCRATCH) and manifest.exists()):
        job.run(workers=workers, scratch=SCRATCH)
    for part in job.parts:
        shutil.rmtree(part.out, ignore_errors=True)
    for public, built in PUBLISHED.items() if job.out == SUMMARY else ():
        with replacing(public) as file:
            file.write(built.read_bytes())
