"""Keep a policy's episodes as a store, with the expert's action for each step as the label."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.core.errors import DataError
from rollbook.core.registry import TASKS
from rollbook.data.portion import ROLLOUT
from rollbook.data.store.writer import StoreWriter
from rollbook.sim.episodes import play_episode, store_attributes
from rollbook.sim.evaluation.results import EpisodeResult
from rollbook.sim.resimulate import why_it_differs


def write_rollouts(out: Path, results: Sequence[EpisodeResult], **_: object) -> dict[str, Any]:
    """Play one task's episodes again into the store `out`, failures too. Return its counts."""
    task, writer = TASKS.get(results[0].task), StoreWriter(out)
    with closing(task.make()) as simulator:
        for result in results:
            actions = result.actions
            episode = play_episode(
                simulator,
                result.seed,
                lambda step, _: actions[step],  # noqa: B023 - it is called at once
                has_expert=task.has_expert,
                max_steps=len(actions),
            )
            if (len(episode), episode.success) != (len(actions), result.success):
                fault = f"{task.name}, seed {result.seed}: the same actions gave another episode"
                raise DataError(fault + why_it_differs(task.name, "state"))
            # As under noise, the actions are not the expert's.
            metadata = {**episode.metadata, "attempt": result.episode, "noisy": True, ROLLOUT: True}
            writer.add(replace(episode, instruction=result.instruction, metadata=metadata))
        writer.finish(store_attributes(simulator, has_expert=task.has_expert))
    counts = {"episodes": writer.episodes, "steps": writer.steps}
    return {"task": task.name, **counts, "successes": sum(each.success for each in results)}
