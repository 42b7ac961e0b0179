"""The DAG: every job that a project's parameters call for, and where its artifact lies."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rollbook.agents.entries import LearnerEntry
from rollbook.core.errors import UsageError
from rollbook.core.places import outside_input
from rollbook.core.registry import TASKS
from rollbook.project.agent_jobs import AgentJobs
from rollbook.project.dataset_params import GeneratedParams
from rollbook.project.folders import SUMMARY, TARGETS
from rollbook.project.notes import KEPT_WORK
from rollbook.project.params import MERGED, Params, TaskParams
from rollbook.project.sweeps import base_named
from rollbook.stages.job import Job
from rollbook.stages.keeping import parts_needed
from rollbook.stages.pages import OVERVIEW
from rollbook.stages.reuse import earlier_store, is_same_series


class Plan(AgentJobs):
    """A project's jobs, each after those that it needs. Paths are relative to the project."""

    def __init__(self, params: Params, *, downloads: bool = True) -> None:
        """Without `downloads`, a remote source that is not here yet only makes its jobs due."""
        super().__init__(params, downloads=downloads)
        self.agents = params.agents
        self.named: dict[str, list[Job]] = {}  # the jobs of each task, dataset and agent
        files = (each.collect.instructions.file for each in params.tasks.values())
        self.instruction_files = {
            file if file.exists() else outside_input(file) for file in files if file
        }
        collected = {
            task: each for task, each in params.tasks.items() if TASKS.get(task).has_expert
        }
        for task, each in collected.items():
            with self._naming(task):
                self._add_task(task, each)
        validated = list(self._with_frames.values())
        if params.shared.export.merged and validated:
            _check_mergeable(collected)
            with self._naming(MERGED):
                self._add_exports(
                    params.shared.export.merged, MERGED, params.shared.export, validated
                )
        for consumer, drawn_for in self._to_merge.items():
            if consumer not in params.shared.export.consumers:
                raise UsageError(
                    f"overrides: export.for.{consumer}.merged is for all tasks at once"
                )
            with self._naming(MERGED):
                self._add_export_for(consumer, MERGED, params.shared.export, drawn_for)
        for name in sorted(params.looks.keys() - _only_for_tests(params)):
            if not (
                drawn := {task: each for task, each in collected.items() if each.render.cameras}
            ):
                raise UsageError(f"looks.{name}: there is no task with cameras to render")
            for task, each in drawn.items():
                with self._naming(name):
                    self._add_look(name, task, each)
        for name, source in params.sources.items():
            with self._naming(name):
                self._add_source(name, source)
        self._begun: dict[tuple[str, str], bool] = {}  # and whether it is finished
        for name in params.datasets:
            self._add_in_turn("datasets", name)
        for name in sorted(params.points):
            self._add_in_turn("agents", name)
        self._compare_agents()
        for name in params.stages:
            with self._naming(name):
                self._add_own_stage(name)
        self._add(OVERVIEW.job([job.artifact for job in self.under("reports")], SUMMARY))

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
        if job.parts and job.stage.keeps_work:
            return parts_needed(job, KEPT_WORK)
        earlier = earlier_store(job) if job.parts else None
        if earlier is None or not all(
            is_same_series(earlier.lineage[old], self.jobs[new.path].recipe)
            for old, new in zip(earlier.inputs, job.inputs, strict=False)
        ):
            return job.parts
        done = earlier.summary.get("attempts", earlier.summary["episodes"])
        return job.parts[math.ceil(done / job.parts[0].params["span"][1]) :]

    @contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        before = len(self.jobs)
        yield
        self.named.setdefault(name, []).extend(list(self.jobs.values())[before:])

    def _add_in_turn(self, section: str, name: str) -> None:
        """Add a derived dataset or an agent, after those that it takes data or weights from."""
        params = self._params
        if (section, name) in self._begun:
            if self._begun[section, name]:
                return
            waiting = [each for (_, each), is_done in self._begun.items() if not is_done]
            circle = " needs ".join([*waiting[waiting.index(name) :], name])
            raise UsageError(f"{section}: {name} is made from itself, in a cycle: {circle}")
        self._begun[section, name] = False
        points = params.points[name] if section == "agents" else []
        learners = [point.params for point in points if isinstance(point.params, LearnerEntry)]
        inputs = params.datasets[name].inputs if section == "datasets" else _named_data(learners)
        for each in (each for each in inputs if each not in self._with_frames):
            if each in params.datasets or each in params.points:
                self._add_in_turn("datasets" if each in params.datasets else "agents", each)
        for point in points:
            try:
                base = base_named(point, params.points)
            except UsageError as error:
                raise UsageError(f"agents.{name}: init: {error}") from None
            if base:
                self._add_in_turn("agents", base.point.agent)
        with self._naming(name):
            if section == "agents":
                self._add_agent(name)
            elif isinstance(dataset := params.datasets[name], GeneratedParams):
                self._add_generated(name, dataset)
            else:
                self._add_derived(name, dataset)
        self._begun[section, name] = True

    def _compare_agents(self) -> None:
        """Compare the agents that are scored alike, where there are several."""
        points = [point for each in self._params.points.values() for point in each]
        groups = dict.fromkeys(filter(None, (point.kind.compared_as for point in points)))
        kinds = ([p for p in points if p.kind.compared_as == group] for group in groups)
        if rivals := [p for alike in kinds if len({p.agent for p in alike}) > 1 for p in alike]:
            name = "all"
            while name in self._params.points:
                name += "_"
            self._add_comparison(name, rivals)


def _only_for_tests(params: Params) -> set[str]:
    """Name the looks that evaluations name and no `from` does."""
    learners = [each for each in params.agents.values() if isinstance(each, LearnerEntry)]
    tested = {str(test.look) for each in learners for test in each.evaluations.values()}
    lists = [*(each.inputs for each in params.datasets.values()), _named_data(learners)]
    return tested - {name.partition("/")[0] for names in lists for name in names}


def _named_data(learners: Sequence[LearnerEntry]) -> list[str]:
    """List the datasets that some agents name, to learn from or to be scored on."""
    lists = [
        *(each.data.inputs or () for each in learners),
        *(test.data for each in learners for test in each.evaluations.values()),
    ]
    return [name for names in lists for name in names]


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
