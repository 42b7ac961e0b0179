"""Plan the jobs of a project's sources and generated datasets, which have a store for each task."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from rollbook.core.digests import KEY_LENGTH, cached, digest_of
from rollbook.core.display import in_bytes, note
from rollbook.core.errors import RollbookError, UsageError
from rollbook.core.places import outside_input
from rollbook.core.registry import FORMATS
from rollbook.data.opening import open_damaged, open_dataset
from rollbook.data.patterns import matches
from rollbook.data.remote.address import is_pattern, shown
from rollbook.data.remote.fetching import copy_of
from rollbook.project.data_jobs import DataJobs, Validated, folder_of
from rollbook.project.dataset_params import GeneratedParams, SourceParams
from rollbook.project.folders import DATA
from rollbook.project.params import TaskParams, dataset_name
from rollbook.rendering.config import RenderConfig
from rollbook.sim.generate.demonstrations import tasks_in
from rollbook.sim.simulate.config import SimulateConfig
from rollbook.stages.artifact import Artifact
from rollbook.stages.generate import GENERATE
from rollbook.stages.job import Job
from rollbook.stages.render import fit_cameras
from rollbook.stages.simulate import SIMULATE
from rollbook.stages.validate import VALIDATE

_LONGEST_NAME = 64


class SourceJobs(DataJobs):
    """Adds the jobs of each entry under `sources:`, and of each dataset with `generate:`."""

    def _add_source(self, name: str, params: SourceParams) -> None:
        """Add a source. A pattern's datasets are each named `name/origin`, and exported as one."""
        try:
            members = self._datasets_of(name, params)
        except (UsageError, OSError, RuntimeError) as error:  # the last: an unknown ~user
            raise UsageError(f"sources.{name}: {error}"[:500]) from None
        for each, source in members.items():
            self._places.setdefault(source.key, f"sources.{each}")
            self._counts[source.path] = _count_episodes(source)
            if params.simulate or params.render:
                self._add_simulated(each, source, params)
            else:
                self._add_dataset("sources", each, source, params, exports=each == name)
        merged = [self._with_frames[each] for each in members if each in self._with_frames]
        if merged and name not in members and not (params.simulate or params.render):
            self._add_all_exports(name, params.export, merged)

    def _add_simulated(self, name: str, source: Artifact, params: SourceParams) -> None:
        out = DATA / "validation/sources" / folder_of(name)
        gate = self._add_over(VALIDATE.job(source, params.validation, out), [source])
        try:
            jobs = SIMULATE.jobs(source, params.simulate or SimulateConfig(), DATA)
            gated = {task: replace(job, gates=(gate,)) for task, job in jobs.items()}
            views = dict.fromkeys(jobs, params.render or RenderConfig(cameras=()))
            self._add_stores("sources", name, gated, views, params)
        except RollbookError as error:
            raise type(error)(f"sources.{name}: {error}") from None

    def _datasets_of(self, name: str, params: SourceParams) -> dict[str, Artifact]:
        """Take a source as it is now. A plan that only looks fetches none that it can spare."""
        generated = (
            each for each in self._params.datasets.values() if isinstance(each, GeneratedParams)
        )
        inputs = {each.partition("/")[0] for dataset in generated for each in dataset.inputs}
        is_read = bool(params.simulate or params.render or name in inputs)
        copy = copy_of(params.path, downloads=self._downloads or is_read)
        places = {name: (copy.path, params.fields)}
        if is_pattern(params.path):
            places = {
                f"{name}/{origin}": (path, params.fields.with_origin(origin))
                for origin, path in matches(params.path, copy).items()
            }
            self._check_folders(places)
        if copy.missing_bytes is None:
            self.copies[params.path] = copy.path
            return {k: Artifact.source(outside_input(p), f) for k, (p, f) in places.items()}
        size = in_bytes(copy.missing_bytes)
        note(f"sources.{name}: a run will fetch {size} from {shown(params.path)}")
        return {
            each: Artifact(path, digest_of(str(path))[:KEY_LENGTH], is_outside=True, fields=fields)
            for each, (path, fields) in places.items()
        }

    def _check_folders(self, names: Iterable[str]) -> None:
        """Refuse datasets whose results would lie in another's folder, or in too long a one."""
        params = self._params
        others = (*params.tasks, *params.sources, *params.datasets, *self._with_frames)
        taken = {dataset_name(each): each for each in others}
        for name in names:
            if len(folder := dataset_name(name)) > _LONGEST_NAME:
                raise UsageError(f"{folder} has more than {_LONGEST_NAME} letters; shorten a name")
            if taken.setdefault(folder, name) != name:
                raise UsageError(f"{name} and {taken[folder]} would both be {folder}; rename one")

    def _add_generated(self, name: str, params: GeneratedParams) -> None:
        names, config = self._unfolded(params.inputs, f"datasets.{name}.from"), params.generate
        try:
            tasks_of = {each: self._tasks_shown_in(each) for each in names}
            tasks = [config.task] if config.task else sorted(set().union(*tasks_of.values()))
            if not tasks:
                raise UsageError("its data names no task; name one as `generate.task`")
            jobs, views = {}, {}
            for task in tasks:
                own = [each for each in names if task in tasks_of[each]] or names
                data, gates = zip(*(self._without_frames[each] for each in own), strict=True)
                named = dict(zip(own, data, strict=True))
                jobs[task] = GENERATE.job(named, task, config, DATA, gates)
                views[task] = params.render or self._views.get(own[0], RenderConfig(cameras=()))
            self._add_stores("derived", name, jobs, views, params)
        except RollbookError as error:
            raise type(error)(f"datasets.{name}: {error}") from None

    def _tasks_shown_in(self, name: str) -> set[str]:
        """Name a dataset's tasks. Only the files of a source that is not simulated can tell."""
        if name in self._params.datasets and not self._tasks_in.get(name):
            inputs = self._unfolded(self._params.datasets[name].inputs, f"datasets.{name}.from")
            return set().union(*map(self._tasks_shown_in, inputs))
        data = self._without_frames[name].data
        return self._tasks_in.get(name) or set(tasks_in([open_dataset(data.described)]))

    def _add_stores(
        self,
        group: str,
        name: str,
        jobs: Mapping[str, Job],
        views: Mapping[str, RenderConfig],
        params: SourceParams | GeneratedParams,
    ) -> None:
        """Add each task's job. Of several, each makes a dataset `name/task`."""
        drawn = [
            self._add_store(
                group, name if len(jobs) == 1 else f"{name}/{task}", job, views[task], params
            )
            for task, job in jobs.items()
        ]
        for consumer in params.export.consumers:
            self._add_export_for(consumer, name, params.export, [own[consumer] for own in drawn])

    def _add_store(
        self,
        group: str,
        name: str,
        job: Job,
        view: RenderConfig,
        params: SourceParams | GeneratedParams,
    ) -> dict[str, Validated]:
        """Add one task's store as the dataset `name`. Give its pictures for each consumer."""
        if len(folder := dataset_name(name)) > _LONGEST_NAME:
            raise UsageError(f"{folder} has more than {_LONGEST_NAME} letters; shorten its name")
        (task,), out = job.tasks, Path(job.stage.rules[0].folder.format(dataset=folder))
        # A part goes through a span of the source, and of several tasks' files most are others'.
        count = int(job.hints["count"]) if job.stage is SIMULATE else 0
        is_large = count > self._params.episodes_per_job
        store = self._add_over(replace(job, out=out), job.inputs if is_large else ())
        self._counts[store.path] = count
        gate = VALIDATE.job(store, params.validation, DATA / "validation/episodes" / folder)
        self._without_frames[name] = rendered = Validated(store, self._add_over(gate, [store]))
        is_own_choice = view is params.render and "cameras" in view.model_fields_set
        self._views[name] = view = fit_cameras(task, view, is_own_choice=is_own_choice)
        sections = {"render": view, "validation": params.validation, "export": params.export}
        own = TaskParams().model_copy(update=sections)
        if view.cameras:
            rendered = self._add_rendering(name, task, folder, view, own)
        self._with_frames[name], self._tasks_in[name] = rendered, {task}
        self._add_exports(params.export.formats, folder, params.export, [rendered])
        films = [task] if job.stage is GENERATE else []  # its failed attempts
        self._add_data_page(group, folder, params.report, rendered, films)
        return {
            consumer: self._add_rendering_for(consumer, name, task, own)
            for consumer in params.export.consumers
        }


def _count_episodes(source: Artifact) -> int:
    """Count a source's episodes, once for its bytes. Give 0 if no job should be split over them.

    That is so for one that is not fetched or cannot be read, and for one in a user's format, which
    each part might have to load whole.
    """
    declared = FORMATS.find(source.format)
    if not (declared and declared.holds_episodes) or FORMATS.source_of(source.format):
        return 0

    def count() -> bytes:
        return b"%d" % len(open_damaged(source.described))

    try:
        return int(cached(["episodes", source.key, source.fields.model_dump(mode="json")], count))
    except RollbookError:  # which its validation reports
        return 0
