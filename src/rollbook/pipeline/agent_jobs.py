"""The jobs that train, score, record and compare a project's agents."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rollbook.agents.command.config import Serving
from rollbook.agents.dqn.config import RecordConfig
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.manifest import digest_of
from rollbook.core.names import plain_name
from rollbook.core.places import outside_input
from rollbook.core.registry import AGENTS, TASKS
from rollbook.core.seeding import generator
from rollbook.core.task import MAX_STEPS
from rollbook.data.portion import Portion
from rollbook.data.replay.config import ReplayConfig
from rollbook.data.transforms.catalogue import CHANGE_ACTIONS
from rollbook.pipeline import recipes
from rollbook.pipeline.agent_params import (
    FAMILIES_FILE,
    AgentParams,
    CommandParams,
    DqnParams,
    Learner,
    MamlParams,
)
from rollbook.pipeline.data_jobs import DataJobs, Validated
from rollbook.pipeline.folders import DATA
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.params import Params, TaskParams
from rollbook.pipeline.recipes import ATARI
from rollbook.pipeline.sweeps import Point
from rollbook.rendering.config import PLAIN
from rollbook.sim.evaluation.config import EvaluateConfig

# A policy may well stand still, or push its camera into an object.
_HABITS_OF_POLICIES = ("blank_frames", "frozen_frames", "idle_steps", "duplicates")


class AgentJobs(DataJobs):
    """See the module."""

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        self._scored: dict[str, list[Artifact]] = {}  # each seed's main evaluation, by point

    def _add_agent(self, name: str) -> None:
        points = self._params.points[name]
        for point in points:
            try:
                self._add_point(point)
            except UsageError as error:
                raise UsageError(f"agents.{name}: {error}") from None
        if points[0].values:
            self._add_comparison(name, points)

    def _add_point(self, point: Point) -> None:
        agent, records = point.params, []
        for seed in agent.seeds:
            run = Path(point.name, f"seed-{seed}")
            records.append(model := self._add_model(point, seed))
            for label in agent.evaluations:
                out = DATA / "evaluations" / (f"{run}-{label}" if label else run)
                records.append(self._add_own(agent, self._evaluation(agent, model, label, out)))
            if isinstance(agent, DqnParams) and agent.record.episodes:
                self._add_games(agent, model, run)
            elif isinstance(agent, Learner) and agent.record.episodes:
                self._add_record(point, agent, model, run, is_first=seed == agent.seeds[0])
        self._scored[point.name] = records[1 :: len(agent.evaluations) + 1]
        shown: dict[str, object] = {"labels": list(agent.evaluations), "note": agent.note}
        if any(looks := [getattr(each, "look", None) for each in agent.evaluations.values()]):
            shown["looks"] = [
                each if isinstance(each, str) else "its own" if each else "as in training"
                for each in looks
            ]
        if point.values:
            shown["point"] = {"agent": point.agent, "label": point.label, "values": point.values}
        stage = "meta_page" if isinstance(agent, MamlParams) else "agent_page"
        self._add_page("agents", point.name, shown, tuple(records), stage)

    def _add_comparison(self, name: str, points: Sequence[Point]) -> None:
        """Set points side by side. A meta-test has no starts to pair."""
        if not (points := [each for each in points if not isinstance(each.params, MamlParams)]):
            return
        entries = [
            {"agent": each.agent, "name": each.name, "label": each.label, "values": each.values}
            | {"seeds": len(self._scored[each.name])}
            for each in points
        ]
        cloned = [each.agent for each in points if each.params.kind == "bc"]
        baseline = self._params.compare.baseline or next(iter(cloned), points[0].agent)
        records = tuple(each for point in points for each in self._scored[point.name])
        shown = {"entries": entries, "baseline": name if name in self._params.points else baseline}
        self._add_page("agents", name, shown, records, "comparison_page")

    def _add_own(self, agent: AgentParams, job: Job) -> Artifact:
        """Add a job that runs the agent, with what that needs."""
        job = replace(job, needs=agent.resources.over(AGENTS.get(agent.kind).needs))
        if isinstance(agent, CommandParams):
            code = [outside_input(path) for path in agent.code]
            conda = agent.conda
            if conda and (conda.endswith((".yaml", ".yml")) or Path(conda).is_dir()):
                place = outside_input(Path(conda))
                code, conda = code + [place] * (not place.is_dir()), str(place.absolute())
            for path in (each for each in code if not each.exists()):
                raise UsageError(f"{path} does not exist")
            job = replace(job, code=tuple(code), conda=conda)
            if job.stage != "train_command":
                job = recipes.serving(job, agent.part(Serving))
        if (there := self.jobs.get(job.out)) and there.artifact != job.artifact:
            raise UsageError(f"with `dagger`, a sweep cannot change how it plays, as at {job.out}")
        return self._add(job)

    def _add_model(self, point: Point, seed: int) -> Artifact:
        agent, out = point.params, DATA / "models" / point.model_name / f"seed-{seed}"
        params = {"config": agent.training, "seed": seed}
        if isinstance(agent, MamlParams):
            job = recipes.meta_job("train_maml", out, params, agent.env, FAMILIES_FILE)
            return self._add_own(agent, job)
        if isinstance(agent, DqnParams):
            return self._add_own(agent, Job("train_dqn", out, params, simulators=ATARI))
        names, tasks = self._data_of(agent), self._scored_on(agent)
        is_unnamed = len(tasks) == 1 and not all(map(self._tasks_in.get, names))
        portion = agent.data.portion(names).model_copy(
            update={
                "holds_out": not tasks,
                "task": tasks[0] if is_unnamed else "",
                "names": tuple(names),
            }
        )
        data = self._validated(agent, names)
        if agent.dagger is None:
            return self._add_training(agent, seed, out, data, portion)
        if transforms := sorted(self._transforms_behind(names) & CHANGE_ACTIONS):
            raise UsageError(
                f"`dagger` cannot go with data from `{transforms[0]}`, since the episodes that its "
                "rounds add have the task's own actions"
            )
        for task in tasks or [""]:
            if not task or not TASKS.get(task).has_expert:
                raise UsageError(
                    f"`dagger` needs tasks with an expert{task and f', and {task} has none'}"
                )
        for number in range(agent.dagger.rounds + 1):
            folder = out.with_name(f"{out.name}-round-{number}")
            model = self._add_training(agent, seed, folder, data, portion)
            starts = int(generator("dagger", seed, number).integers(2**62))
            config = RecordConfig(**agent.dagger.model_dump(exclude={"rounds"}), seed=starts)
            for task in tasks if number < agent.dagger.rounds else ():
                run, draws = folder.relative_to(DATA / "models"), agent.inputs != "state"
                played = self._add_rollouts(
                    agent, model, run, task, config, draws=draws, rescues=True
                )
                data.append(played[-1])
            counts = portion.episodes and (*portion.episodes, *[None] * len(data))[: len(data)]
            portion = portion.model_copy(update={"episodes": counts, "relabels": True})
        return self._add(
            Job("last_round", DATA / "models" / point.name / out.name, {"seed": seed}, (model,))
        )

    def _add_training(
        self,
        agent: Learner,
        seed: int,
        out: Path,
        data: Sequence[Validated],
        portion: Portion,
    ) -> Artifact:
        inputs, gates = zip(*data, strict=True)
        if isinstance(agent, CommandParams):
            inputs = (self._add_export(agent.data.format, inputs, gates, portion), *inputs)
        return self._add_own(
            agent, recipes.train_job(agent.training, seed, out, inputs, gates, portion)
        )

    def _add_export(
        self,
        format: str,
        inputs: tuple[Artifact, ...],
        gates: tuple[Artifact, ...],
        portion: Portion,
    ) -> Artifact:
        """Give the project's own export of just that data, or one that all who want it share."""
        portion = portion.model_copy(update={"weights": (), "task": "", "names": ()})
        config = self._params.shared.export
        config = config.model_copy(update={"val_share": 0}) if portion.episodes else config
        options = config.options_of(format)
        for job in () if portion.as_params else self.jobs.values():
            # One with settings of its own would make what is learnt depend on `export.formats`.
            is_alike = all(job.params.get(key) == value for key, value in options.items())
            formats = (job.hints.get("format"), job.params.get("format"))
            if (
                job.inputs == inputs
                and format in formats
                and is_alike
                and "portion" not in job.params
            ):
                return job.artifact
        name = f"part_{digest_of([[str(each.path) for each in inputs], portion.model_dump()])[:12]}"
        job = recipes.export_job(
            format, name, config, DATA / "exports" / format / name, inputs, gates
        )
        return self._add(replace(job, params={**job.params, **portion.as_params}))

    def _data_of(self, agent: Learner) -> list[str]:
        if agent.data.inputs:
            return self._unfolded(agent.data.inputs, "data.from")
        if not (collected := [task for task in self._params.tasks if task in self._episodes]):
            raise UsageError(
                "it needs data to learn from: a task with an expert, or `data: {from: [...]}`"
            )
        return [task for task in collected if task in (agent.tasks or ())] or collected

    def _transforms_behind(self, names: Sequence[str]) -> set[str]:
        derived = [self._params.datasets[name] for name in names if name in self._params.datasets]
        own = {name for params in derived for name, _ in params.transforms}
        return own.union(*(self._transforms_behind(params.inputs) for params in derived))

    def _validated(self, agent: Learner, names: Sequence[str]) -> list[Validated]:
        """An agent that reads states has no camera upstream of it."""
        return [(self._fullest if agent.inputs != "state" else self._episodes)[n] for n in names]

    def _scored_on(self, agent: Learner) -> Sequence[str]:
        return (
            sorted(self._tasks_behind(self._data_of(agent))) if agent.tasks is None else agent.tasks
        )

    def _with_look(self, config: EvaluateConfig) -> EvaluateConfig:
        """Put the look that an evaluation names in the place of its name."""
        if not isinstance(name := config.look, str) or name == PLAIN:
            return config
        if name not in self._params.looks:
            raise unknown_name("look", name, [PLAIN, *self._params.looks])
        return config.model_copy(update={"look": self._params.looks[name]})

    def _of_task(self, task: str) -> TaskParams:
        return self._params.tasks.get(task, self._params.shared)

    def _evaluation(self, agent: AgentParams, model: Artifact, label: str, out: Path) -> Job:
        params = {"config": agent.evaluations[label]}
        if isinstance(agent, MamlParams):
            return recipes.meta_job("meta_test", out, params, agent.env, FAMILIES_FILE, (model,))
        if isinstance(agent, DqnParams):
            return Job("evaluate_dqn", out, params, (model,), simulators=ATARI)
        names, config = self._data_of(agent), self._with_look(agent.evaluations[label])
        files = {
            task: self._of_task(task).collect.instructions.file for task in self._scored_on(agent)
        }
        if not files:
            data = tuple(each.data for each in self._validated(agent, names))
            return recipes.offline_job(agent.kind, model, config, data, out, names)
        return recipes.evaluate_job(
            agent.kind, model, config, files, out, self._tasks_behind(names)
        )

    def _add_record(
        self, point: Point, agent: Learner, model: Artifact, run: Path, *, is_first: bool
    ) -> None:
        """Keep its rollouts. Those of its first seed can be named under a `from`."""
        if not (tasks := self._scored_on(agent)):
            raise UsageError("`record` needs a task to play")
        config = RecordConfig(**agent.record.model_dump(), max_steps=MAX_STEPS)
        for task in tasks:
            found = self._add_rollouts(agent, model, run, task, config, draws=True)
            page = "-".join((*run.parts, task))
            self._add_page("recordings", page, {"config": self._of_task(task).report}, found[-1])
            if is_first and not point.values:
                name = f"{point.agent}/{task}"
                self._episodes[name], self._fullest[name] = found[0], found[-1]
                self._tasks_in[name] = {task}

    def _add_rollouts(
        self,
        agent: Learner,
        model: Artifact,
        run: Path,
        task: str,
        config: RecordConfig,
        *,
        draws: bool,
        rescues: bool = False,
    ) -> list[Validated]:
        """Give its episodes of a task, and then the same with the task's frames, if it has any."""
        folder, params = DATA / "recordings" / run / "tasks" / task, self._of_task(task)
        job = recipes.rollouts_job(
            agent.kind,
            model,
            task,
            config,
            self._with_look(agent.evaluate),
            folder / "episodes.zarr",
        )
        if rescues:
            job = replace(job, params={**job.params, "rescues": True})
        stores = [self._add_own(agent, job)]
        if draws and params.render.cameras:
            view = (
                params.render
                if task in self._params.tasks
                else recipes.view_for(task, params.render, is_own_choice=False)
            )
            job = Job("render", folder / "frames.zarr", {"config": view}, (stores[0],))
            stores.append(self._add(recipes.simulating(job, [task])))
        accepted = tuple(sorted({*params.validation.accept, *_HABITS_OF_POLICIES}))
        checks: Mapping[str, object] = {
            "config": params.validation.model_copy(update={"accept": accepted})
        }
        gates = (
            Job("validate", folder / f"{each.path.stem}-validation", checks, (each,))
            for each in stores
        )
        return [
            Validated(job.inputs[0], self._add(recipes.simulating(job, [task]))) for job in gates
        ]

    def _add_games(self, agent: DqnParams, model: Artifact, run: Path) -> None:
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
            recipes.export_job(
                "rlds", name, params.export, folder / "rlds" / name, (store,), (gate,)
            )
        )
        if "minari" in params.export.formats:
            out = folder / "minari" / name
            self._add(recipes.export_job("minari", name, params.export, out, (store,), (gate,)))
        self._add_page(
            "recordings", "-".join(run.parts), {"config": params.report}, (store, gate, *replays)
        )
