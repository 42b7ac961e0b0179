"""Training and scoring on plain paths, outside any project."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.config import BcConfig
from rollbook.agents.cards import kind_of, read_card
from rollbook.agents.dqn.config import DqnConfig, RecordConfig
from rollbook.agents.maml.config import MamlCard, MetaTestConfig
from rollbook.collection.instructions import wordings_of
from rollbook.core.errors import UsageError
from rollbook.core.manifest import Manifest
from rollbook.core.policy import Policy
from rollbook.core.staging import staged
from rollbook.envs.metaworld.catalogue import expand_tasks
from rollbook.evaluation.config import EvaluateConfig
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.recipes import evaluate_job, meta_job, train_job
from rollbook.pipeline.standalone import PathLike, run_if_valid, source_at
from rollbook.validation.config import ValidateConfig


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
    if not stores or isinstance(stores, PathLike):
        raise UsageError("give a list of one or more stores or RLDS exports to train on")
    # Sorted and without repeats, so that the way they were listed does not change the weights.
    inputs = {artifact.key: artifact for artifact in map(_own_at, stores)}
    job = train_job(config or BcConfig(), seed, Path(out), tuple(inputs[k] for k in sorted(inputs)))
    return run_if_valid(job, validation, workers=workers, force=force)


def train_dqn(
    out: PathLike,
    config: DqnConfig | None = None,
    *,
    seed: int = 0,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Train on a game, stepped by `workers` threads. After a kill, the same call goes on."""
    job = Job("train_dqn", Path(out), {"config": config or DqnConfig(), "seed": seed})
    return job.run(workers=workers, force=force)


def record(
    checkpoint: PathLike, out: PathLike, config: RecordConfig | None = None, *, force: bool = False
) -> Manifest:
    """Write a DQN agent's games to a store at `out`."""
    config = config or RecordConfig()
    if kind_of(Path(checkpoint)) != "dqn":
        raise UsageError(f"{checkpoint} is not a checkpoint from `rollbook train dqn`")
    if not config.episodes:
        raise UsageError("episodes must be at least 1")
    job = Job("record", Path(out), {"config": config}, (Artifact.at(Path(checkpoint)),))
    return job.run(force=force)


def evaluate(
    checkpoint: PathLike,
    config: EvaluateConfig | None = None,
    *,
    instructions: PathLike | None = None,
    families: PathLike | None = None,
    out: PathLike | None = None,
    workers: int = 1,
    force: bool = False,
) -> dict[str, Any]:
    """Score a checkpoint on unseen starts. With `out`, keep a row an episode, and videos.

    Held-out wordings come from the file `instructions`, or else from the catalogue. A MAML
    policy adapts to as many tasks as there are episodes; `families` is as in `train_maml`.
    """
    config = config or EvaluateConfig()
    if instructions and config.wordings != "held_out":
        raise UsageError("a file of instructions is only read with wordings: held_out")
    path, file = Path(checkpoint), Path(instructions) if instructions else None
    kind, model = kind_of(path), Artifact.at(path)
    with tempfile.TemporaryDirectory() as scratch:
        kept = config if out else config.model_copy(update={"videos": 0})
        folder = Path(out or Path(scratch, "scores"))
        if kind == "dqn":
            config.check_suits("game")
            job = Job("evaluate_dqn", folder, {"config": kept}, (model,))
        elif kind == "maml":
            config.check_suits("state")
            test = MetaTestConfig.parse(
                {"batches": 1, "meta_batch_size": config.episodes, "seed": config.seed}
            )
            env = read_card(path, MamlCard).config.env
            script = Path(families) if families else None
            job = meta_job("meta_test", folder, {"config": test}, env, script, (model,))
        else:
            job = evaluate_job(
                model, kept, dict.fromkeys(read_card(path, BcCard).tasks, file), folder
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
    from rollbook.evaluation.evaluate import Exam, run_trials
    from rollbook.evaluation.records import save_records
    from rollbook.evaluation.scores import score

    config, file = config or EvaluateConfig(), Path(instructions) if instructions else None
    if config.wordings == "held_out":
        raise UsageError("only a checkpoint tells which wordings it saw; pass `instructions`")
    exam = Exam({task: wordings_of(task, file) for task in expand_tasks(tasks)}, config)
    if not exam.instructions:
        raise UsageError("name at least one task")
    play = partial(run_trials, partial(_itself, policy), exam, workers)
    if out is None:
        return score(play())
    with staged(Path(out), force=force) as folder:
        return save_records(folder, play(), config.videos, workers)


def _itself(policy: Policy) -> Policy:
    return policy


def _own_at(path: PathLike) -> Artifact:
    source = source_at(Path(path))
    if source.is_outside:
        raise UsageError(f"{path} is neither a store from `rollbook collect` nor an export of one")
    return source
