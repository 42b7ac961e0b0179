"""The DAG: every job that a project's parameters call for, and where its artifact lies."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.names import plain_name
from rollbook.core.places import outside_input
from rollbook.core.registry import FORMATS, TASKS, TRANSFORMS
from rollbook.data.export.config import ExportConfig
from rollbook.data.opening import locate
from rollbook.data.replay.config import ReplayConfig
from rollbook.data.transforms.selection import Selection
from rollbook.pipeline.agent_params import (
    FAMILIES_FILE,
    AgentParams,
    BcParams,
    DqnParams,
    MamlParams,
    RegisteredParams,
)
from rollbook.pipeline.dataset_params import DerivedParams, SourceParams
from rollbook.pipeline.job import Artifact, Job, is_same_series
from rollbook.pipeline.params import MERGED, Params, TaskParams, dataset_name
from rollbook.pipeline.recipes import (
    ATARI,
    collect_job,
    evaluate_job,
    export_job,
    meta_job,
    simulating,
    train_job,
    using,
)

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
    "exports": (DATA / "replay", DATA / "rlds", DATA / "lerobot", DATA / "zarr", DATA / "exports"),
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
        self.named: dict[str, list[Job]] = {}  # the jobs of each task, dataset and agent
        files = (each.collect.instructions.file for each in params.tasks.values())
        self.instruction_files = {
            file if file.exists() else outside_input(file) for file in files if file
        }
        self._parts: dict[Path, Job] = {}
        self._params = params
        # By the name of a task, a source or a derived dataset: with any frames, and without.
        self._fullest: dict[str, _Validated] = {}
        self._episodes: dict[str, _Validated] = {}
        self._tasks_in: dict[str, set[str]] = {}
        self._places: dict[str, str] = {}  # by key
        collected = {
            task: each for task, each in params.tasks.items() if TASKS.get(task).has_expert
        }
        for task, each in collected.items():
            with self._naming(task):
                self._add_task(task, each)
        validated = list(self._fullest.values())
        if params.shared.export.merged and validated:
            _check_mergeable(collected)
            with self._naming(MERGED):
                self._add_exports(
                    params.shared.export.merged, MERGED, params.shared.export, validated
                )
        for name, source in params.sources.items():
            with self._naming(name):
                self._add_source(name, source)
        for name, derived in params.datasets.items():
            with self._naming(name):
                self._add_derived(name, derived)
        for name, agent in sorted(params.agents.items()):
            with self._naming(name):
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

    @contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        before = len(self.jobs)
        yield
        self.named.setdefault(name, []).extend(list(self.jobs.values())[before:])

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

    def _add_task(self, task: str, params: TaskParams) -> None:
        out, count = DATA / "episodes" / f"{task}.zarr", params.collect.episodes
        store = self._add_split(collect_job(task, params.collect, out), count)
        self._episodes[task] = fullest = self._add_gate(task, store, params)
        if params.render.cameras:
            out = DATA / "datasets" / f"{task}.zarr"
            job = Job("render", out, {"config": params.render}, (store,))
            rendered = self._add_split(simulating(job, [task]), count)
            fullest = self._add_gate(task, rendered, params)
        replays = []
        if params.replay.enabled:
            data, gate = fullest if params.replay.cameras else self._episodes[task]
            config = params.replay.part(ReplayConfig)
            job = Job("replay", DATA / "replay" / task, {"config": config}, (data,), (gate,))
            replays.append(self._add(job))
        self._add_exports(params.export.formats, dataset_name(task), params.export, [fullest])
        self._add_page("tasks", task, {"config": params.report}, (*fullest, *replays))
        self._fullest[task], self._tasks_in[task] = fullest, {task}

    def _add_source(self, name: str, params: SourceParams) -> None:
        try:
            kind, folder = locate(outside_input(params.path))
        except (UsageError, OSError, RuntimeError) as error:  # the last: an unknown ~user
            raise UsageError(f"sources.{name}: {error}"[:500]) from None
        source = Artifact.outside(folder)._replace(fields=params.fields)
        out = DATA / "validation/sources" / name
        checks = Job("validate", out, {"config": params.validation}, (source,))
        gate = self._add(using(checks, FORMATS, [kind]))
        if kind != "yarr":
            self._fullest[name] = self._episodes[name] = validated = _Validated(source, gate)
            self._add_exports(params.export.formats, name, params.export, [validated])
        self._add_page("sources", name, {"config": params.report}, (source, gate))

    def _add_derived(self, name: str, params: DerivedParams) -> None:
        data, gates = self._named(params.inputs, self._fullest, f"datasets.{name}.from")
        out = DATA / "datasets/derived" / f"{name}.zarr"
        selection = params.part(Selection)
        options: dict[str, object] = {
            "names": list(dict.fromkeys(params.inputs)),
            "transforms": params.transforms,
        }
        options |= {"selection": selection, "allow_loss": params.allow_loss}
        job = Job("derive", out, options, data + gates * selection.reads_findings, gates)
        derived = self._add(using(job, TRANSFORMS, [each for each, _ in params.transforms]))
        checks = Job(
            "validate",
            DATA / "validation/derived" / name,
            {"config": params.validation},
            (derived,),
        )
        self._fullest[name] = self._episodes[name] = validated = _Validated(
            derived, self._add(checks)
        )
        self._tasks_in[name] = self._tasks_behind(params.inputs)
        self._add_exports(params.export.formats, name, params.export, [validated])
        self._add_page("derived", name, {"config": params.report}, validated)

    def _named(
        self, names: Sequence[str], known: Mapping[str, _Validated], where: str
    ) -> tuple[tuple[Artifact, ...], tuple[Artifact, ...]]:
        """Give the datasets of these names, and their gates."""
        for name in names:
            if name not in known:
                fault = f"{name} has no expert" if name in self._params.tasks else None
                raise UsageError(f"{where}: {fault or unknown_name('dataset', name, known)}")
        data, gates = zip(*(known[name] for name in dict.fromkeys(names)), strict=True)
        return data, gates

    def _tasks_behind(self, names: Sequence[str]) -> set[str]:
        return {task for name in names for task in self._tasks_in.get(name, ())}

    def _add_exports(
        self,
        formats: Sequence[str],
        name: str,
        config: ExportConfig,
        validated: Sequence[_Validated],
    ) -> None:
        datasets, gates = zip(*validated, strict=True)
        for each in formats:
            folder = DATA / each if each in ("rlds", "lerobot", "zarr") else DATA / "exports" / each
            out = folder / (f"{name}.zarr" if each == "zarr" else name)
            self._add(export_job(each, name, config, out, datasets, gates))

    def _add_gate(self, task: str, store: Artifact, params: TaskParams) -> _Validated:
        out = DATA / "validation" / store.path.parent.name / store.path.stem
        job = Job("validate", out, {"config": params.validation}, (store,))
        return _Validated(store, self._add(simulating(job, [task])))

    def _add_agent(self, name: str, agent: AgentParams) -> None:
        records = []
        for seed in agent.seeds:
            run = Path(name, f"seed-{seed}")
            model = self._add(self._training(name, agent, seed, DATA / "models" / run))
            records.append(model)
            for label in agent.evaluations:
                out = DATA / "evaluations" / (f"{run}-{label}" if label else run)
                records.append(self._add(self._evaluation(agent, model, label, out)))
            if isinstance(agent, DqnParams) and agent.record.episodes:
                self._add_recording(agent, model, run)
        shown = {"labels": list(agent.evaluations), "note": agent.note}
        stage = "meta_page" if isinstance(agent, MamlParams) else "agent_page"
        self._add_page("agents", name, shown, tuple(records), stage)

    def _training(self, name: str, agent: AgentParams, seed: int, out: Path) -> Job:
        params = {"config": agent.training, "seed": seed}
        if isinstance(agent, MamlParams):
            return meta_job("train_maml", out, params, agent.env, FAMILIES_FILE)
        if isinstance(agent, DqnParams):
            return Job("train_dqn", out, params, simulators=ATARI)
        names = self._data_of(agent)
        if not names or not self._scored_on(agent):
            raise UsageError(
                f"agents.{name}: it needs a task to be scored on, and data to learn from: "
                "a task with an expert, or `data: {from: [...]}`"
            )
        # An agent that reads states has no camera upstream of it.
        known = self._fullest if agent.inputs == "pixels" else self._episodes
        data, gates = self._named(names, known, f"agents.{name}.data.from")
        if isinstance(agent, BcParams) and agent.pixels and self._params.tasks.keys() >= set(names):
            exports = (self.jobs[DATA / "rlds" / dataset_name(task)] for task in names)
            data, gates = tuple(job.artifact for job in exports), ()  # they have passed their gates
        return train_job(agent.training, seed, out, data, gates)

    def _data_of(self, agent: BcParams | RegisteredParams) -> Sequence[str]:
        if agent.data:
            return agent.data.inputs
        collected = [task for task in self._params.tasks if task in self._episodes]
        return [task for task in collected if task in (agent.tasks or ())] or collected

    def _scored_on(self, agent: BcParams | RegisteredParams) -> Sequence[str]:
        return agent.tasks or sorted(self._tasks_behind(self._data_of(agent)))

    def _evaluation(self, agent: AgentParams, model: Artifact, label: str, out: Path) -> Job:
        params = {"config": agent.evaluations[label]}
        if isinstance(agent, MamlParams):
            return meta_job("meta_test", out, params, agent.env, FAMILIES_FILE, (model,))
        if isinstance(agent, DqnParams):
            return Job("evaluate_dqn", out, params, (model,), simulators=ATARI)
        tasks = self._params.tasks
        trained = self._tasks_behind(self._data_of(agent))
        files = {task: tasks[task].collect.instructions.file for task in self._scored_on(agent)}
        return evaluate_job(agent.kind, model, agent.evaluations[label], files, out, trained)

    def _add_recording(self, agent: DqnParams, model: Artifact, run: Path) -> None:
        """Lead a trained agent's games through the stages that a task's episodes take."""
        params, folder = self._params.shared, DATA / "recordings" / run
        store = self._add(
            Job(
                "record",
                folder / "episodes.zarr",
                {"config": agent.record},
                (model,),
                simulators=ATARI,
            )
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
        if "minari" in params.export.formats:
            out = folder / "minari" / name
            self._add(export_job("minari", name, params.export, out, (store,), (gate,)))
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


def _check_mergeable(tasks: Mapping[str, TaskParams]) -> None:
    (first, wanted), *others = tasks.items()
    for task, each in others:
        if TASKS.get(task).features != TASKS.get(first).features:
            raise UsageError(
                f"export.merged: {task} and {first} have different observations, and one dataset "
                "cannot hold both; set `merged: []`"
            )
        if (each.render.cameras, each.render.size) != (wanted.render.cameras, wanted.render.size):
            raise UsageError(f"export.merged: {task} and {first} differ in their cameras or size")
