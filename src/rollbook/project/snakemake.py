"""What the Snakemake rules ask of the plan: which rules there are, and each job's inputs."""

import atexit
import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rollbook.artifacts.manifest import manifest_path
from rollbook.core.digests import KEY_LENGTH
from rollbook.core.display import note
from rollbook.core.errors import unknown_name
from rollbook.core.gpus import VISIBLE
from rollbook.core.registry import NAME, STAGES
from rollbook.data.remote.fetching import keep_for_jobs
from rollbook.project.bases import check_bases
from rollbook.project.building import NOTHING_TO_DO, report_refused_data
from rollbook.project.devices import SHARED_GPUS
from rollbook.project.disk import disk_warning
from rollbook.project.environments import environment_of, planned_with
from rollbook.project.folders import PUBLISHED, SUMMARY
from rollbook.project.freshness import Freshness
from rollbook.project.launchers import family_of, start_launchers
from rollbook.project.launching import FAMILY, USES_PLUGINS
from rollbook.project.notes import CONDITIONAL, STATE, stamp
from rollbook.project.params import AGENT_NAME, load_params
from rollbook.project.plan import Plan
from rollbook.project.resources import Resources
from rollbook.project.runs import hold_for_snakemake, is_dry, stop_on_sigterm, was_stopped
from rollbook.project.sweeps import POINT_NAME
from rollbook.project.targets import manifests_for
from rollbook.stages.job import Job
from rollbook.stages.train import training_behind

WILDCARDS = {
    "key": f"[0-9a-f]{{{KEY_LENGTH}}}",
    **dict.fromkeys(("task", "name", "format"), NAME),
    "dataset": "[a-z0-9_]+",
    "store": "episodes|datasets|sources|derived",
    "agent": f"{AGENT_NAME}({POINT_NAME})?",
    "seed": "[0-9]+(-round-[0-9]+)?",
    "stage": "collect|render|validate|simulate|derive|export",
    "whole": "[A-Za-z0-9_-]+",
    "start": "[0-9]+",
    "run": f"[0-9]+(-{AGENT_NAME})?",
    "group": "tasks|sources|derived|recordings|results",
    "page": "[A-Za-z0-9_.+-]+",
    "piece": r"(episodes|frames)(\.zarr|-validation)",
    "part": "validation|replay|(?!tasks/)[a-z0-9_]+/[a-z0-9_]+",
}
# A folder that holds the package alone, for a conda environment to import it from.
_SOURCE = STATE / "source"


class RuleFiles(NamedTuple):
    """A rule's name, and the patterns of its files."""

    name: str
    manifest: str
    log: str
    is_local: bool
    copies: tuple[str, ...] = ()  # further outputs


