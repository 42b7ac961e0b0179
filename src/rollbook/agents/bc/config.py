"""Parameters of behaviour cloning."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from rollbook.core.errors import UsageError, shorten
from rollbook.core.settings import Device, ImageSize, Settings, as_list

LEARNED, KEYPOINTS = "learned", "keypoints"
# An observation's name, and perhaps a range of its columns, as in `state[0:2]`.
PART = r"^([^\[\]]+?)\s*(?:\[\s*([0-9]{0,5})\s*:\s*([0-9]{1,5})\s*\])?$"


class PixelConfig(Settings):
    """What a policy from pixels sees, and what it predicts."""

    size: ImageSize = (96, 96)
    window: int = Field(default=2, ge=1, le=16)  # frames, `execute` steps apart
    chunk: int = Field(default=8, ge=1, le=100)  # actions predicted at once
    execute: int = Field(default=4, ge=1)  # of those, before it looks again
    crop: float = Field(default=0.97, gt=0, le=1)  # the share of a side that a random shift keeps
    channels: int = Field(default=32, ge=2, le=512)
    layers: int = Field(default=1, ge=1, le=16)  # convolutions at a quarter of the size
    position_weight: float = Field(default=1.0, ge=0)  # of the auxiliary loss
    language: str = Field(default=LEARNED, min_length=1)  # or a sentence encoder's name or folder
    encoder: str = Field(default=KEYPOINTS, min_length=1)  # or a timm ResNet's name or folder

    @model_validator(mode="after")
    def _check_execute(self) -> Self:
        if self.execute > self.chunk:
            raise UsageError(f"execute ({self.execute}) is more than chunk ({self.chunk})")
        return self


class PointsConfig(Settings):
    """What a policy from point clouds sees."""

    count: int = Field(default=512, ge=1, le=65_536)  # of more points, it takes every n-th
    colours: bool = False
    channels: int = Field(default=128, ge=2, le=1024)
    position_weight: float = Field(default=1.0, ge=0)  # of the auxiliary loss
    language: str = Field(default=LEARNED, min_length=1)


class Timing(NamedTuple):
    """When a policy looks, and how far it plans."""

    window: int  # observations that it sees
    stride: int  # steps between them
    chunk: int
    execute: int


class SelectConfig(Settings):
    """The choice among checkpoints, on starts that are neither in the data nor in a test."""

    checkpoints: int = Field(default=1, ge=1, le=10)  # a tenth of the steps apart; 1: the last
    episodes: int = Field(default=5, ge=1, le=100_000)  # for each task and checkpoint


class BcConfig(Settings):
    """The network and its training."""

    kind: Literal["bc"] = "bc"
    inputs: Literal["state", "pixels", "points"] = "state"
    head: Literal["l1", "flow"] = "l1"
    # As under `pixels`. None: those, or 1 each for `l1` from states, or else 2, 8 and 4.
    window: int | None = Field(default=None, ge=1, le=16)
    chunk: int | None = Field(default=None, ge=1, le=100)
    execute: int | None = Field(default=None, ge=1, le=100)
    relative_to: str | None = None  # the first actions are learnt as offsets from this `PART`
    average: float | None = Field(default=None, ge=0, lt=1)  # the weights' decay. None: by `head`
    flow_steps: int = Field(default=10, ge=1, le=1000)
    temperature: float = Field(default=1.0, ge=0, le=10)  # scales the noise that sampling starts at
    input_noise: float = Field(default=0, ge=0, le=10)  # in standard deviations of each input
    # The numbers that it reads. None: all from states, and the robot's own from pixels.
    observations: Annotated[tuple[str, ...], BeforeValidator(as_list)] | None = None
    steps: int = Field(default=4000, ge=1, le=10**9)
    batch_size: int = Field(default=256, ge=1, le=65536)
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    width: int = Field(default=256, ge=1, le=4096)
    depth: int = Field(default=3, ge=1, le=32)
    threads: int = Field(default=1, ge=1, le=256)  # a parameter, since it changes the rounding
    pixels: PixelConfig | None = None
    points: PointsConfig | None = None
    precision: Literal["auto", "float32"] = "auto"  # auto: bfloat16 for pictures, on a GPU with it
    select: SelectConfig = SelectConfig()
    # Like the host, it is no part of a key.
    device: Device = Field(default="auto", exclude=True)

    @property
    def sight(self) -> PixelConfig | PointsConfig | None:
        """The settings of a policy that looks."""
        return self.pixels or self.points

    @property
    def timing(self) -> Timing:
        """Give it, with the defaults filled in."""
        is_plain = self.head == "l1" and not self.sight
        usual = (1, 1, 1) if is_plain else (2, 8, 4)
        if self.pixels:
            usual = (self.pixels.window, self.pixels.chunk, self.pixels.execute)
        window, chunk = self.window or usual[0], self.chunk or usual[1]
        execute = self.execute or min(max(chunk // 2, 1) if is_plain else usual[2], chunk)
        return Timing(window, execute if self.sight else 1, chunk, execute)

    @property
    def decay(self) -> float:
        """That of the averaged weights, low enough for them to forget the first ones."""
        wanted = 0.999 * (self.head == "flow") if self.average is None else self.average
        return max(min(wanted, 1 - 20 / self.steps), 0)

    @field_validator("relative_to")
    @classmethod
    def _check_part(cls, text: str | None) -> str | None:
        found = re.match(PART, text or "whole")
        if not found or (found[3] and int(found[2] or 0) >= int(found[3])):
            raise UsageError(
                f"expected an observation, or its columns as in state[0:2]; found {shorten(text)}"
            )
        return text

    @model_validator(mode="before")
    @classmethod
    def _default_by_inputs(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        given = {key: value for key, value in values.items() if value is not None}
        if (inputs := given.get("inputs")) in ("pixels", "points"):
            return {**values, "batch_size": 32, inputs: {}, **given}
        return values

    @model_validator(mode="after")
    def _check_pixels(self) -> Self:
        for name in ("pixels", "points"):
            if getattr(self, name) and self.inputs != name:
                raise UsageError(f"the settings under `{name}` need `inputs: {name}`")
        if self.timing.execute > self.timing.chunk:
            raise UsageError(f"execute ({self.execute}) is more than chunk ({self.timing.chunk})")
        return self
