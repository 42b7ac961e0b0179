"""Whether what a run would build fits on the disk."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from rollbook.core.digests import size_of
from rollbook.core.display import in_bytes
from rollbook.project.folders import DATA
from rollbook.project.freshness import Freshness
from rollbook.project.plan import Plan
from rollbook.stages.job import Job


def disk_warning(plan: Plan, jobs: Iterable[Job] | None = None) -> str | None:
    """Say so if the stale ones of `jobs`, by default all, are likely to fill the disk."""
    wanted = plan.jobs.values() if jobs is None else jobs
    stale = list(filter(Freshness().fault, wanted))
    sizes = [job.stage.cost(job).size for job in stale]
    # An old artifact gives up its room, but only once the new one is whole. So do a job's parts.
    replaced = [size_of(job.out) for job in stale]
    parts = [size for job, size in zip(stale, sizes, strict=True) if job.parts]
    needed = sum(sizes) - sum(replaced) + max([0, *replaced, *parts])
    free = shutil.disk_usage(DATA if DATA.exists() else Path.cwd()).free
    if needed <= free:
        return None
    return (
        f"warning: this run will write about {in_bytes(needed)}, and the disk has "
        f"{in_bytes(free)} free; make room, or lower the episodes, cameras or size"
    )
