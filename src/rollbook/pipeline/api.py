"""Collect, render and train on plain paths. They write what the workflow writes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.cards import RegisteredConfig
from rollbook.agents.dqn.config import DqnConfig
from rollbook.agents.maml.config import MamlConfig
from rollbook.core.errors import DataError, UsageError, unknown_name
from rollbook.core.manifest import KEY_LENGTH, Manifest, read_manifest
from rollbook.core.registry import AGENTS, TASKS
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.fields import FieldsLike
from rollbook.data.opening import locate, open_dataset
from rollbook.data.portion import Portion
from rollbook.data.splits import held_out
from rollbook.pipeline import recipes, untraced
from rollbook.pipeline.agent_params import DataParams
from rollbook.pipeline.inputs import run_if_valid, source_at
from rollbook.pipeline.job import Artifact, Job
from rollbook.rendering.config import MAIN_CAMERA, RenderConfig
from rollbook.sim.collect_config import CollectConfig

PathLike = Path | str


def collect(
    task: str,
    out: PathLike,
    config: CollectConfig | None = None,
    *,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Gather successful expert episodes of `task` into a store at `out`."""
    job = recipes.collect_job(task, config or CollectConfig(), Path(out))
    return job.run(workers=workers, force=force)


def render(
    store: PathLike,
    out: PathLike,
    config: RenderConfig | None = None,
    *,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Copy a store to `out` with camera frames."""
    config, path = config or RenderConfig(), Path(store)
    if not path.exists():
        for camera in (
            set(config.cameras) - recipes.listed_cameras() - {MAIN_CAMERA, *config.placements}
        ):
            fault = unknown_name("camera", camera, recipes.listed_cameras())
            raise UsageError(f"{path} does not exist; for the built-in tasks: {fault}")
    if locate(path)[0] != "store":
        raise UsageError(f"{path} is not a store from `rollbook collect`, which this stage needs")
    source, opened = Artifact.at(path), open_dataset(path)
    if "game" in getattr(opened, "attributes", ()):
        raise UsageError(f"{path} holds a game, whose screens are stored already")
    if TASKS.find(opened.task) is None:
        raise UsageError(f"no plugin registers {opened.task}; name its file with --plugins")
    view = recipes.view_for(opened.task, config, is_own_choice="cameras" in config.model_fields_set)
    job = recipes.simulating(Job("render", Path(out), {"config": view}, (source,)), [opened.task])
    return job.run(workers=workers, force=force)


def train_bc(
    stores: Sequence[PathLike],
    out: PathLike,
    config: BcConfig | None = None,
    *,
    seed: int = 0,
    episodes: int | None = None,
    cameras: Sequence[str] | None = None,
    fields: FieldsLike = None,
    validation: ValidateConfig | None = None,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Validate datasets of any format, then train one policy on them all.

    With `episodes`, it learns from so many of each. Where no simulator could score it, it holds
    some episodes out, and the summary has its error on them as `held_out`.
    After a kill, the same call goes on from where the training was.
    """
    # The weights do not depend on the order. Sorting keeps it out of the key too.
    inputs = tuple(sorted(training_inputs(stores, fields), key=_content_of))
    job = recipes.train_job(
        config or BcConfig(), seed, Path(out), inputs, portion=_portion(inputs, episodes, cameras)
    )
    return run_if_valid(job, validation, workers=workers, force=force)


def train_agent(
    kind: str,
    datasets: Sequence[PathLike],
    out: PathLike,
    options: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    episodes: int | None = None,
    cameras: Sequence[str] | None = None,
    fields: FieldsLike = None,
    validation: ValidateConfig | None = None,
    force: bool = False,
) -> Manifest:
    """Validate datasets of any format, then train an agent of a `kind` that you have registered."""
    if AGENTS.get(kind) and not AGENTS.source_of(kind):
        raise UsageError(
            f"{kind} is built in; "
            + ("it is set up in params.yaml" if kind == "command" else f"call train_{kind}")
        )
    inputs = training_inputs(datasets, fields)
    config = RegisteredConfig.parse({"kind": kind, "options": options})
    job = recipes.train_job(
        config, seed, Path(out), inputs, portion=_portion(inputs, episodes, cameras)
    )
    return run_if_valid(job, validation, force=force)


def train_dqn(
    out: PathLike,
    config: DqnConfig | None = None,
    *,
    seed: int = 0,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Train on a game, stepped by `workers` threads. After a kill, the same call goes on."""
    params = {"config": config or DqnConfig(), "seed": seed}
    job = Job("train_dqn", Path(out), params, simulators=recipes.ATARI)
    return job.run(workers=workers, force=force)


def train_maml(
    out: PathLike,
    config: MamlConfig | None = None,
    *,
    seed: int = 0,
    families: PathLike | None = None,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Meta-train a policy. After a kill, the same call goes on.

    `families` is a Python file that registers your own families with gymnasium.
    """
    config, file = config or MamlConfig(), Path(families) if families else None
    params = {"config": config, "seed": seed}
    job = recipes.meta_job("train_maml", Path(out), params, config.env, file)
    return job.run(workers=workers, force=force)


def training_inputs(paths: Sequence[PathLike], fields: FieldsLike = None) -> tuple[Artifact, ...]:
    """Take datasets as a job's inputs, in the order given, less any that repeats another."""
    if not paths or isinstance(paths, PathLike):
        raise UsageError("give a list of one or more datasets")
    inputs: dict[tuple[str, str], Artifact] = {}
    for artifact in (source_at(Path(path), fields) for path in paths):
        inputs.setdefault(_content_of(artifact), artifact)
    return tuple(inputs.values())


def _content_of(artifact: Artifact) -> tuple[str, str]:
    digest = artifact.key if artifact.is_outside else read_manifest(artifact.path).digest
    return digest[:KEY_LENGTH], artifact.fields.model_dump_json()


def _portion(
    inputs: Sequence[Artifact], episodes: int | None, cameras: Sequence[str] | None
) -> Portion:
    """Choose what to learn from. Where no simulator could score the agent, some is held out."""
    portion = DataParams.parse({"episodes": episodes, "cameras": cameras}).portion(
        [str(number) for number in range(len(inputs))]
    )
    with suppress(DataError):  # which validation is about to report in full
        datasets = [open_dataset(each.described) for each in inputs]
        tasks = (each.task or each.lazy_episode(0, cameras=()).task for each in datasets)
        if not any(map(TASKS.find, tasks)) and any(held_out(datasets)):
            names = tuple(dataset.name for dataset in datasets)
            portion = portion.model_copy(update={"holds_out": True, "names": names})
    untraced.check_training_data(inputs, holds_out=portion.holds_out)
    return portion
