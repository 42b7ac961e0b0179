"""Parameters of the render stage."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.settings import ImageSize, Names, Seed, Settings, Share, as_list, setting

MAIN_CAMERA = "main"  # stands for the camera that a task is best shown by
FREE_CAMERA = "free"  # the view that MuJoCo's viewer starts with
PLAIN = "plain"  # stands for the pictures without any look
POINT_CLOUD = "point_cloud"
PICTURE_VERSION = 3  # raised whenever the same pose gives other pixels
MAX_POINTS = 65_536

Modality = Literal["rgb", "depth", "segmentation", "points"]
_Metres = Annotated[float, Field(ge=-1e6, le=1e6)]
_Place = Annotated[tuple[_Metres, _Metres, _Metres], BeforeValidator(as_list)]
_CameraName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
_MODERATE = {"colours": 0.5, "textures": 0.5, "lights": 0.5, "camera": 0.02, "camera_degrees": 2}


class Placement(Settings):
    """A camera of your own, or changes to one of the model's. Places are in the frame of `body`."""

    position: _Place | None = setting(None, "Where it is, in metres.", shown="the camera's own")
    target: _Place | None = setting(None, "What it looks at.", shown="the camera's own")
    up: _Place = setting((0, 0, 1), "The direction that is up in the picture, with a `target`.")
    fovy: float | None = setting(
        None, "Degrees from top to bottom.", shown="45, or the camera's own", gt=0, lt=180
    )
    size: ImageSize | None = setting(None, "The size of its frames.", shown="`render.size`")
    body: str | None = setting(
        None, "The body that it rides on.", shown="the world, or the camera's own"
    )

    @model_validator(mode="after")
    def _check_direction(self) -> Self:
        if self.target is not None and self.target == self.position:
            raise UsageError("a camera's target must lie apart from its position")
        if not any(self.up):
            raise UsageError("`up` must be a direction")
        return self


class Points(Settings):
    """The point cloud."""

    count: int = setting(1024, "Points in the cloud.", flag="points", ge=1, le=MAX_POINTS)
    cameras: Names = setting((), "The cameras that the cloud is made from.", shown="all")
    crop: tuple[_Place, _Place] | None = setting(
        None,
        "The box that the cloud keeps: x, y and z of its lowest corner, and then of its highest.",
        flag="crop",
    )

    @field_validator("crop", mode="before")
    @classmethod
    def _read_corners(cls, given: Any) -> Any:
        is_flat = isinstance(given := as_list(given), list | tuple) and len(given) == 6
        return (given[:3], given[3:]) if is_flat else given

    @model_validator(mode="after")
    def _check_crop(self) -> Self:
        if self.crop is None:
            return self
        for axis, low, high in zip("xyz", *self.crop, strict=True):
            if low >= high:
                raise UsageError(f"the crop box is empty: its {axis} runs from {low:g} to {high:g}")
        return self


class Look(Settings):
    """How far each episode's pictures may stray. If none is named, all change moderately."""

    seed: Seed = setting(0, "With an episode's own seed, it fixes that episode's look.")
    colours: Share = setting(0, "The share of the way to a random colour, for each body.")
    textures: Share = setting(0, "The chance that a body gets another of the model's textures.")
    lights: Share = setting(
        0, "At 1, each light is half to twice as bright, and tilted by up to about 30 degrees."
    )
    camera: float = setting(0, "Metres that a camera may move along each axis.", ge=0, le=100)
    camera_degrees: float = setting(
        0, "Degrees that a camera may turn about each axis.", ge=0, le=180
    )
    keep: Names = setting((), "Bodies or geoms that keep their colours and textures.")

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        given = {
            k: v * _MODERATE[k] if k in _MODERATE and isinstance(v, bool) else v
            for k, v in values.items()
        }
        return given if given.keys() & _MODERATE else _MODERATE | given


