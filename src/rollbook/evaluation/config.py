"""Parameters of the evaluate stage."""

from pydantic import Field

from rollbook.core.settings import Seed, Settings


class EvaluateConfig(Settings):
    """Which test starts to play."""

    episodes: int = Field(default=50, ge=1, le=100_000)  # for each task
    seed: Seed = 0
