"""Plan the jobs of a project's tasks, sources and derived datasets."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.registry import CONSUMERS, FORMATS
from rollbook.data.export.config import ExportConfig
from rollbook.project.dataset_params import DerivedParams, SourceParams
from rollbook.project.folders import DATA, PARTS, REPORTS
from rollbook.project.params import MAX_PARTS, Params, TaskParams, dataset_name
from rollbook.rendering.config import RenderConfig
from rollbook.replay.config import ReplayConfig
from rollbook.reports.config import ReportConfig
from rollbook.stages.artifact import Artifact
from rollbook.stages.collect import COLLECT
from rollbook.stages.dataset_stage import dataset_stages
from rollbook.stages.derive import DERIVE
from rollbook.stages.export import EXPORT, EXPORT_FOR
from rollbook.stages.job import Job
from rollbook.stages.pages import DATA_PAGE, PAGE, Page
from rollbook.stages.render import RENDER, config_for_consumer, fit_cameras
from rollbook.stages.replay import REPLAY
from rollbook.stages.validate import VALIDATE


class Validated(NamedTuple):
    """A dataset, and the report that vouches for it."""

    data: Artifact
    gate: Artifact


def folder_of(name: str) -> str:
    """Name the folders of a source, of one of a pattern's datasets, or of a derived dataset."""
    return dataset_name(name) if "/" in name else name


