"""The episodes of an evaluation, and their scores."""

from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any, NamedTuple

from rollbook.core.episode import Floats
from rollbook.core.registry import TASKS
from rollbook.rendering.config import RenderConfig
from rollbook.sim.evaluation.intervals import mean_return, success_rate


class EpisodeResult(NamedTuple):
    """One episode. Its seed and actions lead to it again."""

    task: str
    episode: int
    seed: int
    success: bool
    total_reward: float
    instruction: str
    actions: Floats  # (steps, A)
    start: str = ""  # the fingerprint of its first observation
    view: RenderConfig | None = None  # how the pictures were drawn, if the policy looked
    best_reward: float = 0.0  # the highest reward of any step
    options: Mapping[str, Any] = {}  # that its simulator was made with

    def row(self) -> dict[str, Any]:
        """Give the first columns of `episodes.csv`."""
        row = self._asdict()
        del row["actions"], row["view"], row["start"], row["best_reward"], row["options"]
        return row | {"total_reward": round(self.total_reward, 4), "steps": len(self.actions)}


def score(results: Sequence[EpisodeResult]) -> dict[str, Any]:
    """Give the success rate over all episodes, and for each task and each tier.

    A task without success, such as a game, gets its mean return.
    """
    if not (first := TASKS.get(results[0].task)).has_success:
        return mean_return([result.total_reward for result in results], limits=first.return_limits)
    tasks: dict[str, list[bool]] = {
        task: [] for task in sorted({result.task for result in results})
    }
    tiers: dict[str, list[bool]] = {task.tier: [] for task in TASKS.all().values() if task.tier}
    for result in results:
        tasks[result.task].append(result.success)
        tiers.get(TASKS.get(result.task).tier or "", []).append(result.success)
    named = {}
    if protocol := results[0].options.get("protocol"):
        named = {"protocol": protocol, "mujoco": metadata.version("mujoco")}
    return (
        success_rate([result.success for result in results])
        | named
        | {
            name: {group: success_rate(some) for group, some in groups.items() if some}
            for name, groups in {"tasks": tasks, "tiers": tiers}.items()
        }
    )
