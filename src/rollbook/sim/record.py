"""Keep a policy's episodes as a store, with the expert's action for each step as the label."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.episode import Array, Episode, Start
from rollbook.core.errors import DataError
from rollbook.core.feature import cameras_in, observed
from rollbook.core.registry import TASKS
from rollbook.core.task import Simulator
from rollbook.data.formats.store.writer import StoreWriter
from rollbook.data.mix import ROLLOUT
from rollbook.sim.episodes import play_episode, store_attributes
from rollbook.sim.evaluation.results import EpisodeResult
from rollbook.sim.resimulate import why_it_differs
from rollbook.sim.rollout import replay_actions


def write_rollouts(
    out: Path,
    results: Sequence[EpisodeResult],
    *,
    rescues: bool = False,
    **_: object,
) -> dict[str, Any]:
    """Play one task's episodes again into a store, and return its counts.

    Args:
        out: The store's folder.
        results: The policy's episodes.
        rescues: Whether the expert takes over in each, as DAgger needs. Otherwise they are stored
            as they were played.

    """
    task, writer = TASKS.get(results[0].task), StoreWriter(out)
    with closing(task.make_for_store(**results[0].options)) as simulator:
        for result in results:
            if not task.has_success:
                _add_game(writer, simulator, result)
            elif not rescues:
                writer.add(_as_rollout(_replayed(simulator, result), result))
            elif episode := _rescued(simulator, result):
                writer.add(_as_rollout(episode, result))
        if not writer.episodes:  # a store cannot be empty
            writer.add(_as_rollout(_replayed(simulator, results[0]), results[0]))
        writer.finish(store_attributes(simulator, has_expert=_has_expert(simulator)))
    counts = {"episodes": writer.episodes, "steps": writer.steps}
    return {"task": task.name, **counts, "successes": sum(result.success for result in results)}


def _has_expert(simulator: Simulator) -> bool:
    """A task's expert may not know the robot that a policy's data was recorded with."""
    return TASKS.get(simulator.task).has_expert and simulator.has_expert


def _add_game(writer: StoreWriter, simulator: Simulator, result: EpisodeResult) -> None:
    """Store an episode that has only a return. It may last for hours, so no frame is held."""
    numbers: dict[str, list[Array]] = {key: [] for key in observed(simulator.features)}
    rewards = []
    for step, outcome in enumerate(replay_actions(simulator, Start(result.seed), result.actions)):
        for camera in cameras_in(simulator.features):
            frame = outcome.observation[camera][None]
            writer.add_frames(camera, frame, final=step == len(result.actions))
        for key, rows in numbers.items():
            rows.append(outcome.observation[key])
        rewards.append(outcome.reward)
    episode = Episode(
        observations={key: np.array(rows) for key, rows in numbers.items()},
        action=result.actions,
        reward=np.array(rewards[1:], np.float32),
        truncated=outcome.truncated or not outcome.is_over,
        seed=result.seed,
        instruction=result.instruction,
    )
    writer.add(episode)


def _replayed(simulator: Simulator, result: EpisodeResult) -> Episode:
    actions = result.actions
    episode = play_episode(
        simulator,
        Start(result.seed),
        lambda step, _: actions[step],
        has_expert=_has_expert(simulator),
        max_steps=len(actions),
    )
    if (len(episode), episode.success) != (len(actions), result.success):
        fault = f"{result.task}, seed {result.seed}: the same actions gave another episode"
        raise DataError(fault + why_it_differs(result.task, "state"))
    return episode


def _rescued(simulator: Simulator, result: EpisodeResult) -> Episode | None:
    """Let the expert take over an episode, ever earlier, until it succeeds.

    Where the expert cannot succeed either, its actions are no lesson. Nor are they in an episode
    that the policy has solved: it learnt from the expert's successes alone, and so may do better
    than the expert, whose labels would undo that. The expert plays such an episode from its start.
    """
    policy_steps = 0 if result.success else len(result.actions)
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

    return play_episode(simulator, Start(result.seed), choose, has_expert=True)


def _as_rollout(episode: Episode, result: EpisodeResult) -> Episode:
    # As under noise, the actions are not the expert's.
    metadata = {**episode.metadata, "attempt": result.episode, "noisy": True, ROLLOUT: True}
    return replace(episode, instruction=result.instruction, metadata=metadata)
