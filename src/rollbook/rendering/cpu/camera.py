"""Take one camera's picture. A fixed camera redraws only the pixels that differ from a backdrop."""

from typing import NamedTuple

import mujoco
import numpy as np

from rollbook.core.episode import Array, Frames
from rollbook.rendering.cpu import shading
from rollbook.rendering.cpu.canvas import Canvas
from rollbook.rendering.cpu.scene import Scene, is_fixed_body
from rollbook.rendering.cpu.shadows import ShadowMap
from rollbook.rendering.cpu.support import unsupported
from rollbook.rendering.cpu.views import Placement, View


class _Backdrop(NamedTuple):
    """The picture of the fixed shapes alone."""

    state: bytes
    sums: Array
    reflection: Array
    mirror_pixels: Array
    fragments: shading.Fragments


class Camera:
    """A camera and its canvases: one for what it sees, one for what the mirror shows it."""

    def __init__(
        self,
        model: mujoco.MjModel,
        scene: Scene,
        name: str,
        size: tuple[int, int],
        *,
        reflects: bool,
    ) -> None:
        self._scene, self._name, self._size = scene, name, size
        self._index = index = model.camera(name).id
        self._fovy = float(model.cam_fovy[index])
        is_mounted = model.cam_mode[index] == mujoco.mjtCamLight.mjCAMLIGHT_FIXED
        self.is_fixed = is_mounted and is_fixed_body(model, model.cam_bodyid[index])
        self._mirror = scene.mirror if reflects else None
        self._canvas, self._reflection = Canvas(scene, size), Canvas(scene, size)
        self._everywhere = self._canvas.no_marks()
        self._everywhere[:, : size[1]] = True
        self._is_solid = ~np.isin(np.arange(len(scene.frames)), scene.planes)
        self._backdrop: _Backdrop | None = None

    def prepare(self, placement: Placement, shadows: ShadowMap) -> None:
        """Renew the backdrop if need be. `shadows` must hold the fixed shapes alone."""
        if not self.is_fixed:
            return
        state = placement.fixed_state + b"".join(part.tobytes() for part in self._frame(placement))
        if self._backdrop is not None and self._backdrop.state == state:
            return
        self._backdrop = None
        scene, canvas, reflection = self._scene, self._canvas, self._reflection
        mirror_pixels = self._paint(placement, shadows, scene.fixed, scene.transparent[:0])
        canvas.surface.save()
        reflection.surface.save()
        sums = canvas.sums.copy(), reflection.sums.copy()
        self._backdrop = _Backdrop(state, *sums, mirror_pixels, canvas.last_fragments())

    def take(self, placement: Placement, shadows: ShadowMap, out: Frames) -> None:
        """Write the picture to `out`, (3, H, W)."""
        scene, eye = self._scene, self._frame(placement)[0]
        if placement.is_behind_a_plane(eye):
            raise unsupported(f"a plane from behind, as the camera {self._name} sees it")
        shapes = scene.moving if self._backdrop else np.concatenate([scene.fixed, scene.moving])
        self._paint(placement, shadows, shapes, placement.nearest_first(scene.transparent, eye))
        shading.average(self._canvas.sums, out)

    def _paint(
        self, placement: Placement, shadows: ShadowMap, shapes: Array, transparent: Array
    ) -> Array:
        """Draw over the backdrop, or from nothing without one. Give the pixels of the mirror."""
        scene, canvas, backdrop = self._scene, self._canvas, self._backdrop
        eye, axes = self._frame(placement)
        view = placement.camera_view(eye, axes, self._fovy, self._size)
        if backdrop:
            canvas.surface.restore()
            canvas.sums[:] = backdrop.sums
            stale = self._draw(canvas, view, shapes)
            shading.mark_newly_shadowed(backdrop.fragments, shadows.depth, shadows.moving, stale)
            mirror_pixels = backdrop.mirror_pixels
        else:
            canvas.surface.clear()
            canvas.surface.draw(view, shapes[self._is_solid[shapes]])
            for plane in scene.planes.tolist():
                canvas.surface.draw_behind(view, np.array([plane]), view.depth_of_plane(plane))
            canvas.surface.draw_behind(view, scene.sky, (0.0, 0.0, 1.001 / scene.far))
            stale, mirror_pixels = self._everywhere, canvas.no_marks()
            if self._mirror is not None:
                mirror_ids = scene.triangle_ids(self._mirror, self._mirror)
                canvas.mark(canvas.surface.screen, mirror_ids, mirror_pixels)
        lighting = placement.lighting(eye, axes[2], 1.0, shadows.view)
        reflection = None
        if self._mirror is not None and mirror_pixels.any():
            reflection = self._reflect(placement, self._mirror, shapes, transparent, mirror_pixels)
            if backdrop:
                stale |= reflection != backdrop.reflection
        canvas.shade(view, lighting, stale, shadows.depth, reflection)
        canvas.add_transparent(view, lighting, transparent, self._everywhere)
        return mirror_pixels

    def _reflect(
        self, placement: Placement, mirror: int, shapes: Array, transparent: Array, pixels: Array
    ) -> Array:
        """Give the sums that the mirror adds at its `pixels`: the view from the camera's image."""
        canvas, backdrop = self._reflection, self._backdrop
        real_eye, real_axes = self._frame(placement)
        eye, axes = placement.mirrored(mirror, real_eye, real_axes)
        view = placement.camera_view(eye, axes, self._fovy, self._size, is_mirrored=True)
        shapes, transparent = (
            self._touching(pixels, view, some[some != mirror]) for some in (shapes, transparent)
        )
        if backdrop:
            canvas.surface.restore()
            canvas.sums[:] = backdrop.reflection
            if not len(shapes) + len(transparent):
                return canvas.sums
            stale = self._draw(canvas, view, shapes) & pixels
        else:
            canvas.surface.clear()
            canvas.sums.fill(0)
            rows, columns = (np.flatnonzero(pixels.any(axis=axis)) for axis in (1, 0))
            right = min(int(columns[-1]) + 1, self._size[1])
            canvas.surface.draw(
                view, shapes, (int(columns[0]), int(rows[0]), right, int(rows[-1]) + 1)
            )
            stale = pixels
        lighting = placement.lighting(eye, real_axes[2], self._scene.reflectance, None)
        canvas.shade(view, lighting, stale)
        canvas.add_transparent(view, lighting, transparent, pixels)
        return canvas.sums

    def _draw(self, canvas: Canvas, view: View, shapes: Array) -> Array:
        """Draw moving shapes, and give the pixels that show them."""
        rect = canvas.surface.draw(view, shapes)
        ids = self._scene.triangle_ids(shapes[0], shapes[-1]) if len(shapes) else (0, 0)
        return canvas.mark(rect, ids, canvas.no_marks())

    def _touching(self, pixels: Array, view: View, shapes: Array) -> Array:
        rects = self._reflection.surface.extents(view, shapes).tolist()
        touches = [
            right > left and pixels[top:bottom, left:right].any()
            for left, top, right, bottom in rects
        ]
        return shapes[np.array(touches, np.bool_)]

    def _frame(self, placement: Placement) -> tuple[Array, Array]:
        pose = placement.pose
        return pose.cam_xpos[self._index], pose.cam_xmat[self._index].reshape(3, 3).T
