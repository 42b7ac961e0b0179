"""Parameters of the render stage."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from rollbook.core.errors import UsageError, shorten
from rollbook.core.settings import Settings, as_list
from rollbook.envs.metaworld.catalogue import CameraName

MAX_SIDE = 4096

_Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class RenderConfig(Settings):
    """Which pictures to take."""

    cameras: Annotated[tuple[CameraName, ...], BeforeValidator(as_list)] = ("corner4", "gripperPOV")
    size: tuple[_Side, _Side] = (256, 256)  # height, width
    backend: Literal["cpu", "mujoco"] = "cpu"
    quality: Literal["stock", "fast"] = "stock"
    orientation: Literal["upright", "raw", "flip_vertical"] = "upright"
    goal_marker: Literal["correct", "hidden", "upstream"] = "correct"
    layout: Literal["chw", "hwc"] = "chw"

    @field_validator("size", mode="before")
    @classmethod
    def _read_size(cls, size: Any) -> Any:
        sides = re.split(r"[x\u00d7,]", size.lower()) if isinstance(size, str) else size
        if not isinstance(sides, list | tuple):
            sides = [sides]
        if len(sides) not in (1, 2):
            raise UsageError(f"expected one side or HEIGHTxWIDTH, found {shorten(size)}")
        return sides[0], sides[-1]

    @field_validator("cameras")
    @classmethod
    def _refuse_repeats(cls, cameras: tuple[str, ...]) -> tuple[str, ...]:
        for camera in cameras:
            if cameras.count(camera) > 1:
                raise UsageError(f"{camera} is listed twice")
        return cameras
