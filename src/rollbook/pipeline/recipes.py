"""The jobs whose keys take some thought, made alike for the DAG and for plain paths."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.agents.bc.config import KEYPOINTS, LEARNED, BcConfig
from rollbook.agents.cards import RegisteredConfig
from rollbook.agents.command.config import Serving
from rollbook.agents.dqn.config import RecordConfig
from rollbook.core.errors import UsageError
from rollbook.core.family_config import BUILT_IN, FamilyConfig
from rollbook.core.options import checked
from rollbook.core.places import outside_input
from rollbook.core.registry import AGENTS, CONSUMERS, FORMATS, TASKS, Registry
from rollbook.core.settings import merged
from rollbook.data.export.config import ExportConfig
from rollbook.data.portion import Portion
from rollbook.pipeline.job import Artifact, Job
from rollbook.rendering.config import MAIN_CAMERA, RenderConfig
from rollbook.sim.collect_config import CollectConfig
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.instructions import instructions_of

ATARI = ("ale-py",)
Artifacts = tuple[Artifact, ...]


def using(job: Job, registry: Registry[Any], names: Iterable[str]) -> Job:
    """Put the code of those among `names` that users registered into the job's key."""
    sources = filter(None, map(registry.source_of, names))
    return replace(job, plugins=(*job.plugins, *(source.plugin for source in sources)))


def simulating(job: Job, tasks: Sequence[str]) -> Job:
    """Put the simulators of `tasks`, and the code of users' own, into the job's key."""
    packages = (name for task in filter(None, map(TASKS.find, tasks)) for name in task.packages)
    return using(replace(job, simulators=tuple(sorted(set(packages)))), TASKS, tasks)


def view_for(task: str, config: RenderConfig, *, is_own_choice: bool) -> RenderConfig:
    """Check the cameras if the task lists its own. One that does not is drawn by its main camera
    where they are those of other tasks, unless they were chosen for it.
    """  # noqa: D205
    if known := TASKS.get(task).cameras:
        config.check_cameras(known)
    elif config.cameras and not is_own_choice and listed_cameras().issuperset(config.cameras):
        return config.model_copy(update={"cameras": (MAIN_CAMERA,)})
    return config


def listed_cameras() -> set[str]:
    """Name the cameras that are known without starting a simulator."""
    return {camera for task in TASKS.all().values() for camera in task.cameras}


def collect_job(task: str, config: CollectConfig, out: Path) -> Job:
    """Make a collect job, whose key holds the task's instructions rather than their file's path."""
    if not TASKS.get(task).has_expert:
        raise UsageError(f"{task} has no expert, so it can only be evaluated on")
    texts = instructions_of(task, config.instructions.file)
    kept = len(texts) - config.instructions.hold_out
    if kept < 1:
        raise UsageError(
            f"instructions.hold_out leaves {task} none of its {len(texts)} instructions"
        )
    params = {"task": task, "config": config, "instructions": texts[:kept]}
    return simulating(Job("collect", out, params), [task])


def train_job(
    config: BcConfig | RegisteredConfig,
    seed: int,
    out: Path,
    inputs: Artifacts,
    gates: Artifacts = (),
    portion: Portion | None = None,
) -> Job:
    """Make the job of an agent that learns from datasets, whose keys name their simulators."""
    stage = "train" if isinstance(config, BcConfig) else "train_registered"
    stage = "train_command" if config.kind == "command" else stage
    portion = portion or Portion()
    if stage != "train" or not portion.holds_out:  # no record of it would show them
        portion = portion.model_copy(update={"names": ()})
    params = {"config": config, "seed": seed, **portion.as_params}
    job = Job(stage, out, params, inputs, gates)
    if isinstance(config, BcConfig) and config.sight:
        names = {config.sight.language, getattr(config.sight, "encoder", KEYPOINTS)} - {
            LEARNED,
            KEYPOINTS,
        }
        encoders = (outside_input(Path(each)) for each in sorted(names))
        job = replace(job, folders=tuple(filter(os.path.isdir, encoders)))
    return using(job, AGENTS, [config.kind])


