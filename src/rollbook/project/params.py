"""The schema of `params.yaml`, composed from each stage's own config."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rollbook.agents.entries import AnyEntry, LearnerEntry
from rollbook.core.documents import parse_yaml, read_yaml
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.names import plain_name
from rollbook.core.plugins import discover, load_project_plugins
from rollbook.core.registry import TASKS
from rollbook.core.settings import Settings, merged, setting
from rollbook.core.task_lookup import Tasks, expand_tasks
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.export.config import ExportConfig
from rollbook.project.dataset_params import AnyDataset, SourceParams, dataset_params
from rollbook.project.sweeps import Point, points_of
from rollbook.rendering.config import MAIN_CAMERA, PLAIN, Look, RenderConfig
from rollbook.replay.config import ReplayConfig
from rollbook.reports.config import ReportConfig
from rollbook.sim.collect_config import CollectConfig
from rollbook.stages.dataset_stage import dataset_stages
from rollbook.stages.render import fit_cameras

PARAMS_FILE = Path("params.yaml")
# Part of a path and of a metric's name.
AGENT_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
# As TensorFlow Datasets wants it.
SOURCE_NAME = r"[a-z][a-z0-9_]{0,63}"
MERGED = "merged"
MAX_PARTS = 1000
_TASK_SECTIONS = ("collect", "render", "validate", "replay", "export", "report")


class ReplayParams(ReplayConfig):
    """The replay stage, which a project may do without."""

    enabled: bool = setting(True, "Give each task a replay buffer.")


class TaskParams(Settings):
    """The stages that run once for each task."""

    collect: CollectConfig = CollectConfig()
    render: RenderConfig = RenderConfig()
    validation: ValidateConfig = Field(default=ValidateConfig(), alias="validate")
    replay: ReplayParams = ReplayParams()
    export: ExportConfig = ExportConfig()
    report: ReportConfig = ReportConfig()


class CompareParams(Settings):
    """The comparison of the project's agents."""

    baseline: str | None = None  # None: the first of kind `bc`, or else the first


def _source_entry(entry: Any) -> Any:
    if not isinstance(entry, str | dict):
        raise UsageError(
            f"expected a path, a URL, or `path:` with further keys, found {shorten(entry)}"
        )
    return {"path": entry} if isinstance(entry, str) else entry


class _ParamsFile(TaskParams):
    tasks: Tasks = ()
    episodes_per_job: int = Field(default=200, ge=1)
    sources: dict[str, Annotated[dict[str, Any], BeforeValidator(_source_entry)]] = Field(
        default_factory=dict
    )
    datasets: dict[str, dict[str, Any]] = Field(default_factory=dict)
    overrides: dict[str, dict[str, Any] | None] = Field(default_factory=dict)
    agents: dict[str, dict[str, Any]] = Field(default_factory=dict)
    looks: dict[str, dict[str, Any] | None] = Field(default_factory=dict)
    compare: CompareParams = CompareParams()


@dataclass(frozen=True)
class Params:
    """A project's parameters, with each task's overrides applied."""

    tasks: dict[str, TaskParams]
    sources: dict[str, SourceParams]
    datasets: dict[str, AnyDataset]  # each after those that it is made from
    shared: TaskParams  # without overrides: for the merged datasets, and for recorded games
    points: dict[str, list[Point]]  # by agent
    looks: dict[str, Look]
    compare: CompareParams
    stages: dict[str, Settings]  # the config of each plugin's stage that has a section
    episodes_per_job: int  # a task or a source with more is worked on in parts

    @property
    def agents(self) -> dict[str, AnyEntry]:
        """Each agent, or each point of its sweep, by the name of its folders."""
        return {point.name: point.params for each in self.points.values() for point in each}


