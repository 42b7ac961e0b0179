"""Parameters of the export stage."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from rollbook.core.errors import unknown_name
from rollbook.core.settings import Settings, as_list

FORMATS = ("rlds", "lerobot", "zarr")
# The keys that each format's bytes depend on.
_KEYS = {
    "rlds": ("val_share", "jpeg_quality"),
    "lerobot": ("val_share", "video_crf", "fps"),
    "zarr": ("val_share",),
}


def check_format(name: str) -> str:
    """Return `name` if it is a format, and otherwise raise an error with the nearest one."""
    if name not in FORMATS:
        raise unknown_name("format", name, FORMATS)
    return name


_Formats = Annotated[
    tuple[Annotated[str, AfterValidator(check_format)], ...], BeforeValidator(as_list)
]


class ExportConfig(Settings):
    """Which formats to write, and how to split and encode."""

    formats: _Formats = ("rlds",)
    merged: _Formats = ()  # formats in which all tasks are also written as one dataset
    val_share: float = Field(default=0.1, ge=0, le=0.5)
    jpeg_quality: int = Field(default=95, ge=1, le=100)
    video_crf: int = Field(default=18, ge=1, le=51)
    fps: int | None = Field(default=None, ge=1, le=1000)

    def options_of(self, format_name: str) -> dict[str, object]:
        """Give the arguments of a format's stage."""
        return {key: getattr(self, key) for key in _KEYS[check_format(format_name)]}
