"""Parameters of the render stage."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, field_validator

from rollbook.core.errors import UsageError
from rollbook.core.settings import ImageSize, Settings, as_list

MAIN_CAMERA = "main"  # stands for the camera that a task is best shown by
FREE_CAMERA = "free"  # the view that MuJoCo's viewer starts with


class RenderConfig(Settings):
    """Which pictures to take."""

    cameras: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ("corner4", "gripperPOV")
    size: ImageSize = (256, 256)
    backend: Literal["cpu", "mujoco"] = "cpu"
    quality: Literal["stock", "fast"] = "stock"
    orientation: Literal["upright", "raw", "flip_vertical"] = "upright"
    goal_marker: Literal["correct", "hidden", "upstream"] = "correct"
    layout: Literal["chw", "hwc"] = "chw"

    @field_validator("cameras")
    @classmethod
    def _refuse_repeats(cls, cameras: tuple[str, ...]) -> tuple[str, ...]:
        for camera in cameras:
            if cameras.count(camera) > 1:
                raise UsageError(f"{camera} is listed twice")
        return cameras
