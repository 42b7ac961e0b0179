"""What the Snakemake rules ask of the plan: which rules there are, and each job's inputs.

Users' projects keep their own copy of the rules, so all that those use from here must stay.
"""

import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from rollbook.core.manifest import KEY_LENGTH, manifest_path
from rollbook.core.registry import NAME
from rollbook.pipeline.disk import disk_warning
from rollbook.pipeline.params import AGENT_NAME, load_params
from rollbook.pipeline.plan import PUBLISHED, SUMMARY, Plan
from rollbook.pipeline.resources import Resources
from rollbook.pipeline.runs import STATE, hold_for_snakemake
from rollbook.pipeline.stages import STAGES

WILDCARDS = {
    "key": f"[0-9a-f]{{{KEY_LENGTH}}}",
    **dict.fromkeys(("task", "name", "format"), NAME),
    "dataset": "[a-z0-9_]+",
    "store": "episodes|datasets|sources|derived",
    "agent": AGENT_NAME,
    "seed": "[0-9]+",
    "stage": "collect|render",
    "start": "[0-9]+",
    "run": f"[0-9]+(-{AGENT_NAME})?",
    "group": "tasks|sources|derived|recordings",
    "page": "[A-Za-z0-9_-]+",
    "part": "validation|replay|rlds/[a-z0-9_]+",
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
    """A project as the rules see it. Making one writes nothing."""

    def __init__(
        self, params_file: Path, *, on_cluster: bool = False, in_conda: bool = False
    ) -> None:
        super().__init__(Plan(load_params(params_file)), on_cluster=on_cluster)
        self.params_file, self._in_conda = params_file, in_conda

    @property
    def command(self) -> str:
        """The start of the shell command that runs a job."""
        job = shlex.join(["-m", "rollbook", "job", "--params", str(self.params_file)])
        python = f"PYTHONPATH={_SOURCE} python" if self._in_conda else shlex.quote(sys.executable)
        return f"{python} {job}"

    def rules(self) -> list[RuleFiles]:
        """List the rules of the table of stages, and the one that writes the report."""
        summary = str(self.plan.jobs[SUMMARY].artifact.manifest)
        return [
            RuleFiles(
                name,
                str(manifest_path(Path(folder), "{key}")),
                f"logs/{name}/{log}-{{key}}.log",
                local,
            )
            for stage in STAGES.values()
            for name, folder, log, local in stage.rules
        ] + [RuleFiles("report", summary, "logs/report.log", True, tuple(map(str, PUBLISHED)))]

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
