"""The jobs of a project's tasks, sources and derived datasets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.places import outside_input
from rollbook.core.registry import CONSUMERS, FORMATS, TRANSFORMS
from rollbook.data.export.config import ExportConfig
from rollbook.data.opening import locate
from rollbook.data.replay.config import ReplayConfig
from rollbook.data.transforms.selection import Selection
from rollbook.pipeline.dataset_params import DerivedParams, SourceParams
from rollbook.pipeline.folders import DATA, PARTS, REPORTS
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.params import Params, TaskParams, dataset_name
from rollbook.pipeline.recipes import (
    collect_job,
    consumer_job,
    export_job,
    simulating,
    using,
    view_for,
    view_of,
)


class Validated(NamedTuple):
    """A dataset, and the report that vouches for it."""

    data: Artifact
    gate: Artifact


class DataJobs:
    """Gathers jobs, each after those that it needs. Paths are relative to the project."""

    def __init__(self, params: Params) -> None:
        self.jobs: dict[Path, Job] = {}
        self._parts: dict[Path, Job] = {}
        self._params = params
        # By name: with any frames, and without. Others are `look/task` and `agent/task`.
        self._fullest: dict[str, Validated] = {}
        self._episodes: dict[str, Validated] = {}
        self._tasks_in: dict[str, set[str]] = {}
        self._to_merge: dict[str, list[Validated]] = {}  # by consumer
        self._places: dict[str, str] = {}  # by key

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
        for consumer, request in params.export.consumers.items():
            drawn = self._add_view(consumer, task, params)
            if request.merged:
                self._to_merge.setdefault(consumer, []).append(drawn)
            else:
                self._add_for(consumer, dataset_name(task), params.export, [drawn])

    def _add_view(self, consumer: str, task: str, params: TaskParams) -> Validated:
        """Render a task's episodes as a consumer wants them, if it has wishes."""
        changes = params.export.consumers[consumer].render
        if not changes and not CONSUMERS.get(consumer).render:
            return self._fullest[task]
        kept = params.render.model_dump(
            include={"backend", "quality", "look", "frames"}, exclude_unset=True
        )
        config = view_of(consumer, kept, changes)
        if not config.cameras:
            return self._episodes[task]
        config = view_for(task, config, is_own_choice="cameras" in changes)
        out = DATA / "datasets" / f"{task}-for-{consumer}.zarr"
        job = simulating(
            Job("render", out, {"config": config}, (self._episodes[task].data,)), [task]
        )
        return self._add_gate(task, self._add_split(job, params.collect.episodes), params)

    def _add_for(
        self, consumer: str, name: str, config: ExportConfig, validated: Sequence[Validated]
    ) -> None:
        datasets, gates = zip(*validated, strict=True)
        out = DATA / "exports" / f"for_{consumer}" / name
        options = config.consumers[consumer].options
        self._add(consumer_job(consumer, options, name, config, out, datasets, gates))

    def _add_look(self, name: str, task: str, params: TaskParams) -> None:
        """Render a task's episodes again, as a dataset named `look/task`."""
        episodes, both = self._episodes[task], f"{task}-{name}"
        config = params.render.model_copy(update={"look": self._params.looks[name]})
        job = Job(
            "render", DATA / "datasets" / f"{both}.zarr", {"config": config}, (episodes.data,)
        )
        rendered = self._add_split(simulating(job, [task]), params.collect.episodes)
        self._fullest[f"{name}/{task}"] = validated = self._add_gate(task, rendered, params)
        self._episodes[f"{name}/{task}"], self._tasks_in[f"{name}/{task}"] = episodes, {task}
        self._add_exports(params.export.formats, dataset_name(both), params.export, [validated])
        self._add_page("tasks", both, {"config": params.report}, validated)

    def _add_source(self, name: str, params: SourceParams) -> None:
        try:
            kind, folder = locate(outside_input(params.path))
        except (UsageError, OSError, RuntimeError) as error:  # the last: an unknown ~user
            raise UsageError(f"sources.{name}: {error}"[:500]) from None
        source = Artifact.outside(folder)._replace(fields=params.fields)
        self._places[source.key] = f"sources.{name}"
        out = DATA / "validation/sources" / name
        checks = Job("validate", out, {"config": params.validation}, (source,))
        gate = self._add(using(checks, FORMATS, [kind]))
        if kind != "yarr":
            self._fullest[name] = self._episodes[name] = validated = Validated(source, gate)
            self._add_exports(params.export.formats, name, params.export, [validated])
            for consumer in params.export.consumers:
                self._add_for(consumer, name, params.export, [validated])
        self._add_page("sources", name, {"config": params.report}, (source, gate))

    def _add_derived(self, name: str, params: DerivedParams) -> None:
        names = self._unfolded(params.inputs, f"datasets.{name}.from")
        data, gates = zip(*(self._fullest[each] for each in names), strict=True)
        out = DATA / "datasets/derived" / f"{name}.zarr"
        selection = params.part(Selection)
        try:
            selection.check_names(names)
        except UsageError as error:
            raise UsageError(f"datasets.{name}.{error}") from None
        options: dict[str, object] = {
            "names": names,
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
        self._fullest[name] = self._episodes[name] = validated = Validated(
            derived, self._add(checks)
        )
        self._tasks_in[name] = self._tasks_behind(names)
        self._add_exports(params.export.formats, name, params.export, [validated])
        for consumer in params.export.consumers:
            self._add_for(consumer, name, params.export, [validated])
        self._add_page("derived", name, {"config": params.report}, validated)

    def _unfolded(self, names: Sequence[str], where: str) -> list[str]:
        """Check the names of datasets, and put a look's or an agent's in the place of its own."""
        found = []
        for name in dict.fromkeys(names):
            members = [each for each in self._fullest if each.startswith(f"{name}/")]
            if name not in self._fullest and not members:
                faults = dict.fromkeys(
                    self._params.points, "needs `record: {episodes: N}`, and no sweep"
                )
                faults |= dict.fromkeys(self._params.tasks, "has no expert")
                fault = (
                    f"{name} {faults[name]}"
                    if name in faults
                    else unknown_name("dataset", name, self._fullest)
                )
                raise UsageError(f"{where}: {fault}")
            found += [name] if name in self._fullest else members
        return found

    def _tasks_behind(self, names: Sequence[str]) -> set[str]:
        return {task for name in names for task in self._tasks_in.get(name, ())}

    def _add_exports(
        self,
        formats: Sequence[str],
        name: str,
        config: ExportConfig,
        validated: Sequence[Validated],
    ) -> None:
        datasets, gates = zip(*validated, strict=True)
        for each in formats:
            folder = DATA / each if each in ("rlds", "lerobot", "zarr") else DATA / "exports" / each
            out = folder / (f"{name}.zarr" if each == "zarr" else name)
            self._add(export_job(each, name, config, out, datasets, gates))

    def _add_gate(self, task: str, store: Artifact, params: TaskParams) -> Validated:
        out = DATA / "validation" / store.path.parent.name / store.path.stem
        is_rendered = self.jobs[store.path].stage == "render"
        proof = (self._episodes[task].gate,) if is_rendered else ()
        job = Job("validate", out, {"config": params.validation}, (store, *proof))
        return Validated(store, self._add(simulating(job, [task])))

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
