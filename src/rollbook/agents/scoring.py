"""The stages that play a checkpoint. The evaluator itself knows only policies."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rollbook.agents.cards import DataCard, Experience, agent_of, read_card, read_description
from rollbook.agents.held_out import score_held_out
from rollbook.agents.preparation import Preparation
from rollbook.agents.prepared_policy import prepared
from rollbook.agents.steps import CannotLoadError
from rollbook.agents.training_data import check_playable
from rollbook.core.errors import RollbookError, UsageError
from rollbook.core.plugins import blaming_plugins
from rollbook.core.policy import Policy
from rollbook.core.registry import TASKS
from rollbook.core.seeding import Purpose, generator
from rollbook.data.fields import DataPath
from rollbook.data.opening import open_dataset
from rollbook.sim.evaluation.config import EvaluateConfig, RecordConfig
from rollbook.sim.evaluation.evaluate import Evaluation, play
from rollbook.sim.evaluation.records import save_records
from rollbook.sim.evaluation.results import score
from rollbook.sim.evaluation.resuming import play_resumably
from rollbook.sim.instructions import instructions_of
from rollbook.sim.record import write_rollouts

if TYPE_CHECKING:
    from rollbook.agents.contract import Agent, Training


def evaluate_in_closed_loop(
    out: Path,
    checkpoint: Path,
    *,
    config: EvaluateConfig,
    instructions: Mapping[str, Sequence[str]],
    serving: Any = None,
    workers: int = 1,
) -> dict[str, Any]:
    """Play the tasks that `instructions` has as keys, write the records and give the scores."""
    agent = agent_of(checkpoint)
    card = agent.card(checkpoint)
    evaluation = Evaluation(
        card.instructions_for(instructions, config),
        config,
        card.seen_starts,
        views=card.views,
        task_options={task: card.options_for(task) for task in instructions},
        is_trained_here=True,
    )
    weights = agent.weights_at(checkpoint, config.checkpoint)
    with playing(checkpoint, serving, config.device, weights) as make_policy:
        if server := agent.server_of(checkpoint, serving):
            results = play_resumably(make_policy, evaluation, workers, server)
        else:
            results = play(make_policy, evaluation, 1 if serving else workers)
    return save_records(out, results, config.videos, workers, card.seen_instructions)


def try_step(agent: "Agent", training: "Training", folder: Path, device: str) -> dict[str, Any]:
    """Score one of a training's checkpoints on its tasks, from the seeds that are kept for that."""
    card, workers = agent.card(training.out), 1 if training.serving else training.workers
    if not all(map(TASKS.find, card.tasks)):
        raise UsageError("`select` needs a simulator for each task of the data")
    evaluation = Evaluation(
        card.instructions,
        EvaluateConfig(episodes=training.config.select.episodes, **training.played_as),
        card.seen_starts,
        Purpose.VALIDATION,
        card.views,
        task_options={task: card.options_for(task) for task in card.tasks},
    )
    with ExitStack() as stack:
        try:
            with blaming_plugins("load"):
                make = stack.enter_context(playing(training.out, training.serving, device, folder))
                policy = make()
        except RollbookError as error:
            raise CannotLoadError(str(error)) from error
        return score(play(make if workers > 1 else lambda: policy, evaluation, workers))


def evaluate_offline(
    out: Path,
    checkpoint: Path,
    *paths: DataPath,
    execute: int | None,
    names: Sequence[str] = (),
    episodes: Literal["held_out", "all"] | Sequence[Sequence[int]] = "held_out",
    step: str | int = "best",
    device: str = "cpu",
    serving: Any = None,
) -> dict[str, Any]:
    """Measure the action error on those of the datasets' `episodes` that were not trained on."""
    agent, datasets = agent_of(checkpoint), [open_dataset(path) for path in paths]
    if episodes == "all":
        episodes = [range(len(dataset)) for dataset in datasets]
    with agent.playing(agent.weights_at(checkpoint, step), serving, device) as make_policy:
        return score_held_out(
            out,
            make_policy(),
            read_card(checkpoint, Experience),
            datasets,
            names=names,
            episodes=None if isinstance(episodes, str) else episodes,
            execute=execute,
            looks=read_description(checkpoint)["config"].get("inputs") != "state",
        )


def record_rollouts(
    out: Path,
    checkpoint: Path,
    *,
    config: RecordConfig,
    task: str,
    played_as: EvaluateConfig,
    rescues: bool = False,
    serving: Any = None,
    workers: int = 1,
) -> dict[str, Any]:
    """Write a checkpoint's episodes of one task to a store. See `write_rollouts` for `rescues`."""
    card = agent_of(checkpoint).card(checkpoint)
    evaluation = plan_recording(task, config, played_as, card)
    with playing(checkpoint, serving, played_as.device) as make_policy:
        results = play(make_policy, evaluation, 1 if serving else workers)
    return write_rollouts(out, results, rescues=rescues)


def plan_recording(
    task: str, config: RecordConfig, played_as: EvaluateConfig, card: DataCard | None
) -> Evaluation:
    """Ask for starts that no test has, and others than `collect` takes from the same seed."""
    seed = config.seed
    if TASKS.get(task).has_expert:
        seed = int(generator("rollouts", seed).integers(2**62))
    epsilon = None if TASKS.get(task).epsilon is None else config.epsilon
    played = played_as.model_copy(
        update={"episodes": config.episodes, "seed": seed, "epsilon": epsilon, "protocol": None}
    )
    if card is None:
        first = {task: instructions_of(task)[:1]}
        return Evaluation(first, played, purpose=Purpose.DATA, max_steps=config.max_steps)
    texts = card.instructions_for({task: []}, played_as)
    options = {task: card.options_for(task)}
    return Evaluation(texts, played, {}, Purpose.DATA, card.views, config.max_steps, options)


@contextmanager
def playing(
    checkpoint: Path, serving: Any, device: str = "cpu", weights: Path | None = None
) -> Iterator[Callable[[], Policy]]:
    """Yield a function that makes a checkpoint's policy for a simulator.

    Args:
        checkpoint: The folder with the card.
        serving: How its server is reached, if it has one.
        device: Where the policy computes.
        weights: One of its `steps`, to be played in place of the chosen one.

    """
    agent, preparations = agent_of(checkpoint), read_card(checkpoint, Experience).preparations
    check_playable(preparations)
    with agent.playing(weights or agent.weights_in(checkpoint), serving, device) as make_policy:
        yield partial(_prepared, make_policy, preparations)


def _prepared(make_policy: Callable[[], Policy], preparations: Mapping[str, Preparation]) -> Policy:
    return prepared(make_policy(), preparations)
