"""Parameters of the evaluate stage."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, model_validator

from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.settings import Device, Seed, Settings, Share
from rollbook.rendering.config import Look, RenderConfig


class EvaluateConfig(Settings):
    """Which test starts to play, and how."""

    episodes: int = Field(default=50, ge=1, le=100_000)  # for each task
    seed: Seed = 0
    batch_size: int = Field(default=5, ge=1, le=256)  # episodes played side by side
    wordings: Literal["seen", "held_out"] = "seen"  # may be given as `instruction_set`
    backend: Literal["cpu", "mujoco"] | None = None  # None: the one that drew the training data
    videos: int = Field(default=1, ge=0, le=100)  # of successes, and of failures, for each task
    execute: int | None = Field(default=None, ge=1, le=10_000)  # of a chunk's actions; None: all
    render: RenderConfig | None = None  # None: the pictures are drawn as those of the training data
    look: Look | str | None = None  # or the name of a project's. None: that of all training data
    device: Device = Field(default="cpu", exclude=True)  # of a built-in agent; no part of a key
    epsilon: Share | None = None  # a game's chance of a random action; None: 0.01

    @property
    def holds_out(self) -> bool:
        """Whether the policy is told instructions that it did not train on."""
        return self.wordings == "held_out"

    @property
    def batches(self) -> list[range]:
        """The numbers of the episodes that are played together."""
        starts = range(self.episodes)
        return [starts[first:][: self.batch_size] for first in starts[:: self.batch_size]]

    def check_suits(self, inputs: str) -> None:
        """Refuse what means nothing to a policy that reads `state`, `pixels` or a `game`."""
        if inputs not in ("pixels", "points") and (
            self.backend or self.holds_out or self.render or self.look
        ):
            raise UsageError(
                "`instruction_set`, `render`, `look` and `backend` in an evaluation "
                "need `inputs: pixels`"
            )
        if inputs != "game" and self.epsilon is not None:
            raise UsageError("`epsilon` in an evaluation needs `kind: dqn`")

    @model_validator(mode="before")
    @classmethod
    def _read_instruction_set(cls, values: Any) -> Any:
        if not isinstance(values, Mapping) or "instruction_set" not in values:
            return values
        values = dict(values)
        chosen, other = values.pop("instruction_set"), values.get("wordings")
        if chosen not in (None, "seen", "held_out"):
            raise unknown_name("instruction_set", chosen, ("seen", "held_out"))
        if chosen and other:
            raise UsageError("`wordings` is another name of `instruction_set`; give only one")
        return values | {"wordings": chosen or other}
