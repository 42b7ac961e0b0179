"""Plan the jobs that train, score, record and compare a project's agents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.agents.entries import LearnerEntry
from rollbook.agents.steps import selects
from rollbook.core.digests import digest_of
from rollbook.core.errors import DataError, UsageError, unknown_name
from rollbook.core.places import outside_input
from rollbook.core.registry import FORMATS, TASKS
from rollbook.core.seeding import generator
from rollbook.data.formats.registration import DEFAULT_FORMAT
from rollbook.data.mix import DataMix
from rollbook.data.remote.address import address_of
from rollbook.data.remote.fetching import fetched
from rollbook.data.transforms.registration import CHANGE_ACTIONS
from rollbook.project.data_jobs import Validated
from rollbook.project.dataset_params import DerivedParams
from rollbook.project.folders import DATA, TENSORBOARD
from rollbook.project.params import Params, TaskParams, dataset_name
from rollbook.project.source_jobs import SourceJobs
from rollbook.project.sweeps import Point, base_named
from rollbook.rendering.config import PLAIN
from rollbook.replay.config import ReplayConfig
from rollbook.sim.evaluation.config import EvaluateConfig, RecordConfig
from rollbook.stages.artifact import Artifact
from rollbook.stages.evaluate import EVALUATE, EVALUATE_OFFLINE, Model
from rollbook.stages.export import EXPORT
from rollbook.stages.job import Job
from rollbook.stages.pages import PAGE
from rollbook.stages.record import RECORD
from rollbook.stages.render import RENDER, fit_cameras
from rollbook.stages.replay import REPLAY
from rollbook.stages.train import LAST_ROUND, TRAIN, Base
from rollbook.stages.validate import VALIDATE

_COMPARISON_PAGE = "rollbook.reports.comparison_page:write_comparison_page"
# A policy may well stand still, or push its camera into an object.
_HABITS_OF_POLICIES = ("blank_frames", "frozen_frames", "idle_steps", "duplicates")


class AgentJobs(SourceJobs):
    """Adds each agent's training and evaluation jobs, for every point of its sweep."""

    def __init__(self, params: Params, *, downloads: bool) -> None:
        super().__init__(params, downloads=downloads)
        self._scores: dict[str, list[Artifact]] = {}  # each seed's main evaluation, by point
        self._models: dict[tuple[str, int], Artifact] = {}  # by point and seed
        # Each seed's job, by the title of its agent and the name of its evaluation.
        self.evaluations: dict[tuple[str, str], list[Job]] = {}

    def _add_agent(self, name: str) -> None:
        points = self._params.points[name]
        for point in points:
            try:
                self._add_point(point)
            except UsageError as error:
                raise UsageError(f"agents.{name}: {error}") from None
        if points[0].values:
            self._add_comparison(name, [point for point in points if point.kind.compared_as])

    def _add_point(self, point: Point) -> None:
        entry, records = point.params, []
        for seed in entry.seeds:
            run, model = Path(point.name, f"seed-{seed}"), self._add_model(point, seed)
            records.append(model.checkpoint)
            self._models[point.name, seed], of_best = model.checkpoint, None
            for label, config in entry.evaluations.items():
                out = DATA / "evaluations" / (f"{run}-{label}" if label else run)
                same = of_best if label not in entry.more_evaluations else None
                job = self._evaluation(point, model, config, out, same)
                records.append(self._add_own(point, job))
                of_best = of_best or records[-1]
                self.evaluations.setdefault((point.title, label), []).append(self.jobs[out])
            if entry.recording and isinstance(entry, LearnerEntry):
                self._add_recordings(point, entry, model, run, is_first=seed == entry.seeds[0])
            elif entry.recording:
                self._add_experience(point, model, entry.recording, run)
        self._scores[point.name] = records[1 :: len(entry.evaluations) + 1]
        shown: dict[str, object] = {"labels": list(entry.evaluations), "note": entry.note}
        if any(looks := [getattr(config, "look", None) for config in entry.evaluations.values()]):
            shown["looks"] = [
                look if isinstance(look, str) else "its own" if look else "as in training"
                for look in looks
            ]
        if entry.init:
            shown["init"] = str(address_of(entry.init) or entry.init)
        if point.values:
            shown["point"] = {"agent": point.agent, "label": point.label, "values": point.values}
        self._add_page(PAGE, point.kind.page, "agents", point.name, shown, records)

    def _add_comparison(self, name: str, points: Sequence[Point]) -> None:
        if not points:
            return
        entries = [
            {"agent": point.agent, "name": point.name, "label": point.label, "values": point.values}
            | {"seeds": len(self._scores[point.name])}
            for point in points
        ]
        usual = next((point for point in points if point.kind.is_baseline), points[0])
        baseline = self._params.compare.baseline or usual.agent
        records = [score for point in points for score in self._scores[point.name]]
        shown = {"entries": entries, "baseline": name if name in self._params.points else baseline}
        self._add_page(PAGE, _COMPARISON_PAGE, "agents", name, shown, records)

    def _add_own(self, point: Point, job: Job) -> Artifact:
        """Add a job that runs the agent, with what its entry says that this needs."""
        code, conda = point.params.workplace
        needs = point.params.resources.over(point.kind.needs)
        job = replace(job, needs=needs, code=code, conda=conda)
        if (there := self.jobs.get(job.out)) and there.artifact != job.artifact:
            raise UsageError(
                f"with `dagger` or `select`, a sweep cannot change how it plays, as at {job.out}"
            )
        return self._add(job)

    def _add_model(self, point: Point, seed: int) -> Model:
        entry, out = point.params, DATA / "models" / point.model_name / f"seed-{seed}"
        if not isinstance(entry, LearnerEntry):
            return self._add_training(point, seed, out, [], DataMix())
        names, tasks = self._data_of(entry), self._scored_on(entry)
        if selects(entry) and not tasks:
            raise UsageError("`select` plays its checkpoints, and so needs `tasks`")
        is_unnamed = len(tasks) == 1 and not all(map(self._tasks_in.get, names))
        mix = entry.data.mix(names).model_copy(
            update={
                "holds_out": not tasks,
                "train_only": any(each.val for each in self._derived_behind(names)),
                "task": tasks[0] if is_unnamed else "",
                "names": () if tasks else tuple(names),
            }
        )
        data = self._validated(entry, names)
        if entry.dagger is None:
            return self._add_training(point, seed, out, data, mix)
        self._check_dagger(names, tasks)
        for number in range(entry.dagger.rounds + 1):
            folder = out.with_name(f"{out.name}-round-{number}")
            model = self._add_training(point, seed, folder, data, mix)
            if number == entry.dagger.rounds:
                break
            starts = int(generator("dagger", seed, number).integers(2**62))
            config = RecordConfig(**entry.dagger.model_dump(exclude={"rounds"}), seed=starts)
            for task in tasks:
                run = folder.relative_to(DATA / "models")
                data.append(self._add_rollouts(point, model, run, task, config, rescues=True)[-1])
            counts = mix.episodes and (*mix.episodes, *[None] * len(tasks))
            mix = mix.model_copy(update={"episodes": counts, "relabels": True})
        last = LAST_ROUND.job(model.checkpoint, seed, DATA / "models" / point.name / out.name)
        return model._replace(checkpoint=self._add(last))

    def _check_dagger(self, names: Sequence[str], tasks: Sequence[str]) -> None:
        applied = {name for each in self._derived_behind(names) for name, _ in each.transforms}
        if transforms := sorted(applied & CHANGE_ACTIONS):
            raise UsageError(
                f"`dagger` cannot go with data from `{transforms[0]}`, since the episodes that its "
                "rounds add have the task's own actions"
            )
        if not tasks:
            raise UsageError("`dagger` needs tasks with an expert")
        if lacking := [task for task in tasks if not TASKS.get(task).has_expert]:
            raise UsageError(f"`dagger` needs tasks with an expert, and {lacking[0]} has none")

    def _add_training(
        self, point: Point, seed: int, out: Path, data: Sequence[Validated], mix: DataMix
    ) -> Model:
        entry, config = point.params, point.params.training(point.kind.config)
        datasets, gates = [each.data for each in data], [each.gate for each in data]
        if isinstance(entry, LearnerEntry) and entry.export_format:
            datasets.insert(0, self._add_export_of(datasets, gates, entry, mix))
        more: dict[str, Any] = {"base": self._base_of(point, seed), "played_as": entry.played_as}
        more["tensorboard"] = TENSORBOARD / out.relative_to(DATA / "models")
        job = TRAIN.job(config, seed, out, datasets, mix, gates, entry.serving, **more)
        return Model(point.kind, self._add_own(point, job), config.model_dump(), entry.serving)

    def _base_of(self, point: Point, seed: int) -> Base | None:
        """Find what the entry's `init` names: another agent's model of this seed, or a folder."""
        if point.params.init is None:
            return None
        try:
            named = base_named(point, self._params.points)
            if named is None:
                location = Path(point.params.init)
                folder = self.copies.get(location) or outside_input(fetched(location))
                self.copies[location] = folder
                base = Base.at(folder, point.params.training(point.kind.config))
                self._places.setdefault(base.checkpoint.key, str(base.checkpoint.path))
                return base
            if named.point.kind.is_elsewhere:
                raise UsageError(f"{named.point.agent} is a server, whose weights are not here")
            wanted = seed if named.seed is None else named.seed
            if wanted not in (seeds := named.point.params.seeds):
                raise UsageError(
                    f"{named.point.agent} has no seed {wanted}; add that to its `seeds`, or start "
                    f"all from one: `init: {DATA}/models/{named.point.model_name}/seed-{seeds[0]}`"
                )
            return Base(self._models[named.point.name, wanted], named.step)
        except (UsageError, DataError) as error:
            raise UsageError(f"init: {error}") from None

    def _add_export_of(
        self, datasets: list[Artifact], gates: list[Artifact], entry: LearnerEntry, mix: DataMix
    ) -> Artifact:
        """Give the project's own export of just that data, or one that all who want it share."""
        mix = mix.model_copy(update={"weights": (), "task": "", "names": ()})
        config, format = self._params.shared.export, str(entry.export_format)
        if entry.reads_privileged_state:
            config = config.model_copy(update={"expose_privileged": True})
        config = config.model_copy(update={"val_share": 0}) if mix.episodes else config
        paths = [str(dataset.path) for dataset in datasets]
        name = f"part_{digest_of([paths, mix.model_dump(), config.expose_privileged])[:12]}"
        out = DATA / "exports" / format / name
        wanted = EXPORT.job(datasets, format, name, config, out, gates, mix)
        for job in self.jobs.values():
            is_alike = {**job.params, "name": name} == {**wanted.params, "name": name}
            if is_alike and job.stage is EXPORT and job.inputs == wanted.inputs:
                return job.artifact
        return self._add(wanted)

    def _data_of(self, entry: LearnerEntry) -> list[str]:
        if entry.data.inputs or not entry.needs_data:
            return self._unfolded(entry.data.inputs or (), "data.from")
        if not (collected := [task for task in self._params.tasks if task in self._without_frames]):
            raise UsageError(
                "it needs data to learn from: a task with an expert, or `data: {from: [...]}`"
            )
        return [task for task in collected if task in (entry.tasks or ())] or collected

    def _derived_behind(self, names: Sequence[str]) -> Iterator[DerivedParams]:
        """Yield the entries of those that are derived datasets, and of all that they come from."""
        for params in filter(None, map(self._params.datasets.get, names)):
            if isinstance(params, DerivedParams):
                yield params
            yield from self._derived_behind(params.inputs)

    def _validated(self, entry: LearnerEntry, names: Sequence[str]) -> list[Validated]:
        """An agent that reads states has no camera upstream of it."""
        datasets = self._without_frames if entry.inputs == "state" else self._with_frames
        return [datasets[name] for name in names]

    def _scored_on(self, entry: LearnerEntry) -> Sequence[str]:
        if entry.tasks is None:
            return sorted(self._tasks_behind(self._data_of(entry)))
        return entry.tasks

    def _with_look(self, config: Any) -> Any:
        """Put the look that an evaluation names in the place of its name."""
        if not isinstance(name := config.look, str) or name == PLAIN:
            return config
        if name not in self._params.looks:
            raise unknown_name("look", name, [PLAIN, *self._params.looks])
        return config.model_copy(update={"look": self._params.looks[name]})

    def _of_task(self, task: str) -> TaskParams:
        return self._params.tasks.get(task, self._params.shared)

    def _evaluation(
        self, point: Point, model: Model, config: Any, out: Path, of_best: Artifact | None
    ) -> Job:
        if not isinstance(entry := point.params, LearnerEntry):
            own = point.kind.tasks(model.config)
            return EVALUATE.job(model, config, dict.fromkeys(own), own, out, of_best)
        test, config = config, self._with_look(config.part(EvaluateConfig))
        if test.data:
            names = self._unfolded(test.data, "evaluate.data")
            datasets, gates = zip(*self._validated(entry, names), strict=True)
            episodes = "held_out" if test.held_out else "all"
            return EVALUATE_OFFLINE.job(model, config, datasets, names, out, episodes, gates)
        names = self._data_of(entry)
        if not (tasks := self._scored_on(entry)):
            own_data = [each.data for each in self._validated(entry, names)]
            return EVALUATE_OFFLINE.job(model, config, own_data, names, out)
        files = {task: self._of_task(task).collect.instructions.file for task in tasks}
        return EVALUATE.job(model, config, files, self._tasks_behind(names), out, of_best)

    def _add_recordings(
        self, point: Point, entry: LearnerEntry, model: Model, run: Path, *, is_first: bool
    ) -> None:
        """Keep its rollouts. Those of its first seed can be named under a `from`."""
        if not (tasks := self._scored_on(entry)) or entry.recording is None:
            raise UsageError("`record` needs a task to play")
        for task in tasks:
            stores = self._add_rollouts(point, model, run, task, entry.recording)
            page = "-".join((*run.parts, _folder_of(task)))
            self._add_data_page("recordings", page, self._of_task(task).report, stores[-1])
            if is_first and not point.values:
                name = f"{point.agent}/{task}"
                self._without_frames[name], self._with_frames[name] = stores[0], stores[-1]
                self._tasks_in[name] = {task}

    def _add_rollouts(
        self,
        point: Point,
        model: Model,
        run: Path,
        task: str,
        config: RecordConfig,
        *,
        rescues: bool = False,
    ) -> list[Validated]:
        """Give its episodes of a task, and then the same with the task's frames, if it has any.

        DAgger's episodes, which the expert `rescues`, get frames only if the agent reads them.
        """
        entry: Any = point.params
        folder, params = DATA / "recordings" / run / "tasks" / _folder_of(task), self._of_task(task)
        played_as, out = self._with_look(entry.evaluate), folder / "episodes.zarr"
        job = RECORD.job(model, task, config, played_as, out, rescues=rescues)
        stores = [self._add_own(point, job)]
        has_own_frames = TASKS.get(task).make_unreduced is not None
        if params.render.cameras and not (has_own_frames or (rescues and entry.inputs == "state")):
            view = params.render
            if task not in self._params.tasks:
                view = fit_cameras(task, view, is_own_choice=False)
            stores.append(self._add(RENDER.job(stores[0], task, view, folder / "frames.zarr")))
        accepted = tuple(sorted({*params.validation.accept, *_HABITS_OF_POLICIES}))
        checks = params.validation.model_copy(update={"accept": accepted})
        gates = (VALIDATE.job(s, checks, folder / f"{s.path.stem}-validation") for s in stores)
        return [Validated(gate.inputs[0], self._add(gate)) for gate in gates]

    def _add_experience(self, point: Point, model: Model, config: RecordConfig, run: Path) -> None:
        """Record an agent that learns without datasets, and export that for offline learning."""
        params, folder = self._params.shared, DATA / "recordings" / run
        (task,) = point.kind.tasks(model.config)
        job = RECORD.job(model, task, config, point.params.evaluate, folder / "episodes.zarr")
        store = self._add(job)
        gate = self._add(VALIDATE.job(store, params.validation, folder / "validation"))
        records, name = [store, gate], dataset_name(task)
        if params.replay.enabled:
            job = REPLAY.job([store], ReplayConfig(), folder / "replay", [gate])
            records.append(self._add(job))
        for format in dict.fromkeys((DEFAULT_FORMAT, *params.export.formats)):
            if FORMATS.get(format).is_for_rewards:
                out = folder / format / name
                self._add(EXPORT.job([store], format, name, params.export, out, [gate]))
        self._add_data_page("recordings", "-".join(run.parts), params.report, records)


def _folder_of(task: str) -> str:
    """A game's name has a slash."""
    return task.replace("/", "-")
