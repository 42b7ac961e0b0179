"""A depth buffer that can go back to a saved state, by copying only what was drawn over."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from rollbook.core.episode import Array
from rollbook.kernels.lanes import WIDTH, aligned
from rollbook.rendering.cpu import raster
from rollbook.rendering.cpu.raster import Rect
from rollbook.rendering.cpu.scene import Scene
from rollbook.rendering.cpu.views import View

NOTHING: Rect = (0, 0, 0, 0)
_MOST_LAYERS = 8


class Surface:
    """The nearest depth at each sample and, if `has_ids`, the triangle that it belongs to."""

    def __init__(
        self,
        scene: Scene,
        size: tuple[int, int],
        sample_places: ArrayLike,
        *,
        farthest: float,
        has_ids: bool,
        slope_bias: float = 0.0,
    ) -> None:
        self._scene, self._farthest = scene, farthest
        self.screen: Rect = (0, 0, size[1], size[0])
        # An odd number of blocks: rows a power of two apart would share a few sets of the cache.
        self.padded_size = (size[0], (-(-size[1] // WIDTH) | 1) * WIDTH)
        places = np.array(sample_places, np.float32)
        offsets = np.tile(places.T, WIDTH // len(places))
        offsets[0] += np.arange(WIDTH) // len(places)
        shape = (size[0], self.padded_size[1] * len(places))
        self.target = raster.Target(
            aligned(shape, np.float32),
            aligned(shape if has_ids else (0, 0), np.int32),
            np.ascontiguousarray(offsets),
            len(places),
            WIDTH // len(places),
            slope_bias,
            aligned((raster.SETUP_ROWS, WIDTH), np.float32),
            np.zeros((0, 0), np.int32),
        )
        self._ceiling = np.zeros_like(self.target.ids)
        self._saved: tuple[Array, Array] | None = None
        self._whole = self._drawn = (0, 0, self.padded_size[1], size[0])
        self.restore()

    def extents(self, view: View, shapes: Array, within: Rect | None = None) -> Array:
        """Give a `Rect` around each shape, (shapes, 4)."""
        rects = np.empty((len(shapes), 4), np.int64)
        raster.find_extents(self._scene.blocks, view, within or self.screen, shapes, rects)
        return rects

    def draw(
        self, view: View, shapes: Array, within: Rect | None = None, *, keeps_depth: bool = True
    ) -> Rect:
        """Rasterise `shapes`, and give a `Rect` around what may have changed."""
        rect = raster.rasterise(
            self._scene.blocks, view, within or self.screen, shapes, self.target, keeps_depth
        )
        if rect[2] <= rect[0]:
            return NOTHING
        before = rect if self._drawn == NOTHING else self._drawn
        left, top = map(min, rect[:2], before[:2])
        right, bottom = map(max, rect[2:], before[2:])
        self._drawn = (left, top, right, bottom)
        return rect

    def draw_behind(self, view: View, shapes: Array, plane: tuple[float, float, float]) -> bool:
        """Draw large `shapes` that lie at the depth `plane`, only where they are not yet hidden."""
        rect = raster.find_exposed(self.target, self.screen, plane)
        return rect[2] > rect[0] and self.draw(view, shapes, rect) != NOTHING

    def peel(self, view: View, shape: int) -> Iterator[Rect]:
        """Draw a concave shape that hides nothing, one layer of its triangles at a time."""
        whole, (first, stop) = self.target, self._scene.triangle_ids(shape, shape)
        for _ in range(_MOST_LAYERS):
            if (rect := self.draw(view, np.array([shape]), keeps_depth=False)) == NOTHING:
                break
            left, right = rect[0] * whole.samples & -WIDTH, rect[2] * whole.samples + WIDTH
            ids = whole.ids[area := np.s_[rect[1] : rect[3], left:right]]
            if not (is_own := (ids >= first) & (ids < stop)).any():
                break
            yield rect
            self._ceiling[area], ids[is_own] = ids * is_own, -1
            self.target = whole._replace(ceiling=self._ceiling)
        self.target = whole

    def save(self) -> None:
        """Make the present state the one that `restore` goes back to."""
        self._saved = self.target.depth.copy(), self.target.ids.copy()
        self._drawn = NOTHING

    def clear(self) -> None:
        """Forget the saved state, and all that was drawn."""
        if self._saved is not None:
            self._saved, self._drawn = None, self._whole
        self.restore()

    def restore(self) -> None:
        """Go back to the saved state, or to an empty one."""
        left, top, right, bottom = self._drawn
        if self._drawn == NOTHING:
            return
        if self._saved and self.target.ids.size:
            raster.restore_changed(self.target, self._drawn, *self._saved)
            self._drawn = NOTHING
            return
        samples = self.target.samples  # a row is drawn in whole steps, so round outward
        area = slice(top, bottom), slice(left * samples & -WIDTH, right * samples + WIDTH)
        depth, ids = (self._farthest, -1) if self._saved is None else (s[area] for s in self._saved)
        self.target.depth[area], self.target.ids[area] = depth, ids
        self._drawn = NOTHING
