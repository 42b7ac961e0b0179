"""What a stage declares of itself. Each of rollbook's is a subclass, and so is a plugin's."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from rollbook.artifacts.manifest import Recipe, Role
from rollbook.core.needs import Cost
from rollbook.core.registry import resolve
from rollbook.core.settings import Settings

if TYPE_CHECKING:
    from rollbook.stages.artifact import Artifact
    from rollbook.stages.costs import Volume
    from rollbook.stages.job import Job

Libraries = Literal["data", "simulation", "rendering", "playing", "learning", "pages"]
ZARR_LIBRARIES = ("numpy", "zarr", "numcodecs")


class Rule(NamedTuple):
    """A Snakemake rule. Any job whose folder fits it runs under it, whatever its stage."""

    name: str
    folder: str  # with wildcards
    log: str  # the part of its log's name that tells its jobs apart
    is_local: bool = False  # too short to be worth a cluster job


class Stage:
    """One step of the pipeline. A subclass adds a method `job`, which builds its jobs.

    The workflow and the commands on plain paths both call that method, so they cannot disagree.
    """

    name: str
    # Part of every key. Raise it whenever the same inputs and parameters give other bytes.
    version = 1
    config: type[Settings] = Settings
    function: str  # `module:name` of what `run` calls, which is imported only then
    role: Role = "result"
    libraries: tuple[str, ...] = ()  # whose versions a manifest records
    rules: tuple[Rule, ...] = ()
    preloads: Libraries = "data"  # what its jobs import, which a launcher can do for them
    works_on_threads = False  # its workers are threads, and not processes
    takes_workers = False  # `run` gets `workers`
    resumes = False  # it gets `resume`, a folder that outlives a failed try
    is_incremental = False  # it gets `earlier`, its last store, and `parts`, those of a split job
    keeps_work = False  # it gets `work`, a `KeptWork`, and may be split into parts by that
    checks_inputs = False  # it reports on damaged inputs itself
    is_precious = False  # a finished result is kept even where it cannot be swapped in
    # What it reads of its inputs' lineage: nothing, how they were drawn and transformed, or all.
    reads_lineage: Literal["no", "views", "all"] = "no"

    def run(self, out: Path, *inputs: Any, **params: Any) -> dict[str, Any]:
        """Fill the folder `out` from the inputs' paths, and give a summary of the result."""
        summary: dict[str, Any] = resolve(self.function)(out, *inputs, **params)
        return summary

    def datasets_of(self, job: "Job") -> "Sequence[Artifact]":
        """Pick those of a job's inputs that are datasets."""
        return job.inputs

    def main_work(self, recipe: Recipe) -> object:
        """Give the part of a recipe that decides the costly work, if a cheap end follows that.

        When only the rest has changed, `run` gets the artifact that it replaces as `earlier`.
        """
        return None

    def can_split(self, job: "Job") -> bool:
        """Tell whether parts could do the most of a job's work."""
        return self.keeps_work

    def refers_to_inputs(self, job: "Job") -> bool:
        """Tell whether a job's artifact is read through its datasets, which it has to find."""
        return False

    def cost(self, job: "Job") -> Cost:
        """Estimate the memory, time and disk that a job takes."""
        return Cost(400, 60, 1e6)

    def volume(self, job: "Job") -> "Volume":
        """Estimate the size of the dataset that a job makes, for the costs of later ones."""
        raise NotImplementedError

    def gains_from_workers(self, job: "Job") -> bool:
        """Tell whether further cores would make a job faster."""
        return self.takes_workers

    def workers_are_processes(self, job: "Job") -> bool:
        """Tell whether each worker takes as much memory as the job itself."""
        return not self.works_on_threads

    def needs_gpu(self, job: "Job") -> bool:
        """Tell whether a job asks a cluster for one."""
        return False

    def gains_from_gpu(self, job: "Job") -> bool:
        """Tell whether a job is given one of this machine's own, if that has any."""
        return self.needs_gpu(job)

    def group(self, job: "Job") -> str | None:
        """Name the submission that a job shares on a cluster with its neighbours of that name."""
        return None

    def imports(self, job: "Job") -> Libraries:
        """Name the libraries that a job needs, so that it can start with them imported."""
        return self.preloads
