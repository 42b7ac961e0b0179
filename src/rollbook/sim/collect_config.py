"""Parameters of the collect stage."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from rollbook.core.errors import UsageError
from rollbook.core.settings import Seed, Settings, Share


class NoiseConfig(Settings):
    """Gaussian noise on the executed actions of some attempts, in halves of an action's range."""

    share: Share = 0.0
    std: float = Field(default=0.2, gt=0, le=10)


class InstructionConfig(Settings):
    """Where the instructions come from, and which of them an episode gets."""

    # Keys hold the instructions in the file, and not its path.
    file: Path | None = Field(default=None, exclude=True)
    pick: Literal["first", "random", "per_episode"] = "first"
    hold_out: int = Field(default=0, ge=0)  # a task's last instructions, which no episode gets


class CollectConfig(Settings):
    """How many episodes to gather, and how."""

    episodes: int = Field(default=10, ge=1, le=100_000)
    seed: Seed = 0
    max_attempts: int | None = Field(default=None, ge=1, le=1_000_000)
    keep_failures: bool = False
    noise: NoiseConfig = NoiseConfig()
    instructions: InstructionConfig = InstructionConfig()

    @property
    def attempt_limit(self) -> int:
        """`max_attempts`, or by default enough for an expert that succeeds one time in five."""
        return self.max_attempts or 20 + 5 * self.episodes

    @model_validator(mode="after")
    def _check_attempts(self) -> Self:
        if self.attempt_limit < self.episodes:
            raise UsageError(
                f"max_attempts ({self.max_attempts}) is less than episodes ({self.episodes})"
            )
        return self
