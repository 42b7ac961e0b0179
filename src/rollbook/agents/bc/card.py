"""A checkpoint's description: all that it takes to show a policy what it saw in training."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from rollbook.agents.bc.config import BcConfig
from rollbook.agents.cards import FORMAT_VERSION
from rollbook.envs.metaworld.catalogue import TaskName
from rollbook.rendering.config import RenderConfig


class BcCard(BaseModel):
    """The normalisation is not here: it is saved with the weights."""

    format_version: int = FORMAT_VERSION
    config: BcConfig
    seed: int
    step: int = 0  # at which the weights were taken
    inputs: list[str]  # the observations that the policy reads
    tasks: list[TaskName] = Field(min_length=1)  # in the order of the network's task indices
    instructions: dict[TaskName, Annotated[list[str], Field(min_length=1)]]
    seen_starts: dict[TaskName, list[str]]
    view: RenderConfig | None = None  # how the training frames were drawn
    jpeg_quality: int | None = Field(default=None, ge=1, le=100)  # and stored, unless lossless

    @property
    def wordings(self) -> list[str]:
        """Every instruction of the training data."""
        return sorted({text for texts in self.instructions.values() for text in texts})

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        if self.instructions.keys() != set(self.tasks):
            raise ValueError("instructions and tasks name different tasks")
        if bool(self.view and self.view.cameras) != bool(self.config.pixels):
            raise ValueError("a view with cameras goes with `inputs: pixels`, and only with that")
        return self
