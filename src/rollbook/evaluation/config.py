"""Parameters of the evaluate stage."""

from typing import Literal

from pydantic import Field

from rollbook.core.settings import Seed, Settings


class EvaluateConfig(Settings):
    """Which test starts to play, and how."""

    episodes: int = Field(default=50, ge=1, le=100_000)  # for each task
    seed: Seed = 0
    batch_size: int = Field(default=5, ge=1, le=256)  # episodes played side by side
    wordings: Literal["seen", "held_out"] = "seen"
    backend: Literal["cpu", "mujoco"] | None = None  # None: the one that drew the training data
    videos: int = Field(default=1, ge=0, le=100)  # of successes, and of failures, for each task