def evaluate_job(
    kind: str,
    model: Artifact,
    config: EvaluateConfig,
    files: Mapping[str, Path | None],
    out: Path,
    trained: Collection[str],
) -> Job:
    """Make an evaluate job on the tasks of `files`, which says where their instructions are.

    Those of the tasks that it `trained` on count only if it is tested on held-out ones.
    """
    if not files:
        raise UsageError("its data names no task to evaluate on; name one or more")
    instructions = {
        task: instructions_of(task, file) if config.holds_out or task not in trained else []
        for task, file in files.items()
    }
    stage = "evaluate" if kind == "bc" else "evaluate_registered"
    job = Job(stage, out, {"config": config, "instructions": instructions}, (model,))
    return using(simulating(job, list(files)), AGENTS, [kind])


def offline_job(
    kind: str,
    model: Artifact,
    config: EvaluateConfig,
    data: Artifacts,
    out: Path,
    names: Sequence[str],
    episodes: str | Sequence[Sequence[int]] = "held_out",
) -> Job:
    """Make the job that measures an agent's error on `data`, whose datasets have these `names`.

    `episodes` are those to choose from: `held_out`, `all`, or each dataset's indices.
    """
    params = {"execute": config.execute, "names": list(names), "episodes": episodes}
    job = Job("evaluate_offline", out, params, (model, *data))
    return using(job, AGENTS, [kind])


def rollouts_job(
    kind: str,
    model: Artifact,
    task: str,
    config: RecordConfig,
    played_as: EvaluateConfig,
    out: Path,
) -> Job:
    """Make the job that records an agent. Its key has only what decides how that plays."""
    playing = EvaluateConfig(
        **{
            key: getattr(played_as, key)
            for key in ("execute", "render", "backend", "look", "device")
        }
    )
    job = Job("rollouts", out, {"config": config, "task": task, "played_as": playing}, (model,))
    return using(simulating(job, [task]), AGENTS, [kind])


def serving(job: Job, how: Serving | None) -> Job:
    """Let a job play its agent through a server. How long it waits is no part of its key."""
    return replace(job, params={**job.params, "serving": how}) if how else job


def meta_job(
    stage: str,
    out: Path,
    params: Mapping[str, object],
    env: FamilyConfig,
    families: Path | None,
    inputs: Artifacts = (),
) -> Job:
    """Make a job of MAML, whose key holds a user's file of families if its family comes from it."""
    job = Job(stage, out, params, inputs, simulators=env.simulators)
    if families is None or env.family in BUILT_IN:
        return job
    if not families.is_file():
        raise UsageError(f"{families} is not a Python file")
    return replace(job, hints={"families": families}, plugins=(families,))


def view_of(consumer: str, *changes: Mapping[str, Any]) -> RenderConfig:
    """Give the pictures that a consumer wants, with these changes."""
    view = RenderConfig.parse(CONSUMERS.get(consumer).render, f"the consumer {consumer}: render")
    for each in changes:
        given = RenderConfig.parse(each, f"export.for.{consumer}.render")
        view = RenderConfig.parse(
            merged(*(c.model_dump(exclude_unset=True) for c in (view, given)))
        )
    return view


def consumer_job(
    consumer: str,
    options: Mapping[str, Any],
    name: str,
    config: ExportConfig,
    out: Path,
    inputs: Artifacts,
    gates: Artifacts = (),
) -> Job:
    """Make the job that exports for a consumer."""
    entry = CONSUMERS.get(consumer)
    is_replay = entry.format == "yarr"
    values = checked(entry.convert, options, f"the consumer {consumer}", skip=not is_replay)
    params: dict[str, object] = {"consumer": consumer, "options": values, "dataset": name}
    params |= {} if is_replay else config.options_of(entry.format)
    params |= {"name": name} if entry.format in ("rlds", "minari") else {}
    paths = (outside_input(Path(str(values[key]))) for key in entry.files if values.get(key))
    job = Job(
        "export_for", out, params, inputs, gates, folders=tuple(filter(os.path.exists, paths))
    )
    return using(using(job, CONSUMERS, [consumer]), FORMATS, [entry.format])


def export_job(
    format_name: str,
    name: str,
    config: ExportConfig,
    out: Path,
    inputs: Artifacts,
    gates: Artifacts = (),
) -> Job:
    """Make an export job, whose key holds only the parameters that its format uses."""
    options, named = config.options_of(format_name), {"format": format_name}
    if FORMATS.source_of(format_name):
        job = Job("export_registered", out, named | options, inputs, gates)
        return using(job, FORMATS, [format_name])
    if format_name == "rlds":
        return Job("export", out, {"name": name, **options}, inputs, gates, hints=named)
    options |= {"name": name} if format_name == "minari" else {}
    return Job(f"export_{format_name}", out, options, inputs, gates, hints=named)
