"""Parameters of the stages that play a policy: evaluate and record."""

import operator
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rollbook.core.errors import UsageError
from rollbook.core.registry import PROTOCOLS
from rollbook.core.settings import Device, Seed, Settings, Share, setting
from rollbook.core.task import MAX_STEPS, Task
from rollbook.rendering.config import Look, RenderConfig

_AS_IN_TRAINING = "as in training"


def _is_best(checkpoint: object) -> bool:
    return checkpoint == "best"


Checkpoint = Annotated[int, Field(ge=0)] | Literal["best", "last"]
CHECKPOINT = setting(
    "best",
    "Which checkpoint to score: `best`, which `select` chose, `last`, or the one of a step.",
    exclude_if=_is_best,
)


class EvaluateConfig(Settings):
    """Which test starts to play, and how."""

    extra_flags: ClassVar = {
        "cameras": ("render.cameras", "Cameras to show a policy, if not those of its training."),
        "size": ("render.size", "The size of those cameras' frames; by default 256."),
    }

    episodes: int = setting(
        50, "Test episodes of each task. For MAML, the number of tasks.", ge=1, le=100_000
    )
    protocol: str | None = setting(
        None,
        "Keep to a project's script for LIBERO: `openpi`, `openvla`, `lerobot` or `libero`.",
        shown="none: new initial states",
        exclude_if=operator.not_,
    )
    seed: Seed = setting(0, "The seed of the test episodes' initial states.")
    checkpoint: Checkpoint = CHECKPOINT
    batch_size: int = setting(
        5, "Episodes that are played side by side. Each takes about 100 MB.", ge=1, le=256
    )
    instruction_set: Literal["seen", "held_out"] = setting(
        "seen", "Give the policy the instructions of its training, or ones that it has not seen."
    )
    backend: Literal["cpu", "mujoco"] | None = setting(
        None, "The renderer that draws the policy's frames.", shown=_AS_IN_TRAINING
    )
    videos: int = setting(
        1, "Successes, and as many failures, to film for each task.", ge=0, le=100
    )
    execute: int | None = setting(
        None, "Actions executed from each predicted chunk.", shown="all", ge=1, le=10_000
    )
    render: RenderConfig | None = setting(
        None,
        "Keys of `render`, for a policy whose training frames rollbook did not draw.",
        shown=_AS_IN_TRAINING,
        flag=None,
    )
    look: Look | str | None = setting(
        None, "The name of a look, `plain`, or a look's keys.", shown=_AS_IN_TRAINING, flag=None
    )
    device: Device = setting("cpu", "Where the policy computes its actions.", exclude=True)
    epsilon: Share | None = setting(
        None, "The chance of a random action in an Atari game.", shown="0.01"
    )

    @classmethod
    def from_flags(cls, values: dict[str, Any]) -> Self:
        """Refuse `--size` without `--cameras`."""
        if values.get("render", {}).keys() == {"size"}:
            raise UsageError("--size needs --cameras")
        return cls.parse(values)

    @model_validator(mode="before")
    @classmethod
    def _take_episodes_of_protocol(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and isinstance(name := values.get("protocol"), str):
            return {**values, "episodes": values.get("episodes") or PROTOCOLS.get(name).episodes}
        return values

    @model_validator(mode="after")
    def _check_protocol(self) -> Self:
        if self.protocol is None:
            return self
        rules = PROTOCOLS.get(self.protocol)
        if self.episodes > rules.episodes:
            raise UsageError(f"the protocol {self.protocol} has {rules.episodes} episodes a task")
        is_changed = {"seed": self.seed, "instruction_set": self.holds_out}
        is_changed["execute"] = bool(rules.execute and self.execute not in (None, rules.execute))
        if changed := [key for key, differs in is_changed.items() if differs]:
            raise UsageError(f"the protocol {self.protocol} fixes `{changed[0]}`; leave it out")
        return self

    @property
    def holds_out(self) -> bool:
        """Whether the policy is told instructions that it did not train on."""
        return self.instruction_set == "held_out"

    @property
    def batches(self) -> list[range]:
        """The numbers of the episodes that are played together."""
        starts = range(self.episodes)
        return [starts[first:][: self.batch_size] for first in starts[:: self.batch_size]]

    def check_suits(self, *, has_cameras: bool) -> None:
        """Refuse the keys about pictures for a policy that is shown no rendered ones."""
        if not (has_cameras or self.protocol) and (
            self.backend or self.holds_out or self.render or self.look
        ):
            raise UsageError(
                "`instruction_set`, `render`, `look` and `backend` in an evaluation "
                "need `inputs: pixels`"
            )

    def epsilon_for(self, task: Task) -> float:
        """Give the chance of a random action, and refuse one where the task has no such rule."""
        if self.epsilon is not None and task.epsilon is None:
            raise UsageError(f"`epsilon` is only for a game, which {task.name} is not")
        return (task.epsilon or 0) if self.epsilon is None else self.epsilon


class RecordConfig(Settings):
    """Which of a policy's own episodes to keep as a dataset."""

    episodes: int = setting(2, "Episodes to keep of each task.", ge=0, le=100_000)
    seed: Seed = setting(0, "The seed of their initial states.")
    epsilon: Share = setting(0.01, "The chance of a random action in an Atari game.")
    max_steps: int = setting(
        2000,  # a step's screen takes 100 kB
        "Steps after which an episode is cut off.",
        shown="2000 in a game; else the task's limit",
        ge=1,
        le=MAX_STEPS,
    )

    def for_task(self, task: Task) -> Self:
        """Give the config without the defaults meant for games, unless `task` is one."""
        if task.epsilon is not None:
            return self
        if "epsilon" in self.model_fields_set:
            raise UsageError(f"`epsilon` is only for a game, which {task.name} is not")
        max_steps = self.max_steps if "max_steps" in self.model_fields_set else MAX_STEPS
        return self.model_copy(update={"epsilon": 0, "max_steps": max_steps})
