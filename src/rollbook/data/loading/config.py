"""Parameters of the loader."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rollbook.core.errors import UsageError
from rollbook.core.settings import ImageSize, Seed, Settings, as_list
from rollbook.data.fields import Fields


class LoaderConfig(Settings):
    """What a batch holds, in which order windows come, and what the loader may use."""

    sequence_length: int = Field(default=1, ge=1, le=1000)
    stride: int = Field(default=1, ge=1, le=1000)  # steps from one frame of a window to the next
    action_chunk: int = Field(default=1, ge=1, le=1000)
    batch_size: int = Field(default=32, ge=1)
    layout: Literal["native", "legacy"] = "native"
    # By name, or by position in each dataset.
    cameras: Annotated[tuple[int | str, ...], BeforeValidator(as_list)] = (0,)
    observations: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    action: Literal["action", "expert_action"] = "action"
    size: ImageSize | None = None
    random_crop_factor: float | None = Field(default=None, gt=0, le=1)
    normalise: Literal["none", "standard", "quantile", "minmax", "min_max"] = "none"
    image_dtype: Literal["float32", "uint8"] = "float32"
    rewards: bool = False
    extras: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()  # any fields, as they are
    fields: Fields = Fields()

    split: str = "train"
    val_share: float = Field(default=0.1, ge=0, le=0.5)
    # For each dataset, the indices of the only episodes to use.
    episodes: tuple[tuple[Annotated[int, Field(ge=0)], ...], ...] | None = None
    episode_limit: int | None = Field(default=None, ge=1)  # for each dataset
    successes_only: bool = False  # leaves out the episodes that are labelled as failures
    weights: tuple[Annotated[float, Field(ge=0)], ...] | None = None
    shuffle: bool = True
    seed: Seed = 0
    run_length: int = Field(default=8, ge=1, le=1000)
    drop_last: bool = True
    rank: int = Field(default=0, ge=0)
    world_size: int = Field(default=1, ge=1)

    workers: int = Field(default=2, ge=1, le=256)
    memory_mb: int = Field(default=2000, ge=1)

    @property
    def reach(self) -> int:
        """How many steps before its end a window starts."""
        return (self.sequence_length - 1) * self.stride

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.rank >= self.world_size:
            raise UsageError(f"rank ({self.rank}) must be less than world_size ({self.world_size})")
        if self.weights is not None and not (self.shuffle and any(self.weights)):
            raise UsageError("weights need shuffle, and at least one weight above 0")
        if self.layout == "legacy" and len(self.cameras) != 1:
            raise UsageError("the legacy layout holds exactly one camera")
        return self
