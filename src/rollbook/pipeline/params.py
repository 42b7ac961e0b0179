"""The schema of `params.yaml`, composed from each stage's own config."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from rollbook.collection.config import CollectConfig
from rollbook.core.dataset import plain_name
from rollbook.core.documents import read_yaml
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.settings import Settings
from rollbook.envs.metaworld.catalogue import MT50, TaskName, Tasks
from rollbook.export.config import ExportConfig
from rollbook.pipeline.agent_params import AgentParams, BcParams, parse_agent
from rollbook.rendering.config import RenderConfig
from rollbook.replay.config import ReplayConfig
from rollbook.reports.config import ReportConfig
from rollbook.validation.config import ValidateConfig

PARAMS_FILE = Path("params.yaml")
# Part of a path and of a metric's name.
AGENT_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
# As TensorFlow Datasets wants it.
SOURCE_NAME = r"[a-z][a-z0-9_]{0,63}"
MERGED = "merged"
_MAX_PARTS = 1000
_TASK_SECTIONS = ("collect", "render", "validate", "replay", "export", "report")


class ReplayParams(ReplayConfig):
    """The replay stage, which a project may do without."""

    enabled: bool = True


class TaskParams(Settings):
    """The stages that run once for each task."""

    collect: CollectConfig = CollectConfig()
    render: RenderConfig = RenderConfig()
    validation: ValidateConfig = Field(default=ValidateConfig(), alias="validate")
    replay: ReplayParams = ReplayParams()
    export: ExportConfig = ExportConfig()
    report: ReportConfig = ReportConfig()


class SourceParams(Settings):
    """Somebody else's dataset, which joins the DAG at `validate`."""

    path: Path
    validation: ValidateConfig = Field(default=ValidateConfig(), alias="validate")
    export: ExportConfig = ExportConfig()
    report: ReportConfig = ReportConfig()


class _ParamsFile(TaskParams):
    tasks: Tasks = ()
    episodes_per_job: int = Field(default=200, ge=1)
    sources: dict[str, dict[str, Any] | str] = Field(default_factory=dict)
    overrides: dict[TaskName, dict[str, Any] | None] = Field(default_factory=dict)
    agents: dict[str, dict[str, Any]] = Field(default_factory=dict)


class Params(Settings):
    """A project's parameters, with each task's overrides applied."""

    tasks: dict[str, TaskParams]
    sources: dict[str, SourceParams]
    shared: TaskParams  # without overrides: for the merged datasets, and for recorded games
    agents: dict[str, AgentParams]
    episodes_per_job: int  # a task with more is collected and rendered in parts


def load_params(path: Path = PARAMS_FILE) -> Params:
    """Read and check a parameter file."""
    document = read_yaml(path)
    file = _ParamsFile.parse({} if document is None else document, str(path))
    agents = {
        name: parse_agent(each, f"{path}: agents.{name}") for name, each in file.agents.items()
    }
    cloning = {name: agent for name, agent in agents.items() if isinstance(agent, BcParams)}
    if not file.tasks and (cloning or not (file.sources or agents)):
        raise UsageError(f"{path}: tasks: name at least one task")
    for name, agent in agents.items():
        for each in (name, *agent.more_evaluations):
            if not re.fullmatch(AGENT_NAME, each):
                raise UsageError(
                    f"{path}: agents: {shorten(each)} cannot be a name; "
                    "use up to 64 letters, digits, _ and -"
                )
    mentions = {f"agents.{name}.tasks": agent.tasks or () for name, agent in cloning.items()}
    mentions["overrides"] = tuple(file.overrides)
    for where, names in mentions.items():
        if absent := [name for name in names if name not in file.tasks]:
            raise UsageError(f"{path}: {where}: {absent[0]} is not among `tasks`")
    shared = {k: v for k, v in document.items() if k in _TASK_SECTIONS}
    tasks = {
        task: TaskParams.parse(
            _merged(shared, file.overrides.get(task) or {}), f"{path}: overrides.{task}"
        )
        for task in file.tasks
    }
    for task, params in tasks.items():
        if params.collect.episodes > _MAX_PARTS * file.episodes_per_job:
            raise UsageError(
                f"{path}: episodes_per_job would split {task} into more than {_MAX_PARTS} jobs"
            )
        if params.export.merged != file.export.merged:
            raise UsageError(f"{path}: overrides.{task}: export.merged is for all tasks at once")
        for camera in params.replay.cameras:
            if camera not in params.render.cameras:
                fault = unknown_name("rendered camera", camera, params.render.cameras)
                raise UsageError(f"{path}: replay.cameras of {task}: {fault}")
    inherited = {key: shared.get(key) for key in ("validate", "export", "report")}
    sources = {
        _check_source_name(name, path): SourceParams.parse(
            _merged(inherited, {"path": entry} if isinstance(entry, str) else entry),
            f"{path}: sources.{name}",
        )
        for name, entry in file.sources.items()
    }
    for name, agent in cloning.items():
        try:
            _check_pictures(agent, {task: tasks[task] for task in agent.tasks or tasks})
        except UsageError as error:
            raise UsageError(f"{path}: agents.{name}: {error}") from None
    return Params(
        tasks=tasks,
        sources=sources,
        shared=TaskParams.parse(shared),
        agents=agents,
        episodes_per_job=file.episodes_per_job,
    )


def _check_pictures(agent: BcParams, tasks: Mapping[str, TaskParams]) -> None:
    if agent.inputs == "state":
        return
    holds_out = any(each.wordings == "held_out" for each in agent.evaluations.values())
    first = next(iter(tasks))
    for task, params in tasks.items():
        if not params.render.cameras or "rlds" not in params.export.formats:
            raise UsageError(f"`inputs: pixels` needs {task} with cameras and an rlds export")
        pictures = [(p.render, p.export.jpeg_quality) for p in (params, tasks[first])]
        if pictures[0] != pictures[1]:
            raise UsageError(f"{task} and {first} differ in `render` or in `export.jpeg_quality`")
        if holds_out and not params.collect.instructions.hold_out:
            raise UsageError("`wordings: held_out` needs `collect.instructions.hold_out` above 0")


def _check_source_name(name: str, path: Path) -> str:
    taken = {MERGED, *map(plain_name, MT50)}
    if not re.fullmatch(SOURCE_NAME, name) or name in taken:
        raise UsageError(
            f"{path}: sources: {shorten(name)} cannot be a name; use up to 64 lower-case letters, "
            f"digits and _, and neither a task's name nor {MERGED!r}"
        )
    return name


def _merged(base: Any, override: Any) -> Any:
    if not isinstance(base, Mapping):
        return override
    if not isinstance(override, Mapping):
        return base if override is None else override
    return {**base, **{key: _merged(base.get(key), value) for key, value in override.items()}}