def load_params(files: Path | Sequence[Path] = PARAMS_FILE, changes: Sequence[str] = ()) -> Params:
    """Load the project's plugins, then read and check the parameters.

    Each file is laid over those before it, and then each of the `changes`, `KEY=VALUE`.
    """
    load_project_plugins()
    discover()
    paths = [files] if isinstance(files, Path) else list(files)
    layers = [
        *(layer for layer in map(read_yaml, paths) if layer is not None),
        *map(read_change, changes),
    ]
    path = " + ".join([*map(str, paths), *(["--config"] if changes else [])])
    for layer in layers:
        if not isinstance(layer, Mapping):
            raise UsageError(f"{path}: expected `key: value` pairs, found {shorten(layer)}")
    document: dict[str, Any] = functools.reduce(merged, layers, {})
    own_stages = dataset_stages()
    if taken := sorted(own_stages.keys() & {*_ParamsFile.model_fields, *_TASK_SECTIONS}):
        raise UsageError(f"a plugin's stage cannot be named {taken[0]}, which is a section already")
    stages = {
        name: stage.config.parse(document.pop(name) or {}, f"{path}: {name}")
        for name, stage in own_stages.items()
        if name in document
    }
    file = _ParamsFile.parse(document, path)
    try:
        return _resolved(file, {k: v for k, v in document.items() if k in _TASK_SECTIONS}, stages)
    except UsageError as error:
        raise UsageError("\n".join(f"{path}: {line}" for line in str(error).split("\n"))) from None


def read_change(change: str) -> dict[str, Any]:
    """Read `KEY=VALUE`. The value is YAML, and dots in the key lead into sections."""
    key, sign, text = change.partition("=")
    if not sign or not all(key.split(".")):
        raise UsageError(f"--config takes KEY=VALUE, found {shorten(change)}")
    nested: dict[str, Any] = functools.reduce(
        lambda value, name: {name: value},
        reversed(key.split(".")),
        parse_yaml(text, f"--config {key}"),
    )
    return nested


def dataset_name(task: str) -> str:
    """Name a task's exports, as TensorFlow Datasets wants it."""
    return plain_name(task).lower()


def _resolved(file: _ParamsFile, shared: Mapping[str, Any], stages: dict[str, Settings]) -> Params:
    points = {name: points_of(name, each) for name, each in file.agents.items()}
    agents = [(point.agent, point.params) for each in points.values() for point in each]
    learners = [(name, agent) for name, agent in agents if isinstance(agent, LearnerEntry)]
    on_tasks = [
        (name, agent) for name, agent in learners if agent.needs_data and not agent.data.inputs
    ]
    if not file.tasks and (on_tasks or not (file.sources or agents)):
        raise UsageError("tasks: name at least one task")
    for name, agent in agents:
        for each in (name, *agent.more_evaluations):
            if not re.fullmatch(AGENT_NAME, each):
                raise UsageError(
                    f"agents: {shorten(each)} cannot be a name; "
                    "use up to 64 letters, digits, _ and -"
                )
    if file.compare.baseline not in (None, *points):
        raise UsageError(
            f"compare.baseline: {unknown_name('agent', file.compare.baseline, points)}"
        )
    for name, agent in on_tasks:
        if absent := [task for task in agent.tasks or () if task not in file.tasks]:
            raise UsageError(f"agents.{name}.tasks: {absent[0]} is not among `tasks`")
    overriding = _overriding(file)
    tasks = {task: _task_params(task, file, shared, overriding[task]) for task in file.tasks}
    _check_names(file)
    inherited = {key: shared.get(key) for key in ("validate", "export", "report")}
    sources = {
        name: SourceParams.parse(merged(inherited, entry), f"sources.{name}")
        for name, entry in file.sources.items()
    }
    datasets = {
        name: dataset_params(merged(inherited, entry), f"datasets.{name}")
        for name, entry in file.datasets.items()
    }
    for name, agent in learners:
        try:
            if agent.needs_equal_pictures:
                named = agent.data.inputs or agent.tasks or tasks
                _check_pictures(
                    agent, {t: tasks[t] for t in named if t in tasks and TASKS.get(t).has_expert}
                )
        except UsageError as error:
            raise UsageError(f"agents.{name}: {error}") from None
    return Params(
        tasks=tasks,
        sources=sources,
        datasets=_in_order(datasets),
        shared=TaskParams.parse(shared),
        points=points,
        looks={name: Look.parse(each or {}, f"looks.{name}") for name, each in file.looks.items()},
        compare=file.compare,
        stages=stages,
        episodes_per_job=file.episodes_per_job,
    )


