"""The cores, memory, time and GPUs that each job asks its scheduler for."""

import functools
import math
from collections import Counter
from pathlib import Path

from rollbook.core.gpus import visible_gpus
from rollbook.core.machine import usable_cpus, usable_memory_mb
from rollbook.project.plan import Plan
from rollbook.stages.job import Job

_MAX_THREADS = 8
_WORTH_SHARING_SECONDS = 15  # a shorter job would be over before its workers had started
_START_MINUTES = 5  # a first import from a shared file system can take that long


class Resources:
    """The resources of a plan's jobs. A job is named by the manifest that it writes."""

    def __init__(self, plan: Plan, *, on_cluster: bool) -> None:
        self.plan, self.on_cluster = plan, on_cluster
        self.cpus = usable_cpus()
        self.memory_mb = int(0.8 * usable_memory_mb())
        jobs = (each for job in plan.jobs.values() for each in job.parts or (job,))
        self._jobs_in_stage = Counter(map(_kind_of_work, jobs))

    def threads(self, manifest: str) -> int:
        """Give a job the cores that it names, or here those that its stage's others leave free."""
        job = self.plan.job_for(Path(manifest))
        if job.needs.threads:
            return job.needs.threads
        can_share = job.stage.gains_from_workers(job) and not (self.on_cluster or job.parts)
        is_worth_it = can_share and job.stage.cost(job).seconds > _WORTH_SHARING_SECONDS
        share = self.cpus // self._jobs_in_stage[_kind_of_work(job)] if is_worth_it else 1
        return max(getattr(job.params.get("config"), "threads", 1), min(share, _MAX_THREADS))

    def mem_mb(self, manifest: str, threads: int, attempt: int = 1) -> int:
        """Estimate a job's peak memory, and double it for each retry."""
        job = self.plan.job_for(Path(manifest))
        processes = threads + 1 if threads > 1 and job.stage.workers_are_processes(job) else 1
        peak = job.needs.mem_mb or job.stage.cost(job).memory_mb * processes
        peak *= 2.0 ** (attempt - 1)
        return math.ceil(peak if self.on_cluster else min(peak, self.memory_mb))

    def minutes(self, manifest: str, attempt: int = 1) -> int:
        """Estimate a job's time on one core, and double it for each retry."""
        job = self.plan.job_for(Path(manifest))
        seconds = job.stage.cost(job).seconds
        if job.whole and job.stage.keeps_work:
            seconds *= len(range(*job.params["span"])) / job.planned
        # It only joins its parts, and computes at most one more.
        seconds *= min(1 / 4 + 1 / len(job.parts), 1) if job.parts else 1
        return math.ceil(
            (job.needs.runtime or _START_MINUTES + seconds / 60) * 2.0 ** (attempt - 1)
        )

    def gpus(self, manifest: str) -> int:
        """Give a job the GPUs that it names or needs, and here one that it can make use of."""
        job = self.plan.job_for(Path(manifest))
        if self.on_cluster or not self.own_gpus:
            return int(job.stage.needs_gpu(job)) if job.needs.gpus is None else job.needs.gpus
        if job.needs.gpus is None:
            return int(job.stage.gains_from_gpu(job))
        return min(job.needs.gpus, len(self.own_gpus))

    @functools.cached_property
    def own_gpus(self) -> list[str]:
        """The GPUs that a run on this machine shares out."""
        return visible_gpus()

    def group(self, manifest: str) -> str | None:
        """Name the submission that a job shares on a cluster, with those of its name next to it."""
        job = self.plan.job_for(Path(manifest))
        is_split = job.stage.keeps_work and (job.whole or job.parts)
        return None if is_split or self.gpus(manifest) else job.stage.group(job)


def _kind_of_work(job: Job) -> tuple[object, ...]:
    """Jobs of one kind become ready at about the same time, and so have to share the cores."""
    models = (each.params.get("config") for each in (job, *job.ancestors()))
    agent = next(filter(None, (getattr(config, "kind", None) for config in models)), None)
    return job.stage.name, job.params.get("format"), "span" in job.params, agent
