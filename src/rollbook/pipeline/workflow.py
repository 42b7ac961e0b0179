"""What the Snakemake rules ask of the plan: inputs, cores, memory, and the running of a job."""

from collections import Counter
from pathlib import Path

from rollbook.core.machine import usable_cpus, usable_memory_mb
from rollbook.core.staging import replacing
from rollbook.pipeline.memory import peak_mb
from rollbook.pipeline.params import load_params
from rollbook.pipeline.plan import PUBLISHED, SCRATCH, SUMMARY, Plan
from rollbook.pipeline.stages import STAGES

_MAX_THREADS = 8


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
        return min(peak_mb(job, self.plan, threads), self.memory_mb)

    def run(self, manifest: Path, workers: int) -> None:
        """Run the job that writes `manifest`."""
        job = self.plan.job_for(manifest)
        job.run(workers=workers, scratch=SCRATCH)
        for public, built in PUBLISHED.items() if job.out == SUMMARY else ():
            with replacing(public) as file:
                file.write(built.read_bytes())
