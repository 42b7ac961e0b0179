"""Parameters of the loader."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rollbook.core.errors import UsageError
from rollbook.core.settings import ImageSize, Names, Seed, Settings, as_list, setting
from rollbook.data.fields import Fields


class LoaderConfig(Settings):
    """What a batch holds, the order of its windows, and the loader's threads and memory."""

    sequence_length: int = setting(1, "The number of steps in a window.", ge=1, le=1000)
    stride: int = setting(1, "Steps from one frame of a window to the next.", ge=1, le=1000)
    action_chunk: int = setting(1, "Actions from the window's last step on.", ge=1, le=1000)
    batch_size: int = setting(32, "The number of windows in a batch.", ge=1)
    layout: Literal["native", "legacy"] = setting("native", "`legacy` gives the old loader's keys.")
    cameras: Annotated[tuple[int | str, ...], BeforeValidator(as_list)] = setting(
        (0,), "The cameras to load, by name or by position in each dataset."
    )
    observations: Names = setting((), "The observations to load, such as `state` and `proprio`.")
    action: Literal["action", "expert_action"] = setting("action", "The field to take as action.")
    size: ImageSize | None = setting(None, "The size to scale images to.", shown="as stored")
    random_crop_factor: float | None = setting(
        None, "The share of each side that a window's random crop keeps.", gt=0, le=1
    )
    normalise: Literal["none", "standard", "quantile", "minmax", "min_max"] = setting(
        "none", "How actions and observations are scaled, by the statistics of the `train` split."
    )
    image_dtype: Literal["float32", "uint8"] = setting("float32", "float32 images are in [0, 1].")
    rewards: bool = setting(False, "Whether a batch has the reward of each action.")
    extras: Names = setting((), "Further fields to load, in their stored types.")
    fields: Fields = setting(Fields(), "Which field is what, where the reader cannot know.")
    split: str = setting("train", "The split to load, or `all`.")
    val_share: float = setting(0.1, "The share of `val`, in data without splits.", ge=0, le=0.5)
    episodes: tuple[tuple[Annotated[int, Field(ge=0)], ...], ...] | None = setting(
        None, "For each dataset, the indices of the only episodes to use.", shown="all"
    )
    episode_limit: int | None = setting(None, "Use only each dataset's first episodes.", ge=1)
    successes_only: bool = setting(False, "Leave out the episodes that are labelled as failures.")
    weights: tuple[Annotated[float, Field(ge=0)], ...] | None = setting(
        None, "Each dataset's share of an epoch.", shown="by their sizes"
    )
    shuffle: bool = setting(True, "Whether each epoch has a new random order.")
    seed: Seed = setting(0, "The seed of the order and of the crops.")
    run_length: int = setting(8, "Neighbouring windows that are decoded together.", ge=1, le=1000)
    drop_last: bool = setting(True, "Give all ranks the same number of full batches.")
    rank: int = setting(0, "This process's number in distributed training.", ge=0)
    world_size: int = setting(1, "The number of processes that share an epoch.", ge=1)
    workers: int = setting(2, "The number of threads that decode images.", ge=1, le=256)
    memory_mb: int = setting(2000, "The memory for batches, numbers and cached frames.", ge=1)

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
