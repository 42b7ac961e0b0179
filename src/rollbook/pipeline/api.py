"""The stages on plain paths, outside any project. They write what the workflow writes."""

import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.cards import RegisteredConfig, TaskCard, kind_of, read_card
from rollbook.agents.dqn.config import DqnConfig, RecordConfig
from rollbook.agents.maml.config import MamlCard, MamlConfig, MetaTestConfig
from rollbook.core.catalogue import expand_tasks
from rollbook.core.errors import UsageError, needing_parts, unknown_name
from rollbook.core.manifest import Manifest
from rollbook.core.policy import Policy
from rollbook.core.registry import AGENTS, TASKS
from rollbook.core.staging import staged
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.opening import locate, open_dataset
from rollbook.pipeline import recipes
from rollbook.pipeline.inputs import run_if_valid, source_at
from rollbook.pipeline.job import Artifact, Job
from rollbook.rendering.config import MAIN_CAMERA, RenderConfig
from rollbook.sim.collect_config import CollectConfig
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.instructions import instructions_of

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
        for camera in set(config.cameras) - recipes.listed_cameras() - {MAIN_CAMERA}:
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
    validation: ValidateConfig | None = None,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Validate stores or their RLDS exports, then train one policy on them all.

    After a kill, the same call goes on from where the training was.
    """
    inputs = _training_inputs(stores)
    if path := next((each.path for each in inputs if each.is_outside), None):
        raise UsageError(f"{path} is neither a store from `rollbook collect` nor an export of one")
    job = recipes.train_job(config or BcConfig(), seed, Path(out), inputs)
    return run_if_valid(job, validation, workers=workers, force=force)


def train_agent(
    kind: str,
    datasets: Sequence[PathLike],
    out: PathLike,
    options: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    validation: ValidateConfig | None = None,
    force: bool = False,
) -> Manifest:
    """Validate datasets of any format, then train an agent of a `kind` that you have registered."""
    if AGENTS.get(kind) and not AGENTS.source_of(kind):
        raise UsageError(f"{kind} is built in; call train_{kind}")
    config = RegisteredConfig.parse({"kind": kind, "options": options})
    job = recipes.train_job(config, seed, Path(out), _training_inputs(datasets))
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


def record(
    checkpoint: PathLike, out: PathLike, config: RecordConfig | None = None, *, force: bool = False
) -> Manifest:
    """Write a DQN agent's games to a store at `out`."""
    config, path = config or RecordConfig(), Path(checkpoint)
    if kind_of(path) != "dqn":
        raise UsageError(f"{checkpoint} is not a checkpoint from `rollbook train dqn`")
    if not config.episodes:
        raise UsageError("episodes must be at least 1")
    job = Job(
        "record", Path(out), {"config": config}, (Artifact.at(path),), simulators=recipes.ATARI
    )
    return job.run(force=force)


def evaluate(
    checkpoint: PathLike,
    config: EvaluateConfig | None = None,
    *,
    tasks: str | Sequence[str] | None = None,
    instructions: PathLike | None = None,
    families: PathLike | None = None,
    out: PathLike | None = None,
    workers: int = 1,
    force: bool = False,
) -> dict[str, Any]:
    """Score a checkpoint on unseen starts. With `out`, keep a row an episode, and videos.

    `tasks` are by default those that it trained on. Held-out instructions come from the file
    `instructions`, or else are the tasks' own. A MAML policy adapts to as many tasks as there are
    episodes; `families` is as in `train_maml`.
    """
    config = config or EvaluateConfig()
    if instructions and not config.holds_out:
        raise UsageError("a file of instructions is only read with instruction_set: held_out")
    path, file = Path(checkpoint), Path(instructions) if instructions else None
    kind, model = kind_of(path), Artifact.at(path)
    if tasks is not None and kind in ("dqn", "maml"):
        raise UsageError(f"a {kind} agent is scored where it trained, so it takes no tasks")
    with tempfile.TemporaryDirectory() as scratch:
        kept = config if out else config.model_copy(update={"videos": 0})
        folder = Path(out or Path(scratch, "scores"))
        if kind == "dqn":
            config.check_suits("game")
            job = Job("evaluate_dqn", folder, {"config": kept}, (model,), simulators=recipes.ATARI)
        elif kind == "maml":
            config.check_suits("state")
            test = MetaTestConfig.parse(
                {"batches": 1, "meta_batch_size": config.episodes, "seed": config.seed}
            )
            env = read_card(path, MamlCard).config.env
            script = Path(families) if families else None
            job = recipes.meta_job("meta_test", folder, {"config": test}, env, script, (model,))
        else:
            trained = read_card(path, TaskCard).tasks
            names = trained if tasks is None else expand_tasks(tasks)
            if absent := [name for name in names if TASKS.find(name) is None]:
                raise UsageError(f"no plugin registers {absent[0]}; name its file with --plugins")
            job = recipes.evaluate_job(
                kind, model, kept, dict.fromkeys(names, file), folder, trained
            )
        return job.run(workers=workers, force=force).summary


def evaluate_policy(
    policy: Policy,
    tasks: str | Sequence[str],
    config: EvaluateConfig | None = None,
    *,
    instructions: PathLike | None = None,
    out: PathLike | None = None,
    workers: int = 1,
    force: bool = False,
) -> dict[str, Any]:
    """Score your own policy on the starts that a checkpoint gets. For workers, it must pickle."""
    with needing_parts():
        from rollbook.sim.evaluation.evaluate import Evaluation, play
        from rollbook.sim.evaluation.records import save_records
        from rollbook.sim.evaluation.results import score

    config, file = config or EvaluateConfig(), Path(instructions) if instructions else None
    if config.holds_out:
        raise UsageError("only a checkpoint tells which instructions it saw; pass `instructions`")
    texts = {task: instructions_of(task, file) for task in expand_tasks(tasks)}
    if not texts:
        raise UsageError("name at least one task")
    run = partial(play, partial(_itself, policy), Evaluation(texts, config), workers)
    if out is None:
        return score(run())
    with staged(Path(out), force=force) as folder:
        return save_records(folder, run(), config.videos, workers)


def _itself(policy: Policy) -> Policy:
    return policy


def _training_inputs(paths: Sequence[PathLike]) -> tuple[Artifact, ...]:
    """Sort them and drop repeats, so that the way they were listed does not change the weights."""
    if not paths or isinstance(paths, PathLike):
        raise UsageError("give a list of one or more stores or RLDS exports to train on")
    inputs = {artifact.key: artifact for artifact in map(source_at, map(Path, paths))}
    return tuple(inputs[key] for key in sorted(inputs))
