"""Parameters of behaviour cloning."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rollbook.core.errors import UsageError
from rollbook.core.settings import Device, ImageSize, Settings, as_list

LEARNED = "learned"


class PixelConfig(Settings):
    """What a policy from pixels sees, and what it predicts."""

    size: ImageSize = (96, 96)
    window: int = Field(default=2, ge=1, le=16)  # frames, `execute` steps apart
    chunk: int = Field(default=8, ge=1, le=100)  # actions predicted at once
    execute: int = Field(default=4, ge=1)  # of those, before it looks again
    crop: float = Field(default=0.97, gt=0, le=1)  # the share of a side that a random shift keeps
    channels: int = Field(default=32, ge=2, le=512)
    position_weight: float = Field(default=1.0, ge=0)  # of the auxiliary loss
    language: str = Field(default=LEARNED, min_length=1)  # or a sentence encoder's name or folder

    @model_validator(mode="after")
    def _check_execute(self) -> Self:
        if self.execute > self.chunk:
            raise UsageError(f"execute ({self.execute}) is more than chunk ({self.chunk})")
        return self


class SelectConfig(Settings):
    """The choice among checkpoints, on starts that are neither in the data nor in a test."""

    checkpoints: int = Field(default=1, ge=1, le=10)  # a tenth of the steps apart; 1: the last
    episodes: int = Field(default=5, ge=1, le=100_000)  # for each task and checkpoint


class BcConfig(Settings):
    """The network and its training."""

    kind: Literal["bc"] = "bc"
    inputs: Literal["state", "pixels"] = "state"
    # The numbers that it reads. None: all from states, and the robot's own from pixels.
    observations: Annotated[tuple[str, ...], BeforeValidator(as_list)] | None = None
    steps: int = Field(default=4000, ge=1, le=10**9)
    batch_size: int = Field(default=256, ge=1, le=65536)
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    width: int = Field(default=256, ge=1, le=4096)
    depth: int = Field(default=3, ge=1, le=32)
    threads: int = Field(default=1, ge=1, le=256)  # a parameter, since it changes the rounding
    pixels: PixelConfig | None = None
    select: SelectConfig = SelectConfig()
    # Like the host, it is no part of a key.
    device: Device = Field(default="auto", exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _default_by_inputs(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        given = {key: value for key, value in values.items() if value is not None}
        if given.get("inputs") == "pixels":
            return {**values, "batch_size": 32, "pixels": {}, **given}
        return values

    @model_validator(mode="after")
    def _check_pixels(self) -> Self:
        if self.pixels and self.inputs != "pixels":
            raise UsageError("the settings under `pixels` need `inputs: pixels`")
        return self
