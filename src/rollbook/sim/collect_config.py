"""Parameters of the collect stage."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from rollbook.core.errors import UsageError
from rollbook.core.settings import Seed, Settings, Share, setting


class NoiseConfig(Settings):
    """Gaussian noise on the executed actions of some attempts, in halves of an action's range."""

    share: Share = setting(0.0, "The share of attempts, evenly spaced, whose actions get noise.")
    std: float = setting(
        0.2, "The noise's standard deviation, in halves of an action's range.", gt=0, le=10
    )


class InstructionConfig(Settings):
    """Where the instructions come from, and which of them an episode gets."""

    # Keys hold the instructions in the file, and not its path.
    file: Path | None = setting(
        None,
        "A JSON file of instructions for the tasks.",
        shown="the tasks' own",
        flag="instructions",
        exclude=True,
    )
    pick: Literal["first", "random", "per_episode"] = setting(
        "first",
        "Which instruction an episode gets: the first, one seeded choice for the whole task, "
        "or a choice of its own.",
    )
    hold_out: int = setting(
        0, "The number of each task's last instructions to keep back for testing.", ge=0
    )


class CollectConfig(Settings):
    """How many episodes to gather, and how."""

    episodes: int = setting(
        10, "Successful episodes to gather. They are the first of any larger run.", ge=1, le=100_000
    )
    seed: Seed = setting(0, "Each start follows from this seed, the task and the attempt's number.")
    max_attempts: int | None = setting(
        None,
        "Attempts after which the job fails, and gives the expert's yield.",
        shown="20 + 5 * episodes",
        ge=1,
        le=1_000_000,
    )
    keep_failures: bool = setting(False, "Store failed attempts too, labelled as such.")
    noise: NoiseConfig = NoiseConfig()
    instructions: InstructionConfig = setting(InstructionConfig(), "", flag="")

    @classmethod
    def from_flags(cls, values: dict[str, Any]) -> Self:
        """Refuse a size of noise that no attempt would get."""
        if values.get("noise", {}).keys() == {"std"}:
            raise UsageError("--noise-std needs --noise-share, the share of attempts with noise")
        return cls.parse(values)

    @property
    def attempt_limit(self) -> int:
        """`max_attempts`, or by default enough for an expert that succeeds one time in five."""
        return self.max_attempts or 20 + 5 * self.episodes

    @model_validator(mode="after")
    def _check_attempts(self) -> Self:
        check_attempt_limit(self.attempt_limit, self.episodes)
        return self


def check_attempt_limit(limit: int, episodes: int) -> None:
    """Refuse a `max_attempts` that could not give the episodes even if all succeeded."""
    if limit < episodes:
        raise UsageError(f"max_attempts ({limit}) is less than episodes ({episodes})")
