"""Take one camera's picture. A fixed camera redraws only the pixels that differ from a backdrop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array, Frames
from rollbook.rendering.cpu import shading
from rollbook.rendering.cpu.canvas import Canvas, Workspace
from rollbook.rendering.cpu.haze import add_haze
from rollbook.rendering.cpu.scene import Scene
from rollbook.rendering.cpu.shadows import ShadowMap
from rollbook.rendering.cpu.views import Lighting, Placement, View
from rollbook.rendering.viewpoint import Viewpoint


class _Backdrop(NamedTuple):
    """The picture of the fixed shapes alone."""

    state: bytes
    sums: Array
    reflection: Array
    mirror_pixels: Array
    sunlit: list[shading.Fragments]  # for the one shadow map, if there is one


class Camera:
    """A camera and its canvases: one for what it sees, one for what the mirror shows it."""

    def __init__(
        self, scene: Scene, size: tuple[int, int], space: Workspace, *, is_fixed: bool
    ) -> None:
        self._scene, self._size = scene, size
        # A backdrop follows the shadows of one light, and the reflections in a fixed mirror.
        is_simple = len(scene.shadow_lights) < 2 and scene.mirror not in scene.moving.tolist()
        self._has_backdrop = is_fixed and is_simple
        self._canvas, self._reflection = Canvas(scene, size, space), Canvas(scene, size, space)
        self._everywhere = self._canvas.no_marks()
        self._everywhere[:, : size[1]] = True
        self._opaque = np.concatenate([scene.fixed, scene.moving])
        self._is_solid = ~scene.is_plane
        self._backdrop: _Backdrop | None = None

    def prepare(
        self, placement: Placement, viewpoint: Viewpoint, shadows: Sequence[ShadowMap]
    ) -> None:
        """Renew the backdrop if need be. `shadows` must hold the fixed shapes alone."""
        if not self._has_backdrop:
            return
        state = placement.fixed_state + viewpoint.state + bytes([placement.has_shapes_under_mirror])
        if self._backdrop is not None and self._backdrop.state == state:
            return
        self._backdrop = None
        scene, canvas, reflection = self._scene, self._canvas, self._reflection
        mirror_pixels = self._paint(
            placement,
            viewpoint,
            shadows,
            scene.fixed,
            scene.transparent[:0],
            placement.planes_facing_away(viewpoint.eye),
        )
        canvas.surface.save()
        reflection.surface.save()
        sums = canvas.sums.copy(), reflection.sums.copy()
        view = placement.camera_view(viewpoint)
        lighting = placement.lighting(viewpoint.eye, viewpoint.axes[2], 1.0)
        reflects = mirror_pixels.any() and placement.mirrored(viewpoint)
        sunlit = [
            canvas.sunlit(view, lighting, shadow, reflection.sums if reflects else None)
            for shadow in shadows
        ]
        self._backdrop = _Backdrop(state, *sums, mirror_pixels, sunlit)

    def take(
        self, placement: Placement, viewpoint: Viewpoint, shadows: Sequence[ShadowMap], out: Frames
    ) -> None:
        """Write the picture to `out`, (3, H, W)."""
        scene = self._scene
        shapes = scene.moving if self._backdrop else self._opaque
        away = placement.planes_facing_away(viewpoint.eye)
        transparent = np.union1d(scene.transparent, away) if away.size else scene.transparent
        self._paint(
            placement,
            viewpoint,
            shadows,
            shapes,
            placement.nearest_first(transparent, viewpoint.eye),
            away,
        )
        shading.average(self._canvas.sums, out)
        if scene.has_horizon and len(scene.sky) and placement.listing.has("HAZE"):
            add_haze(placement, viewpoint, self._canvas.surface.target.depth, out)

    def _paint(
        self,
        placement: Placement,
        viewpoint: Viewpoint,
        shadows: Sequence[ShadowMap],
        shapes: Array,
        transparent: Array,
        away: Array,
    ) -> Array:
        """Draw over the backdrop, or from nothing without one. Give the pixels of the mirror."""
        scene, canvas, backdrop = self._scene, self._canvas, self._backdrop
        view = placement.camera_view(viewpoint)
        shapes = np.setdiff1d(shapes, away) if away.size else shapes
        if backdrop:
            canvas.surface.restore()
            canvas.sums[:] = backdrop.sums
            stale = self._draw(canvas, view, shapes)
            for shadow, sunlit in zip(shadows, backdrop.sunlit, strict=True):
                shading.darken(sunlit, shadow.depth, shadow.moving, canvas.sums)
            mirror_pixels = backdrop.mirror_pixels
        else:
            hidden = self._draw_all(view, viewpoint, shapes)
            stale, mirror_pixels = self._everywhere, canvas.no_marks()
            if scene.mirror is not None and scene.mirror not in hidden:
                canvas.mark(canvas.surface.screen, scene.mirror_ids, mirror_pixels)
        lighting, reflection = placement.lighting(viewpoint.eye, viewpoint.axes[2], 1.0), None
        if mirror_pixels.any() and (image := placement.mirrored(viewpoint)):
            lit = partial(placement.lighting, image.eye, viewpoint.axes[2], scene.reflectance)
            mirrored = placement.camera_view(image, is_mirrored=True)
            reflection = self._reflect(mirrored, lit, shapes, transparent, mirror_pixels, away)
            if backdrop and reflection is not backdrop.reflection:
                stale |= reflection != backdrop.reflection
        canvas.shade(view, lighting, stale, shadows, reflection)
        canvas.add_transparent(view, lighting, transparent, self._everywhere, away)
        return mirror_pixels

    def _draw_all(self, view: View, viewpoint: Viewpoint, shapes: Array) -> list[int]:
        """Draw planes and the sky last, and only where they show. List the planes that do not."""
        scene, surface = self._scene, self._canvas.surface
        surface.clear()
        self._canvas.sums.fill(0)
        if viewpoint.is_orthographic:
            surface.draw(view, np.concatenate([shapes, scene.sky]))
            return []
        surface.draw(view, shapes[self._is_solid[shapes]])
        hidden = [
            plane
            for plane in shapes[~self._is_solid[shapes]].tolist()
            if not surface.draw_behind(view, np.array([plane]), view.depth_of_plane(plane))
        ]
        surface.draw_behind(
            view, scene.sky, (0.0, 0.0, (4 if scene.has_horizon else 1.001) / scene.far)
        )
        return hidden

    def _reflect(
        self,
        view: View,
        light: Callable[[], Lighting],
        shapes: Array,
        transparent: Array,
        pixels: Array,
        away: Array,
    ) -> Array:
        """Give the sums that the mirror adds at its `pixels`: the view from the camera's image."""
        canvas, backdrop, mirror = self._reflection, self._backdrop, self._scene.mirror
        shapes, transparent = (
            self._touching(pixels, view, some[some != mirror]) for some in (shapes, transparent)
        )
        if backdrop:
            if not len(shapes) + len(transparent):
                return backdrop.reflection
            canvas.surface.restore()
            canvas.sums[:] = backdrop.reflection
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
        canvas.shade(view, lighting := light(), stale)
        canvas.add_transparent(view, lighting, transparent, pixels, away)
        return canvas.sums

    def _draw(self, canvas: Canvas, view: View, shapes: Array) -> Array:
        """Draw moving shapes, and give the pixels that show them."""
        rect = canvas.surface.draw(view, shapes)
        ids = self._scene.triangle_ids(shapes[0], shapes[-1]) if len(shapes) else (0, 0)
        return canvas.mark(rect, ids, canvas.no_marks())

    def _touching(self, pixels: Array, view: View, shapes: Array) -> Array:
        if not len(shapes):
            return shapes
        rects = self._reflection.surface.extents(view, shapes).tolist()
        touches = [
            right > left and pixels[top:bottom, left:right].any()
            for left, top, right, bottom in rects
        ]
        return shapes[np.array(touches, np.bool_)]
