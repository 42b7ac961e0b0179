"""Train agents on plain paths. After a kill, the same call goes on from where it was."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.contract import Agent
from rollbook.agents.dqn.config import DqnConfig
from rollbook.agents.entries import DataParams
from rollbook.agents.maml.config import MamlConfig
from rollbook.api import untraced
from rollbook.api.inputs import distinct_sources, run_if_valid
from rollbook.artifacts.manifest import Manifest
from rollbook.core.errors import DataError, UsageError
from rollbook.core.places import PathLike
from rollbook.core.registry import AGENTS
from rollbook.core.task_lookup import can_score_data_of
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.fields import FieldsLike
from rollbook.data.mix import DataMix
from rollbook.data.opening import open_dataset
from rollbook.data.remote.fetching import fetched
from rollbook.data.splits import held_out
from rollbook.stages.artifact import Artifact
from rollbook.stages.train import TRAIN, Base


def train(
    config: Any,
    datasets: Sequence[PathLike],
    out: PathLike,
    seed: int,
    *,
    data: DataParams | None = None,
    init: PathLike | None = None,
    tensorboard: PathLike | None = None,
    fields: FieldsLike = None,
    validation: ValidateConfig | None = None,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Train the agent of `config.kind`. The functions below describe the arguments."""
    agent: Agent = AGENTS.get(config.kind)
    sources = distinct_sources(datasets, fields) if agent.learns_from_data else []
    mix = _mix(sources, data or DataParams()) if sources else None
    try:
        base = None if init is None else Base.at(fetched(init).expanduser(), config)
    except UsageError as error:
        raise UsageError(f"init: {error}") from None
    logs = None if tensorboard is None else Path(tensorboard)
    job = TRAIN.job(config, seed, Path(out), sources, mix, base=base, tensorboard=logs)
    return run_if_valid(job, validation, workers=workers, force=force)


def check_trains_on_paths(agent: Agent) -> None:
    """Refuse an agent that only a project can set up."""
    if agent.runs_commands or agent.is_elsewhere:
        raise UsageError(f"{agent.kind} is built in; it is set up in params.yaml")


def train_bc(
    stores: Sequence[PathLike],
    out: PathLike,
    config: BcConfig | None = None,
    *,
    seed: int = 0,
    init: PathLike | None = None,
    tensorboard: PathLike | None = None,
    episodes: int | None = None,
    cameras: Sequence[str] | None = None,
    fields: FieldsLike = None,
    validation: ValidateConfig | None = None,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Validate datasets, then train one policy to imitate them all.

    Where no simulator could score it, some episodes are held out, and the manifest's summary has
    its error on them as `held_out`.

    Args:
        stores: The datasets, in any format.
        out: The checkpoint folder to write.
        config: The network and its training.
        seed: The seed of the training.
        init: A checkpoint, or one of its `steps`, whose weights to start from.
        tensorboard: A folder in which to log its figures for TensorBoard.
        episodes: The number of each dataset's first episodes to learn from. By default, all.
        cameras: The cameras to learn from. By default, all.
        fields: Which of a dataset's fields mean what, where its files do not say.
        validation: The limits of the checks that the datasets must pass.
        workers: Cores to use. The result is the same for any number.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    data = DataParams.parse({"episodes": episodes, "cameras": cameras})
    more: dict[str, Any] = {"fields": fields, "validation": validation, "force": force}
    more |= {"init": init, "tensorboard": tensorboard}
    return train(config or BcConfig(), stores, out, seed, data=data, workers=workers, **more)


def train_agent(
    kind: str,
    datasets: Sequence[PathLike],
    out: PathLike,
    options: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    init: PathLike | None = None,
    tensorboard: PathLike | None = None,
    episodes: int | None = None,
    cameras: Sequence[str] | None = None,
    fields: FieldsLike = None,
    validation: ValidateConfig | None = None,
    force: bool = False,
    **keys: Any,
) -> Manifest:
    """Validate datasets, then train an agent of your own on them.

    Args:
        kind: The name that was given to `register_agent`.
        datasets: The datasets, in any format.
        out: The checkpoint folder to write.
        options: Handed to its `train` function.
        seed: The seed of the training.
        init: A checkpoint, or one of its `steps`, whose weights to start from.
        tensorboard: A folder in which to log its figures for TensorBoard.
        episodes: The number of each dataset's first episodes to learn from. By default, all.
        cameras: The cameras to learn from. By default, all.
        fields: Which of a dataset's fields mean what, where its files do not say.
        validation: The limits of the checks that the datasets must pass.
        force: Replace `out` even if it holds files that rollbook cannot build again.
        **keys: Further keys of its entry that decide its training, such as `select`.

    """
    check_trains_on_paths(agent := AGENTS.get(kind))
    if not AGENTS.source_of(kind):
        raise UsageError(f"{kind} is built in; call train_{kind}")
    config = agent.config.parse({"kind": kind, **keys} | ({"options": options} if options else {}))
    data = DataParams.parse({"episodes": episodes, "cameras": cameras})
    more: dict[str, Any] = {"fields": fields, "validation": validation, "force": force}
    more |= {"init": init, "tensorboard": tensorboard}
    return train(config, datasets, out, seed, data=data, **more)


def train_dqn(
    out: PathLike,
    config: DqnConfig | None = None,
    *,
    seed: int = 0,
    init: PathLike | None = None,
    tensorboard: PathLike | None = None,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Train DQN on an Atari game.

    Args:
        out: The checkpoint folder to write.
        config: The game, the network and its training.
        seed: The seed of the training.
        init: A checkpoint, or one of its `steps`, whose weights to start from.
        tensorboard: A folder in which to log its figures for TensorBoard.
        workers: Cores to use. The result is the same for any number.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    return train(
        config or DqnConfig(),
        (),
        out,
        seed,
        init=init,
        tensorboard=tensorboard,
        workers=workers,
        force=force,
    )


def train_maml(
    out: PathLike,
    config: MamlConfig | None = None,
    *,
    seed: int = 0,
    init: PathLike | None = None,
    tensorboard: PathLike | None = None,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Meta-train a policy with MAML-TRPO.

    Args:
        out: The checkpoint folder to write.
        config: The family of tasks, the policy and its training.
        seed: The seed of the training.
        init: A checkpoint, or one of its `steps`, whose weights to start from.
        tensorboard: A folder in which to log its figures for TensorBoard.
        workers: Cores to use. The result is the same for any number.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    return train(
        config or MamlConfig(),
        (),
        out,
        seed,
        init=init,
        tensorboard=tensorboard,
        workers=workers,
        force=force,
    )


def _mix(sources: Sequence[Artifact], data: DataParams) -> DataMix:
    """Choose what to learn from. Where no simulator could score the agent, some is held out."""
    mix = data.mix([str(number) for number in range(len(sources))])
    with suppress(DataError):  # which validation is about to report in full
        datasets = [open_dataset(source.described) for source in sources]
        tasks = (each.task or each.lazy_episode(0, cameras=()).task for each in datasets)
        if not any(map(can_score_data_of, tasks)) and any(held_out(datasets)):
            names = tuple(dataset.name for dataset in datasets)
            mix = mix.model_copy(update={"holds_out": True, "names": names})
    untraced.check_training_data(sources, holds_out=mix.holds_out)
    return mix
