"""The stages that play an agent which learnt from data. The evaluator knows only policies."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal

from rollbook.agents.cards import DataCard, Experience, read_card, read_description
from rollbook.agents.command.config import Serving
from rollbook.agents.dqn.config import RecordConfig
from rollbook.agents.held_out import score_held_out
from rollbook.agents.loading import load_as_trained
from rollbook.agents.preparation import Preparation
from rollbook.agents.prepared_policy import prepared
from rollbook.agents.training_data import check_playable
from rollbook.core.policy import Policy
from rollbook.core.seeding import Purpose, generator
from rollbook.data.fields import DataPath
from rollbook.data.opening import open_dataset
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.evaluation.evaluate import Evaluation, play
from rollbook.sim.evaluation.records import save_records
from rollbook.sim.record import write_rollouts

Instructions = Mapping[str, Sequence[str]]  # by task


def evaluate_agent(
    out: Path,
    checkpoint: Path,
    *,
    config: EvaluateConfig,
    instructions: Instructions,
    serving: Serving | None = None,
    workers: int = 1,
) -> dict[str, Any]:
    """Score it on the tasks of `instructions`, write the records to `out` and return the scores."""
    card = read_card(checkpoint, DataCard)
    texts = card.instructions_for(instructions, config)
    evaluation = Evaluation(texts, config, card.seen_starts, views=card.views)
    with _playing(checkpoint, serving, config.device) as make_policy:
        results = play(make_policy, evaluation, 1 if serving else workers)
    return save_records(out, results, config.videos, workers, card.all_instructions)


def evaluate_offline(
    out: Path,
    checkpoint: Path,
    *paths: DataPath,
    execute: int | None,
    names: Sequence[str] = (),
    episodes: Literal["held_out", "all"] | Sequence[Sequence[int]] = "held_out",
    serving: Serving | None = None,
) -> dict[str, Any]:
    """Measure its error on those of the datasets' `episodes` that it did not learn from."""
    looks = read_description(checkpoint)["config"].get("inputs") != "state"
    datasets = [open_dataset(path) for path in paths]
    if episodes == "all":
        episodes = [range(len(dataset)) for dataset in datasets]
    with _as_trained(checkpoint, serving) as make_policy:
        return score_held_out(
            out,
            make_policy(),
            read_card(checkpoint, Experience),
            datasets,
            names=names,
            episodes=None if isinstance(episodes, str) else episodes,
            execute=execute,
            looks=looks,
        )


def record_rollouts(
    out: Path,
    checkpoint: Path,
    *,
    config: RecordConfig,
    task: str,
    played_as: EvaluateConfig,
    rescues: bool = False,
    serving: Serving | None = None,
    workers: int = 1,
) -> dict[str, Any]:
    """Write its episodes of one task to the store `out`. See `write_rollouts` for `rescues`."""
    card = read_card(checkpoint, DataCard)
    texts = card.instructions_for({task: []}, played_as)
    with _playing(checkpoint, serving, played_as.device) as make_policy:
        evaluation = for_recording(texts, config, played_as, card.views)
        results = play(make_policy, evaluation, 1 if serving else workers)
    return write_rollouts(out, results, rescues=rescues)


def for_recording(
    texts: Instructions, config: RecordConfig, played_as: EvaluateConfig, views: Mapping[str, Any]
) -> Evaluation:
    """Ask for starts that no test has, and others than `collect` takes from the same seed."""
    seed = int(generator("rollouts", config.seed).integers(2**62))
    played = played_as.model_copy(update={"episodes": config.episodes, "seed": seed})
    return Evaluation(texts, played, {}, Purpose.DATA, views, max_steps=config.max_steps)


@contextmanager
def _playing(
    checkpoint: Path, serving: Serving | None, device: str = "cpu"
) -> Iterator[Callable[[], Policy]]:
    """Yield what makes the policy for a simulator."""
    preparations = read_card(checkpoint, Experience).preparations
    check_playable(preparations)
    with _as_trained(checkpoint, serving, device) as make_policy:
        yield partial(_prepared, make_policy, preparations)


def _prepared(make_policy: Callable[[], Policy], preparations: Mapping[str, Preparation]) -> Policy:
    return prepared(make_policy(), preparations)


@contextmanager
def _as_trained(
    checkpoint: Path, serving: Serving | None, device: str = "cpu"
) -> Iterator[Callable[[], Policy]]:
    if serving is None:
        yield partial(load_as_trained, checkpoint, device)
        return
    from rollbook.agents.command.agent import served

    with served(checkpoint, serving) as policy:
        yield lambda: policy
