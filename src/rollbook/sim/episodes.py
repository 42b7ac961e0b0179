"""Play one episode of a task and keep all of it, as a store holds it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rollbook.core.episode import Episode, Floats, Start
from rollbook.core.feature import cameras_in, observed
from rollbook.core.registry import TASKS
from rollbook.core.task import Observation, Simulator
from rollbook.core.task_lookup import simulator_options
from rollbook.data.formats.store.layout import LAYOUT_NAMES, REWARD, schema_attribute
from rollbook.sim.rollout import RolloutStep, rollout


def play_episode(
    simulator: Simulator,
    start: Start,
    choose: Callable[[int, Floats | None], Floats],
    *,
    has_expert: bool,
    max_steps: int | None = None,
) -> Episode:
    """Play from `start`. `choose(step, expert_action)` gives each action."""
    labels: list[Floats | None] = []

    def act(step: int, *_: object) -> list[Floats]:
        labels.append(simulator.expert_action() if has_expert else None)
        return [choose(step, labels[-1])]

    first = simulator.begin(start)
    metadata = dict(simulator.metadata)
    steps = list(rollout([simulator], [first], act, max_steps))
    episode = episode_of(simulator, start, first, steps, metadata)
    return replace(
        episode, expert_action=np.array(labels, episode.action.dtype) if has_expert else None
    )


def episode_of(
    simulator: Simulator,
    start: Start,
    first: Observation,
    steps: Sequence[RolloutStep],
    metadata: Mapping[str, Any],
) -> Episode:
    """Join the `first` observation and the `steps` that followed it."""
    seen, last = [first, *(step.outcome.observation for step in steps)], steps[-1].outcome
    rows = {key: np.array([observation[key] for observation in seen]) for key in first}
    return Episode(
        observations={key: rows[key] for key in observed(simulator.features)},
        frames={key: rows[key] for key in cameras_in(simulator.features)},
        action=np.array([step.action for step in steps], simulator.features["action"].dtype),
        reward=np.array([step.outcome.reward for step in steps], np.float32),
        success=bool(last.success),
        truncated=None if last.truncated is None else last.truncated or not last.is_over,
        seed=start.seed,
        task=simulator.task,
        metadata=metadata,
    )


def simulator_for(episode: Episode) -> Simulator:
    """Make the simulator of a stored episode, in the scene that decides its cameras and bodies."""
    simulator = TASKS.get(episode.task).make(**simulator_options(episode))
    if (start := episode.start) and start.scene:
        simulator.begin(start)
    return simulator


def store_attributes(simulator: Simulator, *, has_expert: bool) -> dict[str, Any]:
    """Give the root attributes of a store of this simulator's episodes."""
    features = simulator.features
    cameras = {name: {"index": index} for index, name in enumerate(cameras_in(features))}
    label = {"expert_action": features["action"]} if has_expert else {}
    return {
        "env_name": simulator.task,
        **({"game": dict(simulator.options)} if simulator.options else {}),
        "fps": simulator.fps,
        "cameras": cameras,
        **({"image_layout": LAYOUT_NAMES["chw"]} if cameras else {}),
        **schema_attribute({**features, **label, "reward": REWARD}),
    }