class Workflow(Resources):
    """A project as the rules see it. Making one writes nothing in the project."""

    def __init__(
        self,
        params_file: Path | Sequence[Path],
        changes: Sequence[str] = (),
        *,
        on_cluster: bool = False,
        in_conda: bool = False,
    ) -> None:
        files = [params_file] if isinstance(params_file, Path) else params_file
        super().__init__(
            Plan(load_params(files, changes), downloads=not is_dry(sys.argv)), on_cluster=on_cluster
        )
        keep_for_jobs(self.plan.copies)
        options = [*(f"--params={file}" for file in files), *(f"--config={c}" for c in changes)]
        check_bases(self.plan)
        self._options = options
        self._job = shlex.join(["-m", "rollbook", "job", *options])
        self._in_conda = in_conda
        self._planned_with = planned_with(self.plan.jobs.values()) if in_conda else ""
        self._freshness = Freshness()

    def command_for(self, manifest: str) -> str:
        """Give the start of the shell command that runs a job."""
        job, python = self.plan.job_for(Path(manifest)), shlex.quote(sys.executable)
        variables = []
        if _refuses_gpus(job):  # and so cannot be a fork of a process that sees them
            variables.append(f"{VISIBLE}=")
        elif not self._in_conda and (family := family_of(job)):
            variables += [f"{FAMILY}={family}", *([f"{USES_PLUGINS}=1"] if job.plugins else [])]
        if job.runs_commands and not self._in_conda:  # which would be the agent's own environment
            variables.append(f'PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"')
        elif self._in_conda and not job.runs_commands:
            variables, python = [*variables, self._planned_with, f"PYTHONPATH={_SOURCE}"], "python"
        # Without `exec`, SIGTERM would end the shell, and SLURM then the job while that saves.
        return " ".join([*variables, "exec", python, self._job])

    def limits(self) -> dict[str, int]:
        """Give the resources that the jobs of a run on this machine share."""
        if self.on_cluster:
            return {}
        gpus = {"gpu": len(self.own_gpus)} if self.own_gpus else {}
        return {"cpus": self.cpus, "mem_mb": self.memory_mb, **gpus}

    def conda(self, manifest: str) -> str:
        """Name a job's environment: that of its agent's commands, or else the project's."""
        job = self.plan.job_for(Path(manifest))
        return job.conda or environment_of(job, in_conda=self._in_conda)

    def rules(self) -> list[RuleFiles]:
        """List the rules of all stages, and the one that writes the report."""
        summary = str(self.plan.jobs[SUMMARY].artifact.manifest)
        return [
            RuleFiles(
                name,
                str(manifest_path(Path(folder), "{key}")),
                f"logs/{name}/{log}-{{key}}.log",
                local,
            )
            for stage in STAGES.all().values()
            for name, folder, log, local in stage.rules
        ] + [RuleFiles("report", summary, "logs/report.log", True, tuple(map(str, PUBLISHED)))]

    def start(self, manifests: list[str]) -> None:
        """Get ready for a real run, of the jobs that write `manifests`."""
        self._lock = hold_for_snakemake()
        stop_on_sigterm(on_cluster=self.on_cluster)
        folders = {Path(each).parent for each in manifests}
        jobs = [job for job in self.plan.jobs.values() if job.out in folders]
        CONDITIONAL.clear()
        waiting = [
            job.artifact
            for job in jobs
            if self._freshness.waits_for(job) and not self._freshness.fault(job)
        ]
        CONDITIONAL.add(each.manifest for each in waiting)
        atexit.register(_drop_empty_logs, [each.key for each in waiting])
        if warning := disk_warning(self.plan, jobs):
            print(warning, file=sys.stderr)
        if not self.on_cluster:
            os.environ[SHARED_GPUS] = ",".join(self.own_gpus)
            most = max((job.needs.gpus or 0 for job in jobs), default=0)
            if 0 < len(self.own_gpus) < most:
                note(f"a job asks for {most} GPUs, and gets the {len(self.own_gpus)} that are here")
        if not (self._in_conda or self.on_cluster):
            start_launchers([each for job in jobs for each in (job, *job.parts)], self._options)
        if self._in_conda:
            _SOURCE.mkdir(parents=True, exist_ok=True)
            (_SOURCE / "rollbook").unlink(missing_ok=True)
            (_SOURCE / "rollbook").symlink_to(Path(__file__).parents[1])

    def fail(self) -> None:
        """End a run that has failed."""
        if not was_stopped():
            report_refused_data(self.plan)

    def aliases(self, targets: Iterable[str]) -> dict[str, list[str]]:
        """Give the manifests of those targets that are names or folders."""
        found = {str(target): manifests_for(self.plan, str(target)) for target in targets}
        return {target: manifests for target, manifests in found.items() if manifests}

    def artifact(self, folder: str | Path) -> list[str]:
        """List the inputs by which a user's rule waits for an artifact, and runs if it changes."""
        if (job := self.plan.jobs.get(Path(os.path.relpath(folder)))) is None:
            raise unknown_name("artifact", str(folder), map(str, self.plan.jobs))
        # Snakemake does not ask for a missing input unless another one is newer than the output.
        return [str(job.artifact.manifest), str(stamp(f"key of {job.out}", job.artifact.key))]

    def rebuild_triggers(self, manifest: str) -> list[str]:
        """Give inputs that make Snakemake run a job whose manifest is there, and not current.

        One is a file that is newer than the manifest. Snakemake does not look at that if an
        earlier job has to run too, so the others are those jobs' manifests, not marked as ancient.
        """
        path = Path(manifest)
        if not path.exists() or self._freshness.is_current(job := self.plan.job_for(path)):
            return []
        due = self._freshness.waits_for(job)
        newer = stamp(f"damage of {path.parent}", str(path.stat().st_mtime_ns))
        return [str(newer), *(str(each.manifest) for each in job.upstream if each.path in due)]

    def manifests(self, target: str) -> list[str]:
        """List what a target rule asks for."""
        return [str(job.artifact.manifest) for job in self.plan.under(target)]

    def inputs(self, manifest: str) -> list[str]:
        """List the manifests that a job waits for."""
        job = self.plan.job_for(Path(manifest))
        upstream = [artifact for artifact in job.upstream if not artifact.is_outside]
        parts = [] if self._freshness.is_current(job) else self.plan.parts_needed(job)
        return [str(each.manifest) for each in (*upstream, *(part.artifact for part in parts))]


def _refuses_gpus(job: Job) -> bool:
    """Tell whether a job must see no GPU: it asks for none, or is a command that is to use none."""
    is_on_cpu = job.runs_commands and training_behind(job).params["config"].device == "cpu"
    return job.needs.gpus == 0 or (is_on_cpu and not (job.needs.gpus or job.stage.needs_gpu(job)))


def _drop_empty_logs(keys: Sequence[str]) -> None:
    """Let `logs/` show only the jobs that did any work."""
    if not keys:
        return
    for log in Path("logs").rglob("*.log"):
        is_candidate = log.stem.endswith((*keys, "report"))
        if is_candidate and log.read_bytes().strip().endswith(NOTHING_TO_DO.encode()):
            log.unlink()