class DataJobs:
    """Gathers jobs, each after those that it needs. Paths are relative to the project."""

    def __init__(self, params: Params, *, downloads: bool) -> None:
        self._downloads = downloads
        self.copies: dict[Path, Path] = {}  # the local path that each source or base is read from
        self.jobs: dict[Path, Job] = {}
        self._parts: dict[Path, Job] = {}
        self._params = params
        # Datasets by the name that `from` knows them by, such as `task`, `look/task`, `agent/task`.
        self._with_frames: dict[str, Validated] = {}  # if it has any
        self._without_frames: dict[str, Validated] = {}
        self._tasks_in: dict[str, set[str]] = {}
        self._views: dict[str, RenderConfig] = {}  # how a task or a simulated store is drawn
        self._to_merge: dict[str, list[Validated]] = {}  # by consumer
        self._for_consumers: dict[tuple[str, str], Validated] = {}  # by dataset and `render`
        self._places: dict[str, str] = {}  # each artifact's path, by its key
        self._counts: dict[Path, int] = {}  # the most episodes of a source, and of what it leads to

    def _add(self, job: Job) -> Artifact:
        self.jobs[job.out] = job
        self._places[job.artifact.key] = job.out.as_posix()
        return job.artifact

    def _add_split(self, job: Job, episodes: int) -> Artifact:
        """Add a job, with parts that do its work if it has many episodes: at most `episodes`."""
        size = max(self._params.episodes_per_job, math.ceil(episodes / MAX_PARTS))
        name = f"{job.out.parent.name}-{job.out.stem}" if job.stage.keeps_work else job.out.stem
        job = replace(job, planned=episodes)
        parts = tuple(
            replace(
                job,
                out=PARTS / job.stage.name / name / str(start),
                params={**job.params, "span": (start, min(start + size, episodes))},
                whole=job,
            )
            for start in (range(0, episodes, size) if episodes > size else ())
        )
        self._parts |= {part.out: part for part in parts}
        return self._add(replace(job, parts=parts))

    def _add_over(self, job: Job, datasets: Iterable[Artifact]) -> Artifact:
        """Add a job that goes through `datasets`, in parts if those are large and it can be."""
        episodes = sum(self._counts.get(each.path, 0) for each in datasets)
        return self._add_split(job, episodes if job.stage.can_split(job) else 0)

    def _add_task(self, task: str, params: TaskParams) -> None:
        job = COLLECT.job(task, params.collect, DATA / "episodes" / f"{task}.zarr")
        store = self._add_split(job, params.collect.episodes)
        gate = self._add(
            VALIDATE.job(store, params.validation, DATA / "validation/episodes" / task)
        )
        self._without_frames[task] = rendered = Validated(store, gate)
        if params.render.cameras:
            rendered = self._add_rendering(task, task, task, params.render, params)
        replays = []
        if params.replay.enabled:
            data, gate = rendered if params.replay.cameras else self._without_frames[task]
            config = params.replay.part(ReplayConfig)
            replays.append(self._add(REPLAY.job([data], config, DATA / "replay" / task, [gate])))
        self._add_exports(params.export.formats, dataset_name(task), params.export, [rendered])
        self._add_data_page("tasks", task, params.report, (*rendered, *replays))
        self._with_frames[task], self._tasks_in[task] = rendered, {task}
        self._views[task] = params.render
        for consumer, request in params.export.consumers.items():
            drawn = self._add_rendering_for(consumer, task, task, params)
            if request.merged:
                self._to_merge.setdefault(consumer, []).append(drawn)
            else:
                self._add_export_for(consumer, dataset_name(task), params.export, [drawn])

    def _add_rendering(
        self, dataset: str, task: str, name: str, config: RenderConfig, params: TaskParams
    ) -> Validated:
        """Render the episodes of `dataset` into the folder `name`, and validate that."""
        episodes, proof = self._without_frames[dataset]
        job = RENDER.job(episodes, task, config, DATA / "datasets" / f"{name}.zarr")
        count = self._counts.get(episodes.path, 0)
        frames = self._add_split(job, params.collect.episodes if dataset == task else count)
        self._counts[frames.path] = count
        job = VALIDATE.job(frames, params.validation, DATA / "validation/datasets" / name, proof)
        return Validated(frames, self._add_over(job, [frames]))

    def _add_rendering_for(
        self, consumer: str, dataset: str, task: str, params: TaskParams
    ) -> Validated:
        """Render the episodes of `dataset` as a consumer wants them, if it has wishes."""
        changes = params.export.consumers[consumer].render
        if not changes and not CONSUMERS.get(consumer).render:
            return self._with_frames[dataset]
        kept = params.render.model_dump(
            include={"backend", "quality", "look", "frames"}, exclude_unset=True
        )
        config = config_for_consumer(consumer, kept, changes, task=task)
        if not config.cameras:
            return self._without_frames[dataset]
        config = fit_cameras(task, config, is_own_choice="cameras" in changes)
        name = f"{task if dataset == task else dataset_name(dataset)}-for-{consumer}"
        if (wish := (dataset, config.model_dump_json())) not in self._for_consumers:
            self._for_consumers[wish] = self._add_rendering(dataset, task, name, config, params)
        return self._for_consumers[wish]

    def _add_look(self, look: str, task: str, params: TaskParams) -> None:
        """Render a task's episodes again, as a dataset named `look/task`."""
        name, folder = f"{look}/{task}", f"{task}-{look}"
        config = params.render.model_copy(update={"look": self._params.looks[look]})
        self._with_frames[name] = rendered = self._add_rendering(task, task, folder, config, params)
        self._without_frames[name], self._tasks_in[name] = self._without_frames[task], {task}
        self._views[name] = config
        self._add_exports(params.export.formats, dataset_name(folder), params.export, [rendered])
        self._add_data_page("tasks", folder, params.report, rendered)

    def _add_derived(self, name: str, params: DerivedParams) -> None:
        names = self._unfolded(params.inputs, f"datasets.{name}.from")
        datasets = {each: self._with_frames[each].data for each in names}
        gates = [self._with_frames[each].gate for each in names]
        out = DATA / "datasets/derived" / f"{name}.zarr"
        try:
            job = DERIVE.job(datasets, params, out, gates)
        except UsageError as error:
            raise UsageError(f"datasets.{name}.{error}") from None
        self._tasks_in[name] = self._tasks_behind(names)
        self._views |= {name: self._views[names[0]]} if names[0] in self._views else {}
        counts = {name: self._counts.get(each.path, 0) for name, each in datasets.items()}
        self._counts[out] = params.most_kept(counts)
        self._add_dataset("derived", name, self._add_over(job, datasets.values()), params)

    def _add_dataset(
        self,
        group: str,
        name: str,
        data: Artifact,
        params: SourceParams | DerivedParams,
        *,
        exports: bool = True,
    ) -> None:
        """Validate, export and show a source or a derived dataset."""
        out = DATA / "validation" / group / folder_of(name)
        gate = self._add_over(VALIDATE.job(data, params.validation, out), [data])
        validated = Validated(data, gate)
        if not data.format or FORMATS.get(data.format).holds_episodes:
            self._with_frames[name] = self._without_frames[name] = validated
            if exports:
                self._add_all_exports(name, params.export, [validated])
        self._add_data_page(group, folder_of(name), params.report, validated)

    def _add_all_exports(
        self, name: str, config: ExportConfig, datasets: Sequence[Validated]
    ) -> None:
        self._add_exports(config.formats, name, config, datasets)
        for consumer in config.consumers:
            self._add_export_for(consumer, name, config, datasets)

    def _add_exports(
        self, formats: Sequence[str], name: str, config: ExportConfig, datasets: Sequence[Validated]
    ) -> None:
        data, gates = zip(*datasets, strict=True)
        for format in formats:
            out = DATA / FORMATS.get(format).folder.format(format=format, name=name)
            self._add_over(EXPORT.job(data, format, name, config, out, gates), data)

    def _add_export_for(
        self, consumer: str, name: str, config: ExportConfig, datasets: Sequence[Validated]
    ) -> None:
        data, gates = zip(*datasets, strict=True)
        options, out = config.consumers[consumer].options, DATA / f"exports/for_{consumer}" / name
        self._add(EXPORT_FOR.job(data, consumer, options, name, config, out, gates))

    def _add_own_stage(self, name: str) -> None:
        """Run a plugin's stage on each task, source and derived dataset, and show its results."""
        stage, config = dataset_stages()[name], self._params.stages[name]
        results = {}
        for dataset, (data, gate) in self._with_frames.items():
            if "/" not in dataset or dataset.partition("/")[0] in self._params.sources:
                out = DATA / "results" / name / dataset_name(dataset)
                results[dataset] = self._add(stage.job(data, config, out, [gate]))
        shown = {"datasets": list(results)}
        self._add_page(PAGE, stage.page, "results", name, shown, list(results.values()))

    def _add_data_page(
        self,
        group: str,
        name: str,
        config: ReportConfig,
        records: Sequence[Artifact],
        films: Sequence[str] = (),
    ) -> None:
        """Add a dataset's page, which starts the simulators of the tasks that it `films`."""
        shown = {"config": config}
        self._add_page(DATA_PAGE, DATA_PAGE.function, group, name, shown, records, films)

    def _add_page(
        self,
        stage: Page,
        function: str,
        group: str,
        name: str,
        shown: Mapping[str, object],
        records: Sequence[Artifact],
        films: Sequence[str] = (),
    ) -> None:
        params, out = {"group": group, "name": name, **shown}, REPORTS / "pages" / group / name
        job = stage.job(function, records, params, out, self._places)
        self._add(job.simulating(films) if films else job)

    def _unfolded(self, names: Sequence[str], where: str) -> list[str]:
        """Check the names of datasets. A look or an agent stands for one dataset for each task."""
        found = []
        for name in dict.fromkeys(names):
            members = [each for each in self._with_frames if each.startswith(f"{name}/")]
            if name in self._with_frames or members:
                found += [name] if name in self._with_frames else members
            elif name in self._params.tasks:
                raise UsageError(f"{where}: {name} has no expert")
            elif name in self._params.points:
                raise UsageError(f"{where}: {name} needs `record: {{episodes: N}}`, and no sweep")
            else:
                raise UsageError(f"{where}: {unknown_name('dataset', name, self._with_frames)}")
        return found

    def _tasks_behind(self, names: Sequence[str]) -> set[str]:
        return {task for name in names for task in self._tasks_in.get(name, ())}
