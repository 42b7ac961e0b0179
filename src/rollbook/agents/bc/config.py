"""Parameters of behaviour cloning."""

from typing import Literal

from pydantic import Field

from rollbook.core.settings import Settings


class BcConfig(Settings):
    """The network and its training."""

    kind: Literal["bc"] = "bc"
    steps: int = Field(default=4000, ge=1, le=10**9)
    batch_size: int = Field(default=256, ge=1, le=65536)
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    width: int = Field(default=256, ge=1, le=4096)
    depth: int = Field(default=3, ge=1, le=32)
