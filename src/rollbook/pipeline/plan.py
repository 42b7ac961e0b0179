"""The DAG: every job that a project's parameters call for, and where its artifact lies."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rollbook.core.dataset import plain_name
from rollbook.core.errors import UsageError
from rollbook.datasets.opening import locate
from rollbook.export.config import ExportConfig
from rollbook.pipeline.agent_params import FAMILIES_FILE, AgentParams, DqnParams, MamlParams
from rollbook.pipeline.job import Artifact, Job, is_same_series
from rollbook.pipeline.params import MERGED, Params, SourceParams, TaskParams
from rollbook.pipeline.recipes import collect_job, evaluate_job, export_job, meta_job, train_job
from rollbook.pipeline.stages import ATARI, GAME_CODE
from rollbook.replay.config import ReplayConfig

DATA = Path("data")
SCRATCH = DATA / ".staging"  # outside every DVC output
PARTS = DATA / ".parts"  # likewise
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
    "agents": (DATA / "models", DATA / "evaluations", DATA / "recordings"),
    "reports": (REPORTS / "pages", SUMMARY),
}


class _Validated(NamedTuple):
    data: Artifact
    gate: Artifact


class Plan:
    """A project's jobs, each after those that it needs. Paths are relative to the project."""

    def __init__(self, params: Params) -> None:
        self.jobs: dict[Path, Job] = {}
        self._parts: dict[Path, Job] = {}
        self._params = params
        self._episodes: dict[str, _Validated] = {}
        self._places: dict[str, str] = {}  # by key
        validated = [self._add_task(task, each) for task, each in params.tasks.items()]
        if params.shared.export.merged and validated:
            _check_mergeable(params)
            self._add_exports(params.shared.export.merged, MERGED, params.shared.export, validated)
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
        job = self.jobs.get(manifest.parent) or self._parts.get(manifest.parent)
        if job is None:
            raise UsageError(f"the parameters call for no artifact at {manifest.parent}")
        if job.artifact.manifest != manifest:
            raise UsageError(
                f"{manifest} was asked for, but the parameters or the code now give "
                f"{job.artifact.manifest.name}; start the run again"
            )
        return job

    def parts_needed(self, job: Job) -> Sequence[Job]:
        """Leave out the parts that start within the episodes of the job's earlier artifact."""
        earlier = job.earlier() if job.parts else None
        if earlier is None or not all(
            is_same_series(earlier.lineage[old], self.jobs[new.path].recipe)
            for old, new in zip(earlier.upstream, job.inputs, strict=False)
        ):
            return job.parts
        done = earlier.summary.get("attempts", earlier.summary["episodes"])
        return job.parts[math.ceil(done / self._params.episodes_per_job) :]

    def _add_split(self, job: Job, episodes: int) -> Artifact:
        size, folder = self._params.episodes_per_job, PARTS / job.stage / job.out.stem
        parts = tuple(
            replace(
                job,
                stage=f"{job.stage}_part",
                out=folder / str(start),
                params={**job.params, "span": (start, min(start + size, episodes))},
            )
            for start in (range(0, episodes, size) if episodes > size else ())
        )
        self._parts |= {part.out: part for part in parts}
        return self._add(replace(job, parts=parts))

    def _add(self, job: Job) -> Artifact:
        self.jobs[job.out] = job
        self._places[job.artifact.key] = job.out.as_posix()
        return job.artifact

    def _add_task(self, task: str, params: TaskParams) -> _Validated:
        """Add a task's jobs, and give its fullest store."""
        out, count = DATA / "episodes" / f"{task}.zarr", params.collect.episodes
        store = self._add_split(collect_job(task, params.collect, out), count)
        self._episodes[task] = fullest = self._add_gate(store, params)
        if params.render.cameras:
            out = DATA / "datasets" / f"{task}.zarr"
            rendered = self._add_split(
                Job("render", out, {"config": params.render}, (store,)), count
            )
            fullest = self._add_gate(rendered, params)
        replays = []
        if params.replay.enabled:
            data, gate = fullest if params.replay.cameras else self._episodes[task]
            config = params.replay.part(ReplayConfig)
            job = Job("replay", DATA / "replay" / task, {"config": config}, (data,), (gate,))
            replays.append(self._add(job))
        self._add_exports(params.export.formats, plain_name(task), params.export, [fullest])
        self._add_page("tasks", task, {"config": params.report}, (*fullest, *replays))
        return fullest

    def _add_source(self, name: str, params: SourceParams) -> None:
        try:
            kind, folder = locate(params.path.expanduser())
        except (UsageError, OSError, RuntimeError) as error:  # the last: an unknown ~user
            raise UsageError(f"sources.{name}: {error}"[:500]) from None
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
        job = Job("validate", out, {"config": params.validation}, (store,), unused=GAME_CODE)
        return _Validated(store, self._add(job))

    def _add_agent(self, name: str, agent: AgentParams) -> None:
        records = []
        for seed in agent.seeds:
            run = Path(name, f"seed-{seed}")
            model = self._add(self._training(agent, seed, DATA / "models" / run))
            records.append(model)
            for label in agent.evaluations:
                out = DATA / "evaluations" / (f"{run}-{label}" if label else run)
                records.append(self._add(self._evaluation(agent, model, label, out)))
            if isinstance(agent, DqnParams) and agent.record.episodes:
                self._add_recording(agent, model, run)
        shown = {"labels": list(agent.evaluations), "note": agent.note}
        stage = "meta_page" if isinstance(agent, MamlParams) else "agent_page"
        self._add_page("agents", name, shown, tuple(records), stage)

    def _training(self, agent: AgentParams, seed: int, out: Path) -> Job:
        params = {"config": agent.training, "seed": seed}
        if isinstance(agent, MamlParams):
            return meta_job("train_maml", out, params, agent.env, FAMILIES_FILE)
        if isinstance(agent, DqnParams):
            return Job("train_dqn", out, params)
        tasks = agent.tasks or tuple(self._episodes)
        if agent.inputs == "pixels":  # an export has passed its gate
            exports = tuple(self.jobs[DATA / "rlds" / plain_name(task)].artifact for task in tasks)
            return train_job(agent.training, seed, out, exports)
        # An agent that reads states has no camera upstream of it.
        data, gates = zip(*(self._episodes[task] for task in tasks), strict=True)
        return train_job(agent.training, seed, out, data, gates)

    def _evaluation(self, agent: AgentParams, model: Artifact, label: str, out: Path) -> Job:
        params = {"config": agent.evaluations[label]}
        if isinstance(agent, MamlParams):
            return meta_job("meta_test", out, params, agent.env, FAMILIES_FILE, (model,))
        if isinstance(agent, DqnParams):
            return Job("evaluate_dqn", out, params, (model,))
        tasks = self._params.tasks
        files = {task: tasks[task].collect.instructions.file for task in agent.tasks or tasks}
        return evaluate_job(model, agent.evaluations[label], files, out)

    def _add_recording(self, agent: DqnParams, model: Artifact, run: Path) -> None:
        """Lead a trained agent's games through the stages that a task's episodes take."""
        params, folder = self._params.shared, DATA / "recordings" / run
        store = self._add(
            Job("record", folder / "episodes.zarr", {"config": agent.record}, (model,))
        )
        checks = {"config": params.validation}
        gate = self._add(Job("validate", folder / "validation", checks, (store,), simulators=ATARI))
        replays = []
        if params.replay.enabled:
            job = Job("replay", folder / "replay", {"config": ReplayConfig()}, (store,), (gate,))
            replays.append(self._add(job))
        name = plain_name(agent.env.env_id).lower()
        self._add(
            export_job("rlds", name, params.export, folder / "rlds" / name, (store,), (gate,))
        )
        self._add_page(
            "recordings", "-".join(run.parts), {"config": params.report}, (store, gate, *replays)
        )

    def _add_page(
        self,
        group: str,
        name: str,
        params: Mapping[str, object],
        records: tuple[Artifact, ...],
        stage: str = "data_page",
    ) -> None:
        out, named = REPORTS / "pages" / group / name, {"group": group, "name": name, **params}
        self._add(Job(stage, out, named, records, hints={"places": dict(self._places)}))


def _check_mergeable(params: Params) -> None:
    (first, wanted), *others = params.tasks.items()
    for task, each in others:
        if (each.render.cameras, each.render.size) != (wanted.render.cameras, wanted.render.size):
            raise UsageError(f"export.merged: {task} and {first} differ in their cameras or size")
