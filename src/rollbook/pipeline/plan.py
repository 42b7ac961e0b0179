"""The DAG: every job that a project's parameters call for, and where its artifact lies."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rollbook.collection.config import CollectConfig
from rollbook.collection.instructions import wordings_of
from rollbook.core.dataset import plain_name
from rollbook.core.errors import UsageError
from rollbook.datasets.opening import locate
from rollbook.export.config import ExportConfig
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.params import MERGED, AgentParams, Params, SourceParams, TaskParams

DATA = Path("data")
SCRATCH = DATA / ".staging"  # outside every DVC output
SUMMARY = Path("reports/summary")
METRICS = Path("reports/metrics.json")

# The Snakemake targets and DVC stages, by the folders that their artifacts lie in.
TARGETS = {
    "datasets": (DATA / "episodes", DATA / "datasets", DATA / "validation"),
    "exports": (DATA / "rlds", DATA / "lerobot", DATA / "zarr"),
    "agents": (DATA / "models", DATA / "evaluations"),
    "reports": (SUMMARY,),
}


def collect_job(task: str, config: CollectConfig, out: Path) -> Job:
    """Make a collect job, whose key holds the task's wordings rather than their file's path."""
    wordings = wordings_of(task, config.instructions.file)
    return Job("collect", out, {"task": task, "config": config, "wordings": wordings})


def export_job(
    format_name: str,
    name: str,
    config: ExportConfig,
    out: Path,
    inputs: tuple[Artifact, ...],
    gates: tuple[Artifact, ...] = (),
) -> Job:
    """Make an export job, whose key holds only the parameters that its format uses."""
    options = config.options_of(format_name)
    if format_name == "rlds":
        return Job("export", out, {"name": name, **options}, inputs, gates)
    return Job(f"export_{format_name}", out, options, inputs, gates)


class Plan:
    """A project's jobs, each after those that it needs. Paths are relative to the project."""

    def __init__(self, params: Params) -> None:
        self.jobs: dict[Path, Job] = {}
        self._episodes: dict[str, Artifact] = {}
        self._episode_gates: dict[str, Artifact] = {}
        validated = [self._add_task(task, each) for task, each in params.tasks.items()]
        if params.export.merged and validated:
            _check_mergeable(params)
            self._add_exports(params.export.merged, MERGED, params.export, validated)
        for name, source in params.sources.items():
            self._add_source(name, source)
        evaluations = [
            (name, evaluation)
            for name, agent in sorted(params.agents.items())
            for evaluation in self._add_agent(name, agent)
        ]
        inputs = (*self._episodes.values(), *(evaluation for _, evaluation in evaluations))
        agents = [name for name, _ in evaluations]
        gates = tuple(self._episode_gates.values())
        self._add(Job("report", SUMMARY, {"agents": agents}, inputs, gates))

    def under(self, target: str) -> list[Job]:
        """List the jobs of one of `TARGETS`."""
        folders = TARGETS[target]
        return [job for job in self.jobs.values() if any(map(job.out.is_relative_to, folders))]

    def job_for(self, manifest: Path) -> Job:
        """Find the job that writes `manifest`, and refuse a key that is no longer current."""
        job = self.jobs.get(manifest.parent)
        if job is None:
            raise UsageError(f"the parameters call for no artifact at {manifest.parent}")
        if job.artifact.manifest != manifest:
            raise UsageError(
                f"{manifest} was asked for, but the parameters or the code now give "
                f"{job.artifact.manifest.name}; start the run again"
            )
        return job

    def _add(self, job: Job) -> Artifact:
        self.jobs[job.out] = job
        return job.artifact

    def _add_task(self, task: str, params: TaskParams) -> tuple[Artifact, Artifact]:
        """Add a task's jobs, and give its fullest store with that store's gate."""
        store = self._add(collect_job(task, params.collect, DATA / "episodes" / f"{task}.zarr"))
        gate = self._add_gate(store, params)
        self._episodes[task], self._episode_gates[task] = store, gate
        if params.render.cameras:
            out = DATA / "datasets" / f"{task}.zarr"
            store = self._add(Job("render", out, {"config": params.render}, (store,)))
            gate = self._add_gate(store, params)
        self._add_exports(params.export.formats, plain_name(task), params.export, [(store, gate)])
        return store, gate

    def _add_source(self, name: str, params: SourceParams) -> None:
        try:
            source = Artifact.outside(locate(params.path.expanduser())[1])
        except UsageError as error:
            raise UsageError(f"sources.{name}: {error}") from None
        out = DATA / "validation/sources" / name
        gate = self._add(Job("validate", out, {"config": params.validation}, (source,)))
        self._add_exports(params.export.formats, name, params.export, [(source, gate)])

    def _add_exports(
        self,
        formats: Sequence[str],
        name: str,
        config: ExportConfig,
        validated: Sequence[tuple[Artifact, Artifact]],
    ) -> None:
        datasets, gates = zip(*validated, strict=True)
        for each in formats:
            out = DATA / each / (f"{name}.zarr" if each == "zarr" else name)
            self._add(export_job(each, name, config, out, datasets, gates))

    def _add_gate(self, store: Artifact, params: TaskParams) -> Artifact:
        out = DATA / "validation" / store.path.parent.name / store.path.stem
        return self._add(Job("validate", out, {"config": params.validation}, (store,)))

    def _add_agent(self, name: str, agent: AgentParams) -> Iterator[Artifact]:
        """Add training and evaluation. They read no frames, so no camera is upstream of them."""
        tasks = agent.tasks or tuple(self._episodes)
        stores = tuple(self._episodes[task] for task in tasks)
        gates = tuple(self._episode_gates[task] for task in tasks)
        for seed in agent.seeds:
            run = Path(name, f"seed-{seed}")
            params = {"config": agent.training, "seed": seed}
            model = self._add(Job("train", DATA / "models" / run, params, stores, gates))
            out = DATA / "evaluations" / run
            yield self._add(Job("evaluate", out, {"config": agent.evaluate}, (model,)))


def _check_mergeable(params: Params) -> None:
    (first, wanted), *others = params.tasks.items()
    for task, each in others:
        if (each.render.cameras, each.render.size) != (wanted.render.cameras, wanted.render.size):
            raise UsageError(f"export.merged: {task} and {first} differ in their cameras or size")
