"""Plan the jobs of a project's sources, which may be simulated and rendered first."""

from dataclasses import replace

from rollbook.core.errors import RollbookError, UsageError
from rollbook.core.places import outside_input
from rollbook.project.data_jobs import DataJobs, Validated
from rollbook.project.dataset_params import SourceParams
from rollbook.project.folders import DATA
from rollbook.project.params import TaskParams, dataset_name
from rollbook.rendering.config import RenderConfig
from rollbook.sim.simulate.config import SimulateConfig
from rollbook.stages.artifact import Artifact
from rollbook.stages.job import Job
from rollbook.stages.render import fit_cameras
from rollbook.stages.simulate import SIMULATE
from rollbook.stages.validate import VALIDATE

_LONGEST_NAME = 64


class SourceJobs(DataJobs):
    """Adds the jobs of each entry under `sources:`."""

    def _add_source(self, name: str, params: SourceParams) -> None:
        try:
            source = Artifact.source(outside_input(params.path), params.fields)
        except (UsageError, OSError, RuntimeError) as error:  # the last: an unknown ~user
            raise UsageError(f"sources.{name}: {error}"[:500]) from None
        self._places.setdefault(source.key, f"sources.{name}")
        if params.simulate is None and params.render is None:
            self._add_dataset("sources", name, source, params)
            return
        gate = self._add(
            VALIDATE.job(source, params.validation, DATA / "validation/sources" / name)
        )
        try:
            jobs = SIMULATE.jobs(source, params.simulate or SimulateConfig(), DATA)
            names = {task: name if len(jobs) == 1 else f"{name}/{task}" for task in jobs}
            drawn = [
                self._add_simulated(names[task], task, replace(job, gates=(gate,)), params)
                for task, job in jobs.items()
            ]
        except RollbookError as error:
            raise type(error)(f"sources.{name}: {error}") from None
        for consumer in params.export.consumers:
            self._add_export_for(consumer, name, params.export, [own[consumer] for own in drawn])

    def _add_simulated(
        self, name: str, task: str, job: Job, params: SourceParams
    ) -> dict[str, Validated]:
        """Add one task's store as the dataset `name`. Give its pictures for each consumer."""
        if len(folder := dataset_name(name)) > _LONGEST_NAME:
            raise UsageError(f"{folder} has more than {_LONGEST_NAME} letters; shorten its name")
        store = self._add(replace(job, out=DATA / "episodes/simulated" / f"{folder}.zarr"))
        gate = VALIDATE.job(store, params.validation, DATA / "validation/episodes" / folder)
        self._without_frames[name] = rendered = Validated(store, self._add(gate))
        view = params.render or RenderConfig(cameras=())
        view = fit_cameras(task, view, is_own_choice="cameras" in view.model_fields_set)
        sections = {"render": view, "validation": params.validation, "export": params.export}
        own = TaskParams().model_copy(update=sections)
        if view.cameras:
            rendered = self._add_rendering(name, task, folder, view, own)
        self._with_frames[name], self._tasks_in[name] = rendered, {task}
        self._add_exports(params.export.formats, folder, params.export, [rendered])
        self._add_data_page("sources", folder, params.report, rendered)
        return {
            consumer: self._add_rendering_for(consumer, name, task, own)
            for consumer in params.export.consumers
        }
