"""What the Snakemake rules ask of the plan: inputs, cores, memory, and the running of a job."""

import math
import shutil
from collections import Counter
from pathlib import Path

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.dqn.config import DqnConfig, RecordConfig
from rollbook.core.machine import usable_cpus, usable_memory_mb
from rollbook.envs.metaworld.catalogue import MAX_STEPS
from rollbook.pipeline.job import Job
from rollbook.pipeline.params import load_params
from rollbook.pipeline.plan import PUBLISHED, SCRATCH, SUMMARY, Plan
from rollbook.pipeline.stages import STAGES
from rollbook.rendering.config import RenderConfig

# Peak resident memory of one process with headroom, before frames.
_BASE_MB = {
    "collect": 600,
    "render": 1200,
    "validate": 600,
    "export": 300,
    "export_lerobot": 600,
    "export_zarr": 400,
    "replay": 300,
    "train": 1500,
    "evaluate": 1500,
    "train_dqn": 800,
    "evaluate_dqn": 700,
    "record": 700,
    "data_page": 400,
    "agent_page": 400,
    "report": 300,
}
_OUTSIDE_EPISODE_MB = 1000  # a guess: the plan does not open outside datasets
_LOADER_MB = 1000  # for two cameras at 256x256
_MAX_THREADS = 8
_SCREEN = (250, 160)  # the largest of any game


class Workflow:
    """A project as the rules see it. Making one writes nothing."""

    def __init__(self, params_file: Path) -> None:
        self.params_file = params_file
        self.plan = Plan(load_params(params_file))
        self.cpus = usable_cpus()
        self.memory_mb = int(0.8 * usable_memory_mb())
        self._jobs_in_stage = Counter(job.stage for job in self.plan.jobs.values())

    def manifests(self, target: str) -> list[str]:
        """List what a target rule asks for."""
        return [str(job.artifact.manifest) for job in self.plan.under(target)]

    def inputs(self, manifest: str) -> list[str]:
        """List the manifests that a job waits for."""
        job = self.plan.job_for(Path(manifest))
        upstream = [artifact.manifest for artifact in job.upstream if not artifact.is_outside]
        # Snakemake reruns a finished job whose input is being rebuilt, though its key is unchanged.
        is_finished = job.artifact.manifest.exists()
        return [str(path) for path in upstream if not is_finished or path.exists()]

    def threads(self, manifest: str) -> int:
        """Give a job the cores that the other jobs of its stage leave free, or that it names."""
        job = self.plan.job_for(Path(manifest))
        share = self.cpus // self._jobs_in_stage[job.stage] if STAGES[job.stage].parallel else 1
        return max(getattr(job.params.get("config"), "threads", 1), min(share, _MAX_THREADS))

    def mem_mb(self, manifest: str, threads: int) -> int:
        """Estimate a job's peak memory."""
        job = self.plan.job_for(Path(manifest))
        processes = 1 if threads == 1 or job.stage in ("render", "train_dqn") else threads + 1
        return min(processes * (_BASE_MB[job.stage] + self._frames_mb(job)), self.memory_mb)

    def run(self, manifest: Path, workers: int) -> None:
        """Run the job that writes `manifest`."""
        job = self.plan.job_for(manifest)
        job.run(workers=workers, scratch=SCRATCH)
        for public, built in PUBLISHED.items() if job.out == SUMMARY else ():
            partial = public.with_name(f".{public.name}.partial")
            shutil.copyfile(built, partial)
            partial.replace(public)

    def _frames_mb(self, job: Job) -> int:
        reads_frames = job.stage.startswith(("validate", "export", "replay", "data_page"))
        if reads_frames and job.inputs[0].is_outside:
            return _OUTSIDE_EPISODE_MB
        maker = self.plan.jobs[job.inputs[0].path] if reads_frames else job
        config = maker.params.get("config")
        if isinstance(config, BcConfig) and config.pixels:
            return _LOADER_MB
        if isinstance(config, DqnConfig):
            pixels = math.prod(_SCREEN if config.env.resize == "none" else config.env.resize)
            frame = pixels if config.env.gray_scale else 3 * pixels
            return min(config.capacity, config.steps) * frame // 10**6
        if isinstance(config, RecordConfig) and job is not maker:
            return 2 * config.max_steps * 3 * math.prod(_SCREEN) // 10**6
        if not isinstance(config, RenderConfig):
            return 0
        # Render holds a few frames; the others hold the longest episode, and a copy while reading.
        frames = 10 if job is maker else MAX_STEPS
        return frames * (len(config.cameras) + 2) * config.size[0] * config.size[1] * 3 // 10**6
