"""`mujoco.Renderer` without OpenGL."""

from typing import Self

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.settings import MAX_SIDE
from rollbook.rendering.cpu.assets import Assets
from rollbook.rendering.cpu.painter import Painter, Viewer
from rollbook.rendering.listing import Listing, SceneArrays, is_fixed_body
from rollbook.rendering.model_state import ModelFields
from rollbook.rendering.viewpoint import Viewpoint

_Camera = mujoco.mjtCamera
_MOST_GEOMS = 2**15 - 1


class Renderer:
    """A replacement for `mujoco.Renderer`, with the same methods, that needs no OpenGL.

    Args:
        model: The MuJoCo model to draw.
        height: The picture's height in pixels. The model's offscreen size does not limit it.
        width: The picture's width in pixels.
        max_geom: The most geoms that a scene may hold.

    """

    def __init__(
        self, model: mujoco.MjModel, height: int = 240, width: int = 320, max_geom: int = 10_000
    ) -> None:
        for name, (value, most) in {
            "height": (height, MAX_SIDE),
            "width": (width, MAX_SIDE),
            "max_geom": (max_geom, _MOST_GEOMS),
        }.items():
            if not isinstance(value, int | np.integer) or not 1 <= value <= most:
                raise UsageError(
                    f"{name} must be a whole number from 1 to {most}, found {shorten(value)}"
                )
        self.model, self.height, self.width = model, int(height), int(width)
        self.scene = mujoco.MjvScene(model, max_geom)
        self._memory, self._scene_option = SceneArrays(self.scene), mujoco.MjvOption()
        self._memory.disown_unused()  # for those that the caller adds
        self._fields = ModelFields(model)
        self._assets = self._fields.read().assets
        self._painter: Painter | None = Painter(Assets(model))
        self._mode, self._camera = "rgb", (-1, False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def update_scene(
        self,
        data: mujoco.MjData,
        camera: int | str | mujoco.MjvCamera = -1,
        scene_option: mujoco.MjvOption | None = None,
    ) -> None:
        """List the scene for a camera: a name, an id, -1 for the free one, or an `MjvCamera`."""
        model = self.model
        chosen = camera if isinstance(camera, mujoco.MjvCamera) else self._find(camera)
        options, everything = scene_option or self._scene_option, mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, options, None, chosen, everything, self.scene)
        self._camera = (-1, chosen.type == _Camera.mjCAMERA_FREE)
        if chosen.type == _Camera.mjCAMERA_FIXED:
            index = chosen.fixedcamid
            is_mounted = model.cam_mode[index] == mujoco.mjtCamLight.mjCAMLIGHT_FIXED
            self._camera = (index, is_mounted and is_fixed_body(model, model.cam_bodyid[index]))

    def render(self, *, out: Array | None = None) -> Array:
        """Give uint8 (H, W, 3); metres as float32 (H, W); or ids and types, int32 (H, W, 2)."""
        if self._painter is None:
            raise RuntimeError("render cannot be called after close")
        size = (self.height, self.width)
        wanted = size if self._mode == "depth" else (*size, 3)
        if out is not None and out.shape != wanted:
            raise UsageError(f"out must have the shape {wanted}, found {out.shape}")
        if (assets := self._fields.read().assets) != self._assets:  # such as a new texture
            self._assets, self._painter = assets, Painter(Assets(self.model))
        picture = self._draw(self._painter, size)
        if out is None or self._mode == "segmentation":
            return np.ascontiguousarray(picture)
        out[:] = picture
        return out

    def enable_depth_rendering(self) -> None:
        """Make `render` give the depth along the optical axis."""
        self._mode = "depth"

    def disable_depth_rendering(self) -> None:
        """Make `render` give colours in place of depth."""
        self._mode = "rgb" if self._mode == "depth" else self._mode

    def enable_segmentation_rendering(self) -> None:
        """Make `render` give each pixel's object id and type, or -1 where there is none."""
        self._mode = "segmentation"

    def disable_segmentation_rendering(self) -> None:
        """Make `render` give colours in place of ids."""
        self._mode = "rgb" if self._mode == "segmentation" else self._mode

    def close(self) -> None:
        """Free its buffers."""
        self._painter = None

    def _draw(self, painter: Painter, size: tuple[int, int]) -> Array:
        if not self.scene.camera[0].frustum_near:
            raise UsageError("call update_scene before render")
        painter.place(listing := Listing.of(self._memory))
        viewer = Viewer(self._camera, Viewpoint.of_scene(self.scene, size), self._camera[1])
        if self._mode == "rgb":
            painter.paint([viewer], [planes := np.empty((3, *size), np.uint8)])
            return np.stack(list(planes), axis=-1)
        depth, rows = np.empty(size, np.float32), np.empty(size, np.int16)
        painter.survey(
            viewer, lambda geoms: (np.arange(len(geoms)), geoms["segid"] < 0), depth, rows
        )
        if self._mode == "depth":
            return depth
        names = np.stack([listing.geoms["objid"], listing.geoms["objtype"]], axis=-1)
        return np.append(names, np.full((1, 2), -1, np.int32), axis=0)[rows]

    def _find(self, wanted: int | str) -> mujoco.MjvCamera:
        names = [self.model.camera(index).name for index in range(self.model.ncam)]
        if isinstance(wanted, str) and wanted not in filter(None, names):
            raise unknown_name("camera", wanted, filter(None, names))
        index = names.index(wanted) if isinstance(wanted, str) else wanted
        if not -1 <= index < len(names):
            raise UsageError(f"there is no camera {index}; ids run from -1 to {len(names) - 1}")
        camera = mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(self.model, camera)
        if index >= 0:
            camera.type, camera.fixedcamid = _Camera.mjCAMERA_FIXED, index
        return camera
