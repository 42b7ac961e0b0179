"""A checkpoint's description: all that it takes to show a policy what it saw in training."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.bc.spaces import Spaces
from rollbook.agents.cards import Experience, TaskCard
from rollbook.core.registry import TASKS
from rollbook.core.settings import ImageSize
from rollbook.core.task import StateLayout
from rollbook.rendering.config import RenderConfig

_TIMING = ("window", "chunk", "execute")
_Blocks = Annotated[int, Field(ge=1, le=64)]


class ResNetShape(BaseModel):
    """The first three stages of a ResNet."""

    blocks: tuple[_Blocks, _Blocks, _Blocks]
    has_bottlenecks: bool


class BcCard(TaskCard, Experience):
    """The normalisation is not here: it is saved with the weights."""

    config: BcConfig
    step: int = 0  # at which the weights were taken
    inputs: list[str]  # the observations that the policy reads
    tasks: list[str] = Field(min_length=1)
    spaces: dict[str, Spaces] = Field(default_factory=dict)  # by task; else those of its layout
    has_layout: bool = True  # whether the data is laid out as its tasks' layouts say
    view: RenderConfig | None = None  # how the training frames were drawn, if rollbook drew them
    jpeg_quality: int | None = Field(default=None, ge=1, le=100)  # and stored, unless lossless
    # With a view, the frames' size in the data. A camera that is not listed has the view's.
    frame_sizes: dict[str, ImageSize] = Field(default_factory=dict)
    lossless_cameras: list[str] = Field(default_factory=list)  # which `jpeg_quality` is not for
    resnet: ResNetShape | None = None  # of a pretrained encoder, whose weights are among the rest

    @property
    def widths(self) -> tuple[int, int]:
        """The numbers of a network's inputs from states, and of its outputs for one action."""
        spaces = self.spaces.values()
        return max(each.width for each in spaces), max(len(each.low) for each in spaces)

    @property
    def cameras(self) -> list[str]:
        """Those that a policy from pixels reads, or the point cloud of one from points."""
        return self.inputs[: self.inputs.index("instruction")] if self.config.vision else []

    @property
    def robot_width(self) -> int:
        """How many numbers a policy from pixels reads."""
        if self.layout:
            return int(self.layout.robot.stop)
        return self.widths[0] if self.config.observations else 0

    @property
    def layout(self) -> StateLayout | None:
        """Of the tasks of a policy from pixels, which all have the same."""
        task = TASKS.find(self.tasks[0])
        return task.layout if task and self.has_layout else None

    @field_validator("config", mode="before")
    @classmethod
    def _lift_timing(cls, config: Any) -> Any:
        """Read a card that has `window`, `chunk` and `execute` under `pixels`, as older ones do."""
        if not isinstance(config, dict) or not isinstance(config.get("pixels"), dict):
            return config
        pixels = dict(config["pixels"])
        if not (older := {key: pixels.pop(key) for key in _TIMING if key in pixels}):
            return config
        timing = {key: config.get(key) or value for key, value in older.items()}
        if not config.get("execute") and all(type(each) is int for each in timing.values()):
            timing["execute"] = min(timing.get("execute", 4), timing.get("chunk", 8))
        return config | timing | {"pixels": pixels}

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        for task in self.tasks:
            if not (spaces := self.spaces.get(task) or Spaces.of_layout(TASKS.get(task))):
                raise ValueError(f"spaces lacks {task}")
            self.spaces[task] = spaces
        if self.config.vision and "instruction" not in self.inputs[1:]:
            raise ValueError("the inputs of a policy from pixels are cameras, then the instruction")
        if (
            self.view
            and not self.config.points
            and (
                not self.view.cameras
                or set(self.frame_sizes or self.view.cameras) != set(self.cameras)
            )
        ):
            raise ValueError("a view goes with `inputs: pixels`, and has the cameras of the inputs")
        return self
