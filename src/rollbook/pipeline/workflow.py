"""What the Snakemake rules ask of the plan: inputs, resources, and the running of a job.

Users' projects keep their own copy of the rules, so all that those use from here must stay.
"""

import math
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path

from rollbook.core.machine import usable_cpus, usable_memory_mb
from rollbook.core.staging import replacing, wait_for_writer
from rollbook.pipeline.costs import cost_of, processes_of
from rollbook.pipeline.disk import disk_warning
from rollbook.pipeline.params import load_params
from rollbook.pipeline.plan import PUBLISHED, SCRATCH, SUMMARY, Plan
from rollbook.pipeline.runs import STATE, hold_for_snakemake
from rollbook.pipeline.stages import STAGES

_MAX_THREADS = 8
_WORTH_SHARING_SECONDS = 15  # a shorter job would be over before its workers had started
_START_MINUTES = 5  # a first import from a shared file system can take that long
# A folder that holds the package alone, for a conda environment to import it from.
_SOURCE = STATE / "source"


class Workflow:
    """A project as the rules see it. Making one writes nothing."""

    def __init__(
        self, params_file: Path, *, on_cluster: bool = False, in_conda: bool = False
    ) -> None:
        self.params_file = params_file
        self.plan = Plan(load_params(params_file))
        self.cpus = usable_cpus()
        self.memory_mb = int(0.8 * usable_memory_mb())
        self._on_cluster, self._in_conda = on_cluster, in_conda
        jobs = (each for job in self.plan.jobs.values() for each in job.parts or (job,))
        self._jobs_in_stage = Counter(job.stage for job in jobs)

    @property
    def command(self) -> str:
        """The start of the shell command that runs a job."""
        job = shlex.join(["-m", "rollbook", "job", "--params", str(self.params_file)])
        python = f"PYTHONPATH={_SOURCE} python" if self._in_conda else shlex.quote(sys.executable)
        return f"{python} {job}"

    def start(self, manifests: list[str]) -> None:
        """Get ready for a real run, of the jobs that write `manifests`."""
        self._lock = hold_for_snakemake()
        folders = {Path(each).parent for each in manifests}
        jobs = [job for job in self.plan.jobs.values() if job.out in folders]
        if warning := disk_warning(self.plan, jobs):
            print(warning, file=sys.stderr)
        if self._in_conda:
            _SOURCE.mkdir(parents=True, exist_ok=True)
            (_SOURCE / "rollbook").unlink(missing_ok=True)
            (_SOURCE / "rollbook").symlink_to(Path(__file__).parents[1])

    def manifests(self, target: str) -> list[str]:
        """List what a target rule asks for."""
        return [str(job.artifact.manifest) for job in self.plan.under(target)]

    def inputs(self, manifest: str) -> list[str]:
        """List the manifests that a job waits for."""
        job = self.plan.job_for(Path(manifest))
        upstream = [artifact.manifest for artifact in job.upstream if not artifact.is_outside]
        if job.artifact.manifest.exists():
            # Snakemake would rerun it if an input is being rebuilt, though its key is unchanged.
            return [str(path) for path in upstream if path.exists()]
        parts = [part.artifact.manifest for part in self.plan.parts_needed(job)]
        return [str(path) for path in (*upstream, *parts)]

    def threads(self, manifest: str) -> int:
        """Give a job the cores that it names, or here those that its stage's others leave free."""
        job = self.plan.job_for(Path(manifest))
        can_share = STAGES[job.stage].parallel and not (self._on_cluster or job.parts)
        is_worth_it = can_share and cost_of(job, self.plan).seconds > _WORTH_SHARING_SECONDS
        share = self.cpus // self._jobs_in_stage[job.stage] if is_worth_it else 1
        return max(getattr(job.params.get("config"), "threads", 1), min(share, _MAX_THREADS))

    def mem_mb(self, manifest: str, threads: int, attempt: int = 1) -> int:
        """Estimate a job's peak memory, and double it for each retry."""
        job = self.plan.job_for(Path(manifest))
        peak = cost_of(job, self.plan).memory_mb * processes_of(job, threads) * 2.0 ** (attempt - 1)
        return math.ceil(peak if self._on_cluster else min(peak, self.memory_mb))

    def minutes(self, manifest: str, attempt: int = 1) -> int:
        """Estimate a job's time on one core, and double it for each retry."""
        job = self.plan.job_for(Path(manifest))
        seconds = cost_of(job, self.plan).seconds
        # It only joins its parts, and computes at most one more.
        seconds *= min(1 / 4 + 1 / len(job.parts), 1) if job.parts else 1
        return math.ceil((_START_MINUTES + seconds / 60) * 2.0 ** (attempt - 1))

    def gpus(self, manifest: str) -> int:
        """Ask for one if the job's parameters say `device: cuda`."""
        config = self.plan.job_for(Path(manifest)).params.get("config")
        return int(getattr(config, "device", None) == "cuda")

    def run(self, manifest: Path, workers: int) -> None:
        """Run the job that writes `manifest`."""
        job = self.plan.job_for(manifest)
        # A job can outlive the run that started it, and the next run then starts it again.
        if not (wait_for_writer(job.out, SCRATCH) and manifest.exists()):
            job.run(workers=workers, scratch=SCRATCH)
        for part in job.parts:
            shutil.rmtree(part.out, ignore_errors=True)
        for public, built in PUBLISHED.items() if job.out == SUMMARY else ():
            with replacing(public) as file:
                file.write(built.read_bytes())
