"""Keep a policy's episodes as a store, with the expert's action for each step as the label."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.core.registry import TASKS
from rollbook.core.task import Simulator
from rollbook.data.portion import ROLLOUT
from rollbook.data.store.writer import StoreWriter
from rollbook.sim.episodes import play_episode, store_attributes
from rollbook.sim.evaluation.results import EpisodeResult
from rollbook.sim.resimulate import why_it_differs


def write_rollouts(
    out: Path, results: Sequence[EpisodeResult], *, rescues: bool = False, **_: object
) -> dict[str, Any]:
    """Play one task's episodes again into a store, and return its counts.

    Args:
        out: The store's folder.
        results: The policy's episodes.
        rescues: Whether the expert takes over in those that failed, as DAgger needs. Otherwise
            they are stored as they were played.

    """
    task, writer = TASKS.get(results[0].task), StoreWriter(out)
    with closing(task.make()) as simulator:
        for result in results:
            needs_help = rescues and not result.success
            if episode := (_rescued if needs_help else _replayed)(simulator, result):
                writer.add(_as_rollout(episode, result))
        if not writer.episodes:  # a store cannot be empty
            writer.add(_as_rollout(_replayed(simulator, results[0]), results[0]))
        writer.finish(store_attributes(simulator, has_expert=task.has_expert))
    counts = {"episodes": writer.episodes, "steps": writer.steps}
    return {"task": task.name, **counts, "successes": sum(each.success for each in results)}


def _replayed(simulator: Simulator, result: EpisodeResult) -> Episode:
    actions = result.actions
    episode = play_episode(
        simulator,
        result.seed,
        lambda step, _: actions[step],
        has_expert=TASKS.get(result.task).has_expert,
        max_steps=len(actions),
    )
    if (len(episode), episode.success) != (len(actions), result.success):
        fault = f"{result.task}, seed {result.seed}: the same actions gave another episode"
        raise DataError(fault + why_it_differs(result.task, "state"))
    return episode


def _rescued(simulator: Simulator, result: EpisodeResult) -> Episode | None:
    """Let the expert take over a failed episode, ever earlier, until it succeeds.

    Where the expert cannot succeed either, its actions are no lesson. A policy that learns from
    them, through the hundreds of steps that a failure lasts, gets worse.
    """
    policy_steps = len(result.actions)
    while True:
        episode = _taken_over(simulator, result, policy_steps)
        if episode.success:
            return episode
        if not policy_steps:
            return None
        policy_steps //= 2


def _taken_over(simulator: Simulator, result: EpisodeResult, policy_steps: int) -> Episode:
    def choose(step: int, expert_action: Any) -> Any:
        return result.actions[step] if step < policy_steps else expert_action

    return play_episode(simulator, result.seed, choose, has_expert=True)


def _as_rollout(episode: Episode, result: EpisodeResult) -> Episode:
    # As under noise, the actions are not the expert's.
    metadata = {**episode.metadata, "attempt": result.episode, "noisy": True, ROLLOUT: True}
    return replace(episode, instruction=result.instruction, metadata=metadata)
