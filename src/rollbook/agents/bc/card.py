"""A checkpoint's description: all that it takes to show a policy what it saw in training."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.bc.spaces import TaskSpaces, columns_of_parts
from rollbook.agents.cards import Experience, TaskCard
from rollbook.core.registry import TASKS
from rollbook.core.settings import ImageSize
from rollbook.rendering.config import RenderConfig

_TIMING = ("window", "chunk", "execute")
_Blocks = Annotated[int, Field(ge=1, le=64)]


class ResNetShape(BaseModel):
    """The first three stages of a ResNet."""

    blocks: tuple[_Blocks, _Blocks, _Blocks]
    has_bottlenecks: bool


class BcCard(TaskCard, Experience):
    """The description of a cloned policy. Its normalisation is saved with the weights."""

    config: BcConfig
    step: int = 0  # the training step at which the weights were taken
    inputs: list[str]  # the observations that the policy reads
    tasks: list[str] = Field(min_length=1)
    spaces: dict[str, TaskSpaces] = Field(default_factory=dict)  # by task
    # Where the parts of `state` are; see `columns_of_parts`. An older card has None here, and
    # `has_layout` says whether they are where its built-in task has them.
    state_columns: dict[str, Annotated[int, Field(ge=0)]] | None = None
    has_layout: bool = Field(default=True, exclude=True)
    view: RenderConfig | None = None  # how the training frames were drawn, if rollbook drew them
    jpeg_quality: int | None = Field(default=None, ge=1, le=100)  # None: lossless frames
    # With a view, the frames' size in the data. A camera that is not listed has the view's.
    frame_sizes: dict[str, ImageSize] = Field(default_factory=dict)
    lossless_cameras: list[str] = Field(default_factory=list)  # exempt from `jpeg_quality`
    resnet: ResNetShape | None = None  # the shape of a pretrained encoder, if it has one

    @property
    def widths(self) -> tuple[int, int]:
        """The numbers of a network's inputs from states, and of its outputs for one action."""
        by_task = self.spaces.values()
        return max(spaces.width for spaces in by_task), max(len(spaces.low) for spaces in by_task)

    @property
    def cameras(self) -> list[str]:
        """The cameras that a policy from pixels reads, or the point cloud of one from points."""
        return self.inputs[: self.inputs.index("instruction")] if self.config.vision else []

    @property
    def reads_whole_observations(self) -> bool:
        """Whether it reads named vectors beside its pictures, and not the first part of `state`."""
        return bool(self.config.observations) or not (
            self.state_columns or self.inputs[-1] == "instruction"
        )

    @property
    def robot_width(self) -> int:
        """How many numbers a policy from pixels reads."""
        if self.state_columns:
            return self.state_columns["robot"]
        return self.widths[0] if self.reads_whole_observations else 0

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
        if not config.get("execute") and all(type(value) is int for value in timing.values()):
            timing["execute"] = min(timing.get("execute", 4), timing.get("chunk", 8))
        return config | timing | {"pixels": pixels}

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        for task in self.tasks:
            if task not in self.spaces:  # the oldest cards leave them to the task
                features = TASKS.get(task).features
                if not (columns_of_parts(features.get("state")) and "action" in features):
                    raise ValueError(f"spaces lacks {task}")
                low, high = features["action"].low or (), features["action"].high or ()
                self.spaces[task] = TaskSpaces.of_parts(features["state"], low, high)
        if self.state_columns is None:
            first = TASKS.find(self.tasks[0])
            is_known = first and self.has_layout and not TASKS.source_of(first.name)
            state = first.features.get("state") if first and is_known else None
            self.state_columns = columns_of_parts(state)
        if self.state_columns and not self.state_columns.keys() >= {"hand", "robot"}:
            raise ValueError("state_columns lacks hand or robot")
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
