"""The cores, memory, time and GPUs that each job asks its scheduler for."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

from rollbook.core.machine import usable_cpus, usable_memory_mb
from rollbook.pipeline.costs import cost_of, processes_of
from rollbook.pipeline.job import Job
from rollbook.pipeline.plan import Plan
from rollbook.pipeline.stages import STAGES

_PLAYING = ("evaluate", "evaluate_registered", "rollouts")
_GROUPS = {"collect": "episodes", "render": "frames"}
_MAX_THREADS = 8
_WORTH_SHARING_SECONDS = 15  # a shorter job would be over before its workers had started
_START_MINUTES = 5  # a first import from a shared file system can take that long


class Resources:
    """Of a plan's jobs, each named by the manifest that it writes."""

    def __init__(self, plan: Plan, *, on_cluster: bool) -> None:
        self.plan, self.on_cluster = plan, on_cluster
        self.cpus = usable_cpus()
        self.memory_mb = int(0.8 * usable_memory_mb())
        jobs = (each for job in plan.jobs.values() for each in job.parts or (job,))
        self._jobs_in_stage = Counter(job.stage for job in jobs)

    def threads(self, manifest: str) -> int:
        """Give a job the cores that it names, or here those that its stage's others leave free."""
        job = self.plan.job_for(Path(manifest))
        if job.needs.threads or job.stage == "train_command":
            return job.needs.threads or 1
        can_share = STAGES[job.stage].parallel and not (self.on_cluster or job.parts)
        if job.stage == "export_lerobot":  # which shares out only the drawing
            makers = (self.plan.jobs.get(each.path) for each in job.inputs)
            configs = (each.params.get("config") for each in makers if each)
            can_share &= any(getattr(each, "frames", "") == "on_demand" for each in configs)
        is_worth_it = can_share and cost_of(job, self.plan).seconds > _WORTH_SHARING_SECONDS
        share = self.cpus // self._jobs_in_stage[job.stage] if is_worth_it else 1
        return max(getattr(job.params.get("config"), "threads", 1), min(share, _MAX_THREADS))

    def mem_mb(self, manifest: str, threads: int, attempt: int = 1) -> int:
        """Estimate a job's peak memory, and double it for each retry."""
        job = self.plan.job_for(Path(manifest))
        peak = job.needs.mem_mb or cost_of(job, self.plan).memory_mb * processes_of(job, threads)
        peak *= 2.0 ** (attempt - 1)
        return math.ceil(peak if self.on_cluster else min(peak, self.memory_mb))

    def minutes(self, manifest: str, attempt: int = 1) -> int:
        """Estimate a job's time on one core, and double it for each retry."""
        job = self.plan.job_for(Path(manifest))
        seconds = cost_of(job, self.plan).seconds
        # It only joins its parts, and computes at most one more.
        seconds *= min(1 / 4 + 1 / len(job.parts), 1) if job.parts else 1
        return math.ceil(
            (job.needs.runtime or _START_MINUTES + seconds / 60) * 2.0 ** (attempt - 1)
        )

    def gpus(self, manifest: str) -> int:
        """Ask for one if the job trains with `device: cuda`, or draws with `backend: mujoco`."""
        job = self.plan.job_for(Path(manifest))
        if job.needs.gpus is not None:
            return job.needs.gpus
        config: Any = job.params.get("played_as") or job.params.get("config")
        backend = getattr(config, "backend", None) or getattr(
            getattr(config, "render", None), "backend", None
        )
        picks_checkpoint = job.stage == "train" and config.select.checkpoints > 1
        if backend is None and (picks_checkpoint or job.stage in _PLAYING):
            backend = self._drawn_by(job)
        return int(getattr(config, "device", None) == "cuda" or backend == "mujoco")

    def group(self, manifest: str) -> str | None:
        """Name the submission that a job shares on a cluster, with those of its name next to it.

        A task has two: collecting with its check, and rendering with its check and RLDS.
        """
        job = self.plan.job_for(Path(manifest))
        maker = job if job.stage in _GROUPS else None
        if job.stage in ("validate", "export") and len(job.gates) <= 1:
            maker = self.plan.jobs.get(job.inputs[0].path)
        if maker is None or self.gpus(manifest):
            return None
        return _GROUPS.get(maker.stage)

    def _drawn_by(self, job: Job) -> str | None:
        """Name the back end of the frames upstream: `mujoco`, if it drew any."""
        config: Any = job.params.get("config")
        if job.stage == "render":
            return str(config.backend)
        makers = (self.plan.jobs[each.path] for each in job.inputs if not each.is_outside)
        return max(filter(None, map(self._drawn_by, makers)), key="mujoco".__eq__, default=None)