def _overriding(file: _ParamsFile) -> dict[str, list[str]]:
    """Give the keys of `overrides` that cover each task, from the largest suite to its own name."""
    try:
        members = {name: expand_tasks([name]) for name in file.overrides}
    except UsageError as error:
        raise UsageError(f"overrides: {error}") from None
    for name, tasks in members.items():
        if set(tasks).isdisjoint(file.tasks):
            raise UsageError(f"overrides: {name} is not among `tasks`")
    names = sorted(members, key=lambda name: (-len(members[name]), name in file.tasks))
    return {task: [name for name in names if task in members[name]] for task in file.tasks}


def _task_params(
    task: str, file: _ParamsFile, shared: Mapping[str, Any], overriding: Sequence[str]
) -> TaskParams:
    own: dict[str, Any] = functools.reduce(
        merged, (file.overrides[name] or {} for name in overriding), {}
    )
    entry = f"overrides.{' + '.join(overriding) or task}"
    params = TaskParams.parse(merged(shared, own), entry)
    is_own_choice = (own.get("render") or {}).get("cameras") is not None
    try:
        view = fit_cameras(task, params.render, is_own_choice=is_own_choice)
    except UsageError as error:
        where = f"{entry}: render.cameras" if is_own_choice else f"render.cameras: {task}"
        raise UsageError(f"{where}: {error}") from None
    if params.collect.episodes > MAX_PARTS * file.episodes_per_job:
        raise UsageError(f"episodes_per_job would split {task} into more than {MAX_PARTS} jobs")
    if params.export.merged != file.export.merged:
        raise UsageError(f"{entry}: export.merged is for all tasks at once")
    for camera in params.replay.cameras:
        is_rendered = camera in view.cameras and "rgb" in view.modalities
        if not is_rendered and MAIN_CAMERA not in view.cameras:
            fault = unknown_name("rendered camera", camera, view.cameras)
            raise UsageError(f"replay.cameras of {task}: {fault}")
    return params.model_copy(update={"render": view})


def _in_order(datasets: Mapping[str, AnyDataset]) -> dict[str, AnyDataset]:
    try:
        order = TopologicalSorter({name: each.inputs for name, each in datasets.items()})
        return {name: datasets[name] for name in order.static_order() if name in datasets}
    except CycleError as error:
        raise UsageError(f"datasets: {error.args[1][0]} is made from itself") from None


def _check_pictures(agent: LearnerEntry, tasks: Mapping[str, TaskParams]) -> None:
    holds_out = any(each.holds_out for each in agent.evaluations.values())
    first = next(iter(tasks), "")
    for task, params in tasks.items():
        if not params.render.cameras:
            raise UsageError(f"`inputs: pixels` needs {task} with cameras")
        chosen = {"cameras": agent.data.cameras} if agent.data.cameras else {}
        pictures = [p.render.model_copy(update=chosen) for p in (params, tasks[first])]
        if pictures[0] != pictures[1]:
            raise UsageError(f"{task} and {first} differ in `render`")
        if holds_out and not params.collect.instructions.hold_out:
            raise UsageError(
                "`instruction_set: held_out` needs `collect.instructions.hold_out` above 0"
            )


def _check_names(file: _ParamsFile) -> None:
    """Tasks, sources and derived datasets share the folders of their exports."""
    taken = {dataset_name(task): task for task in TASKS.all() if not TASKS.source_of(task)}
    taken[MERGED] = "the merged export"
    for task in file.tasks:
        if (other := taken.setdefault(dataset_name(task), task)) != task:
            raise UsageError(
                f"tasks: the exports of {task} would have the name of those of {other}"
            )
    if PLAIN in file.looks:
        raise UsageError(f"looks: {PLAIN!r} stands for no look, and cannot be a name")
    for section, names in {
        "sources": [*file.sources],
        "datasets": [*file.datasets],
        "looks": [*file.looks],
    }.items():
        for name in names:
            if not re.fullmatch(SOURCE_NAME, name) or name in taken:
                raise UsageError(
                    f"{section}: {shorten(name)} cannot be a name; use up to 64 lower-case "
                    f"letters, digits and _, and neither {MERGED!r} nor a task's or dataset's name"
                )
            taken[name] = name
    for name in (dataset_name(f"{task}-{look}") for look in file.looks for task in file.tasks):
        if name in taken:
            raise UsageError(f"looks: a task under a look would have the name of {taken[name]}")
        taken[name] = name
