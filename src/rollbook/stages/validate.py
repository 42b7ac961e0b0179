"""The stage that checks a dataset, and simulates its episodes again."""

from pathlib import Path

from rollbook.core.needs import Cost, Rate
from rollbook.data.checks.config import ValidateConfig
from rollbook.stages.artifact import Artifact
from rollbook.stages.costs import cost_at, volume_of
from rollbook.stages.job import Job
from rollbook.stages.stage import ZARR_LIBRARIES, Libraries, Rule, Stage


class Validate(Stage):
    """Checks a dataset. The job fails, and writes no report, unless the dataset passes."""

    name, version, config, role = "validate", 4, ValidateConfig, "check"
    function = "rollbook.sim.validate:gate"
    libraries = ZARR_LIBRARIES
    rules = (Rule("validate", "data/validation/{store}/{name}", "{store}/{name}"),)
    takes_workers = checks_inputs = keeps_work = True

    def job(
        self, dataset: Artifact, config: ValidateConfig, out: Path, proof: Artifact | None = None
    ) -> Job:
        """Build the job. `proof` is a report that may have simulated the same episodes already."""
        job = Job(
            self,
            out,
            {"config": config},
            (dataset,),
            (proof,) if proof else (),
            hints={"earlier": proof.path} if proof else {},
        )
        return job.simulating(dataset.tasks)

    def cost(self, job: Job) -> Cost:
        """Estimate the cost from the dataset's size."""
        return cost_at(Rate(400, 4e-3, 0, 0.03, 0), [volume_of(job.inputs[0])])

    def group(self, job: Job) -> str | None:
        """Share the submission of the job that makes the dataset."""
        maker = job.inputs[0].maker
        return maker.stage.group(maker) if maker else None

    def imports(self, job: Job) -> Libraries:
        """Ask for the simulator, unless an earlier report has simulated the episodes."""
        return "simulation" if job.simulators and not job.gates else "data"


VALIDATE = Validate()