class RenderConfig(Settings):
    """Which pictures to take."""

    # An entry may also be a `Placement` with a `name`, which then moves to `placements`.
    cameras: Names = setting(
        ("corner4", "gripperPOV"),
        "The cameras to draw. `main` stands for the one that a task is best shown by.",
        shown="`[corner4, gripperPOV]`, or your task's main camera",
    )
    size: ImageSize = setting(
        (256, 256), "The frames' size in pixels: one side, or as in 180x320.", shown="256"
    )
    backend: Literal["cpu", "mujoco"] = setting(
        "cpu", "The renderer: rollbook's own, or MuJoCo's, which needs OpenGL."
    )
    quality: Literal["stock", "fast"] = setting(
        "stock", "`stock` draws as MuJoCo does; `fast` has coarser shadows and no reflections."
    )
    orientation: Literal["upright", "raw", "flip_vertical"] = setting(
        "upright",
        "`upright` turns cameras that are mounted upside down, `raw` is what `env.render()` "
        "gives, and `flip_vertical` flips every camera, which mirrors the scene.",
    )
    goal_marker: Literal["correct", "hidden", "upstream"] = setting(
        "correct", "Draw a task's goal marker on the goal, not at all, or where the task draws it."
    )
    layout: Literal["chw", "hwc"] = setting("chw", "The order of a stored frame's axes.")
    frames: Literal["lossless", "jpeg", "video", "on_demand"] = setting(
        "lossless",
        "How frames are kept. `video` is H.264, at a fifteenth of the size. `on_demand` keeps "
        "only their digests, and draws them when read.",
    )
    placements: dict[_CameraName, Placement] = Field(default_factory=dict)
    modalities: tuple[Modality, ...] = setting(
        ("rgb",), "What to store: any of `rgb`, `depth`, `segmentation` and `points`."
    )
    points: Points = Points()
    markers_in_depth: bool = setting(
        False, "Let goal markers show in depth, segmentation and point clouds."
    )
    look: Look | None = setting(None, "Random changes of colours, lights and cameras.", flag=None)

    @property
    def is_3d(self) -> bool:
        """Whether it asks for more than colour."""
        return self.modalities != ("rgb",)

    @property
    def cloud_cameras(self) -> tuple[str, ...]:
        """The cameras that the point cloud is made from, if there is one."""
        return (self.points.cameras or self.cameras) if "points" in self.modalities else ()

    @property
    def all_cameras(self) -> tuple[str, ...]:
        """The cameras that are stored, then those that only the point cloud needs."""
        return tuple(dict.fromkeys((*self.cameras, *self.cloud_cameras)))

    def size_of(self, camera: str) -> tuple[int, int]:
        """Give a camera's height and width."""
        return (camera in self.placements and self.placements[camera].size) or self.size

    def check_cameras(self, known: Collection[str]) -> None:
        """Refuse a camera that is not among the model's `known` ones, unless it is fully placed."""
        for name in (camera for camera in self.all_cameras if camera not in (*known, MAIN_CAMERA)):
            if (own := self.placements.get(name)) is None:
                raise unknown_name("camera", name, [*known, *self.placements])
            if own.position is None or own.target is None:
                raise UsageError(f"the camera {name} is new, so it needs a position and a target")

    @model_validator(mode="before")
    @classmethod
    def _read_own_cameras(cls, values: Any) -> Any:
        if not isinstance(values, Mapping) or not isinstance(values.get("cameras"), list | tuple):
            return values
        names, own = [], {}
        for entry in values["cameras"]:
            if isinstance(entry, Mapping):
                if "name" not in entry:
                    raise UsageError(f"cameras: {shorten(dict(entry))} needs a `name`")
                own[str(entry["name"])] = {
                    key: value for key, value in entry.items() if key != "name"
                }
            names.append(str(entry["name"]) if isinstance(entry, Mapping) else entry)
        others = values.get("placements") or {}
        more = {"placements": {**others, **own}} if own and isinstance(others, Mapping) else {}
        return {**values, "cameras": names, **more}

    @field_validator("cameras")
    @classmethod
    def _refuse_repeats(cls, cameras: tuple[str, ...]) -> tuple[str, ...]:
        for camera in cameras:
            if cameras.count(camera) > 1:
                raise UsageError(f"{camera} is listed twice")
        return cameras

    @field_validator("modalities", mode="before")
    @classmethod
    def _put_in_order(cls, given: Any) -> Any:
        if not isinstance(names := as_list(given), list | tuple) or not names:
            raise UsageError(
                f"expected some of {', '.join(get_args(Modality))}, found {shorten(given)}"
            )
        for name in names:
            if name not in get_args(Modality):
                raise unknown_name("modality", name, get_args(Modality))
        return [modality for modality in get_args(Modality) if modality in names]
