"""Parameters of the export stage."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from rollbook.core.errors import unknown_name
from rollbook.core.registry import CONSUMERS, FORMATS
from rollbook.core.settings import Settings, as_list, setting
from rollbook.data.formats.lerobot.declaration import DEFAULT_CRF
from rollbook.data.formats.registration import DEFAULT_FORMAT
from rollbook.data.formats.rlds.declaration import DEFAULT_JPEG_QUALITY


def check_format(name: str) -> str:
    """Return `name` if rollbook can write that format, or raise an error with the nearest one."""
    if (found := FORMATS.find(name)) is None or found.write is None:
        raise unknown_name(
            "format", name, (k for k, declared in FORMATS.all().items() if declared.write)
        )
    return name


_Formats = Annotated[
    tuple[Annotated[str, AfterValidator(check_format)], ...], BeforeValidator(as_list)
]


class Request(Settings):
    """The parameters of one export for a training program, under `export.for`."""

    options: dict[str, Any] = Field(default_factory=dict)
    render: dict[str, Any] = Field(default_factory=dict)  # changes to the consumer's pictures
    merged: bool = False  # all tasks as one dataset


def _by_name(given: Any) -> Any:
    entries = as_list(given)
    if isinstance(entries, list | tuple):
        entries = dict.fromkeys(map(str, entries))
    if not isinstance(entries, dict):
        return entries
    for name in entries:
        CONSUMERS.get(str(name))
    return {name: {} if request is None else request for name, request in entries.items()}


class ExportConfig(Settings):
    """Which formats to write, and how to split and encode."""

    formats: _Formats = setting(
        (DEFAULT_FORMAT,),
        "Written for each task, source and derived dataset: `rlds`, `lerobot` and `zarr` in "
        "`data/`; `hdf5`, `minari` and your own in `data/exports/`.",
        flag=None,
    )
    merged: _Formats = setting(
        (),
        "Formats in which all tasks are also written as one dataset, named `merged`. "
        "Their fields must agree.",
        flag=None,
    )
    val_share: float = setting(
        0.1, "The share of episodes in `val`, up to 0.5, if the data has no splits.", ge=0, le=0.5
    )
    jpeg_quality: int = setting(
        DEFAULT_JPEG_QUALITY, "The quality of RLDS images, from 1 to 100.", ge=1, le=100
    )
    video_crf: int = setting(
        DEFAULT_CRF, "The compression of LeRobot videos, from 1 (best) to 51.", ge=1, le=51
    )
    fps: Annotated[int | float, Field(gt=0.001, le=1000)] | None = setting(
        None, "The steps a second that a LeRobot dataset states.", shown="the source's, or 10"
    )
    expose_privileged: bool = setting(
        False,
        "For LeRobot: leave what a real robot could not know, such as the goal's position, in "
        "`observation.state`, which policies read.",
    )
    allow_loss: bool = setting(False, "Go on without the fields that the format cannot keep.")
    consumers: Annotated[dict[str, Request], BeforeValidator(_by_name)] = setting(
        {},
        "Training programs that get an export of their own, each with its `options`, `render` "
        "and `merged`.",
        flag=None,
        alias="for",
    )

    def options_of(self, format_name: str) -> dict[str, object]:
        """Give the arguments of a format's stage: those that its bytes depend on."""
        keys = ("val_share", *FORMATS.get(check_format(format_name)).options)
        options = {key: getattr(self, key) for key in (*keys, "allow_loss")}
        return {key: value for key, value in options.items() if value is not False}
