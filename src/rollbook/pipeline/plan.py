"""The DAG: every job that a project's parameters call for, and where its artifact lies."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rollbook.agents.bc.config import BcConfig
from rollbook.collection.config import CollectConfig
from rollbook.collection.instructions import wordings_of
from rollbook.core.dataset import plain_name
from rollbook.core.errors import UsageError
from rollbook.datasets.opening import locate
from rollbook.evaluation.config import EvaluateConfig
from rollbook.export.config import ExportConfig
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.params import MERGED, AgentParams, Params, SourceParams, TaskParams
from rollbook.pipeline.stages import PICTURE_CODE
from rollbook.replay.config import ReplayConfig

DATA = Path("data")
SCRATCH = DATA / ".staging"  # outside every DVC output
REPORTS = Path("reports")
SUMMARY = REPORTS / "summary"
# `reports/` also holds tracked files and cannot be swapped in whole, so these are copied out.
PUBLISHED = {
    REPORTS / "metrics.json": SUMMARY / "metrics.json",
    REPORTS / "index.html": SUMMARY / "index.html.in",
}

# The Snakemake targets and DVC stages, by the folders that their artifacts lie in.
TARGETS = {
    "datasets": (DATA / "episodes", DATA / "datasets", DATA / "validation"),
    "exports": (DATA / "replay", DATA / "rlds", DATA / "lerobot", DATA / "zarr"),
    "agents": (DATA / "models", DATA / "evaluations"),
    "reports": (REPORTS / "pages", SUMMARY),
}


class _Validated(NamedTuple):
    data: Artifact
    gate: Artifact


def collect_job(task: str, config: CollectConfig, out: Path) -> Job:
    """Make a collect job, whose key holds the task's wordings rather than their file's path."""
    wordings = wordings_of(task, config.instructions.file)
    kept = len(wordings) - config.instructions.hold_out
    if kept < 1:
        raise UsageError(
            f"instructions.hold_out leaves {task} none of its {len(wordings)} wordings"
        )
    return Job("collect", out, {"task": task, "config": config, "wordings": wordings[:kept]})


def train_job(
    config: BcConfig,
    seed: int,
    out: Path,
    inputs: tuple[Artifact, ...],
    gates: tuple[Artifact, ...] = (),
) -> Job:
    """Make a train job, whose key holds the renderers only if the policy has eyes."""
    unused = () if config.pixels else PICTURE_CODE
    return Job("train", out, {"config": config, "seed": seed}, inputs, gates, unused=unused)


def evaluate_job(
    model: Artifact, config: EvaluateConfig, files: Mapping[str, Path | None], out: Path
) -> Job:
    """Make an evaluate job. `files` says where each task's held-out wordings are to be found."""
    params: dict[str, object] = {"config": config}
    if config.wordings == "held_out":
        params["wordings"] = {task: wordings_of(task, file) for task, file in files.items()}
    return Job("evaluate", out, params, (model,))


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
        self._params = params
        self._episodes: dict[str, _Validated] = {}
        self._places: dict[str, str] = {}  # by key
        validated = [self._add_task(task, each) for task, each in params.tasks.items()]
        if params.export.merged and validated:
            _check_mergeable(params)
            self._add_exports(params.export.merged, MERGED, params.export, validated)
        for name, source in params.sources.items():
            self._add_source(name, source)
        for name, agent in sorted(params.agents.items()):
            self._add_agent(name, agent)
        self._add(Job("report", SUMMARY, {}, tuple(job.artifact for job in self.under("reports"))))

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
        self._places[job.artifact.key] = job.out.as_posix()
        return job.artifact

    def _add_task(self, task: str, params: TaskParams) -> _Validated:
        """Add a task's jobs, and give its fullest store."""
        store = self._add(collect_job(task, params.collect, DATA / "episodes" / f"{task}.zarr"))
        self._episodes[task] = fullest = self._add_gate(store, params)
        if params.render.cameras:
            out = DATA / "datasets" / f"{task}.zarr"
            rendered = self._add(Job("render", out, {"config": params.render}, (store,)))
            fullest = self._add_gate(rendered, params)
        replays = []
        if params.replay.enabled:
            data, gate = fullest if params.replay.cameras else self._episodes[task]
            config = ReplayConfig(**params.replay.model_dump(exclude={"enabled"}))
            job = Job("replay", DATA / "replay" / task, {"config": config}, (data,), (gate,))
            replays.append(self._add(job))
        self._add_exports(params.export.formats, plain_name(task), params.export, [fullest])
        self._add_page("tasks", task, {"config": params.report}, (*fullest, *replays))
        return fullest

    def _add_source(self, name: str, params: SourceParams) -> None:
        try:
            kind, folder = locate(params.path.expanduser())
        except UsageError as error:
            raise UsageError(f"sources.{name}: {error}") from None
        source, out = Artifact.outside(folder), DATA / "validation/sources" / name
        gate = self._add(Job("validate", out, {"config": params.validation}, (source,)))
        if kind != "yarr":
            validated = [_Validated(source, gate)]
            self._add_exports(params.export.formats, name, params.export, validated)
        self._add_page("sources", name, {"config": params.report}, (source, gate))

    def _add_exports(
        self,
        formats: Sequence[str],
        name: str,
        config: ExportConfig,
        validated: Sequence[_Validated],
    ) -> None:
        datasets, gates = zip(*validated, strict=True)
        for each in formats:
            out = DATA / each / (f"{name}.zarr" if each == "zarr" else name)
            self._add(export_job(each, name, config, out, datasets, gates))

    def _add_gate(self, store: Artifact, params: TaskParams) -> _Validated:
        out = DATA / "validation" / store.path.parent.name / store.path.stem
        job = Job("validate", out, {"config": params.validation}, (store,))
        return _Validated(store, self._add(job))

    def _add_agent(self, name: str, agent: AgentParams) -> None:
        tasks = agent.tasks or tuple(self._episodes)
        # An agent that reads states has no camera upstream of it. An export has passed its gate.
        data, gates = zip(*(self._episodes[task] for task in tasks), strict=True)
        if agent.inputs == "pixels":
            exports = (self.jobs[DATA / "rlds" / plain_name(task)] for task in tasks)
            data, gates = tuple(job.artifact for job in exports), ()
        files = {task: self._params.tasks[task].collect.instructions.file for task in tasks}
        records = []
        for seed in agent.seeds:
            out = DATA / "models" / name / f"seed-{seed}"
            records.append(model := self._add(train_job(agent.training, seed, out, data, gates)))
            for label, config in agent.evaluations.items():
                out = (
                    DATA
                    / "evaluations"
                    / name
                    / (f"seed-{seed}-{label}" if label else f"seed-{seed}")
                )
                records.append(self._add(evaluate_job(model, config, files, out)))
        self._add_page("agents", name, {"labels": list(agent.evaluations)}, tuple(records))

    def _add_page(
        self, group: str, name: str, params: Mapping[str, object], records: tuple[Artifact, ...]
    ) -> None:
        stage = "agent_page" if group == "agents" else "data_page"
        out, named = REPORTS / "pages" / group / name, {"group": group, "name": name, **params}
        self._add(Job(stage, out, named, records, hints={"places": dict(self._places)}))


def _check_mergeable(params: Params) -> None:
    (first, wanted), *others = params.tasks.items()
    for task, each in others:
        if (each.render.cameras, each.render.size) != (wanted.render.cameras, wanted.render.size):
            raise UsageError(f"export.merged: {task} and {first} differ in their cameras or size")
