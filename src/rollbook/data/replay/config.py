"""Parameters of the replay stage."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from rollbook.core.settings import Settings, as_list


class ReplayConfig(Settings):
    """Which frames become keyframes and starts of chains, and what a record holds."""

    cameras: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    augment_every: int = Field(default=10, ge=0)  # frames between chains; 0: one chain a demo
    path_tolerance: float = Field(default=0.02, gt=0)  # metres
    # The gripper closes where the fingers have gripped, or where the expert begins to close it.
    keyframes: Literal["grasps", "commands"] = "grasps"
    packed: bool = False  # all records in one zip file
