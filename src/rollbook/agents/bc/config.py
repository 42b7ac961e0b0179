"""Parameters of behaviour cloning."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import field_validator, model_validator

from rollbook.agents.entries import NO_SELECTION, SelectConfig
from rollbook.core.errors import UsageError, shorten
from rollbook.core.settings import Device, ImageSize, Names, Settings, setting

LEARNED, KEYPOINTS = "learned", "keypoints"
# An observation's name, and perhaps a range of its columns, as in `state[0:2]`.
PART = r"^([^\[\]]+?)\s*(?:\[\s*([0-9]{0,5})\s*:\s*([0-9]{1,5})\s*\])?$"


_LANGUAGE = "How instructions are read: `learned`, or a sentence encoder's name or folder."
_POSITION_WEIGHT = "The weight of the loss on the object's and the goal's position."


class PixelConfig(Settings):
    """The image encoder of a policy from pixels."""

    size: ImageSize = setting(
        (96, 96), "The size that frames are scaled to.", shown="96", flag="size"
    )
    crop: float = setting(0.97, "The share of each side that the random shift keeps.", gt=0, le=1)
    channels: int = setting(
        32, "Channels of the convolutions, and so keypoints for each camera.", ge=2, le=512
    )
    layers: int = setting(1, "Convolutions at a quarter of the frame's size.", ge=1, le=16)
    position_weight: float = setting(1.0, _POSITION_WEIGHT, ge=0)
    language: str = setting(LEARNED, _LANGUAGE, flag="language", min_length=1)
    encoder: str = setting(
        KEYPOINTS,
        "`keypoints`, or a pretrained ResNet: its name at timm, such as `resnet18.a1_in1k`, or a "
        "folder with its `model.safetensors`.",
        flag="encoder",
        min_length=1,
    )


class PointsConfig(Settings):
    """The encoder of a policy from point clouds."""

    count: int = setting(512, "The most points of a cloud that are read.", ge=1, le=65_536)
    colours: bool = setting(False, "Read the points' colours too.")
    channels: int = setting(128, "Features of each point.", ge=2, le=1024)
    position_weight: float = setting(1.0, _POSITION_WEIGHT, ge=0)
    language: str = setting(LEARNED, _LANGUAGE, flag=None, min_length=1)


class Timing(NamedTuple):
    """The lengths of a policy's window of observations and of its chunk of actions."""

    window: int  # observations that it sees
    stride: int  # steps between them
    chunk: int
    execute: int


class BcConfig(Settings):
    """The network and its training."""

    kind: Literal["bc"] = "bc"
    inputs: Literal["state", "pixels", "points"] = setting(
        "state", "What the policy sees: the state, or pixels or a point cloud with language."
    )
    head: Literal["l1", "flow"] = setting(
        "l1", "`l1` predicts the median action, and `flow` samples actions by flow matching."
    )
    window: int | None = setting(
        None,
        "Observations that the policy sees at once. Frames and clouds are `execute` steps apart.",
        shown="2; 1 for `l1` from states",
        ge=1,
        le=16,
    )
    chunk: int | None = setting(
        None, "Actions that it predicts at once.", shown="8; 1 for `l1` from states", ge=1, le=100
    )
    execute: int | None = setting(
        None,
        "Actions executed from each predicted chunk.",
        shown="4; half of `chunk` for `l1` from states",
        ge=1,
        le=100,
    )
    relative_to: str | None = setting(
        None,
        "An observation or its columns, as in `state[0:2]`. The first dimensions of each action "
        "are learnt as offsets from it.",
    )
    average: float | None = setting(
        None,
        "Decay of the weights' moving average (EMA), which is what is kept. A short run lowers it "
        "to 1 - 20 / `steps`.",
        shown="0.999 for `flow`; else 0",
        ge=0,
        lt=1,
    )
    flow_steps: int = setting(10, "Euler steps in sampling actions with `flow`.", ge=1, le=1000)
    temperature: float = setting(1.0, "The scale of the noise that `flow` starts at.", ge=0, le=10)
    input_noise: float = setting(
        0, "Gaussian noise on its inputs in training, in standard deviations of each.", ge=0, le=10
    )
    observations: Names | None = setting(
        None,
        "The fields of numbers that the policy reads.",
        shown="all vectors; for pixels, the robot's state",
    )
    steps: int = setting(4000, "Gradient steps.", ge=1, le=10**9)
    batch_size: int = setting(
        256, "Samples in each gradient step.", shown="256; 32 for pixels and points", ge=1, le=65536
    )
    learning_rate: float = setting(1e-3, "The peak of the learning rate's schedule.", gt=0, le=1)
    width: int = setting(256, "Units in each layer.", ge=1, le=4096)
    depth: int = setting(3, "Residual blocks.", ge=1, le=32)
    threads: int = setting(
        1, "Threads that torch uses. The rounding, and so the weights, depend on it.", ge=1, le=256
    )
    pixels: PixelConfig | None = None
    points: PointsConfig | None = None
    precision: Literal["auto", "float32"] = setting(
        "auto", "`auto` encodes frames and clouds in bfloat16 on a GPU that has it."
    )
    select: SelectConfig = NO_SELECTION
    # Like the host, it is no part of a key.
    device: Device = setting(
        "auto", "Where to train. Under SLURM, `cuda` asks for a GPU.", exclude=True
    )

    @classmethod
    def from_flags(cls, values: dict[str, Any]) -> Self:
        """Let `--language` serve a policy from point clouds too."""
        if values.get("inputs") == "points" and values.get("pixels", {}).keys() == {"language"}:
            values = values | {
                "pixels": None,
                "points": values.get("points", {}) | values["pixels"],
            }
        return cls.parse(values)

    @property
    def vision(self) -> PixelConfig | PointsConfig | None:
        """The settings of its encoder of pixels or points, if it has one."""
        return self.pixels or self.points

    @property
    def timing(self) -> Timing:
        """Its window, chunk and executed actions, with the defaults filled in."""
        is_plain = self.head == "l1" and not self.vision
        usual = (1, 1, 1) if is_plain else (2, 8, 4)
        window, chunk = self.window or usual[0], self.chunk or usual[1]
        execute = self.execute or min(max(chunk // 2, 1) if is_plain else usual[2], chunk)
        return Timing(window, execute if self.vision else 1, chunk, execute)

    @property
    def decay(self) -> float:
        """Decay of the weights' moving average, low enough for it to forget the first ones."""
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
