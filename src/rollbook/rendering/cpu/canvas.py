"""One picture in the making: the buffers, and the kernels in the order that they run."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.kernels.lanes import WIDTH, aligned
from rollbook.rendering.cpu import lighting as corners
from rollbook.rendering.cpu import shading
from rollbook.rendering.cpu.raster import Rect
from rollbook.rendering.cpu.scene import Scene
from rollbook.rendering.cpu.shading import SAMPLES, Fragments
from rollbook.rendering.cpu.shadows import ALL_SHADOWS, NO_SHADOWS, ShadowMap
from rollbook.rendering.cpu.surface import Surface
from rollbook.rendering.cpu.views import Lighting, View

# OpenGL's usual four samples, as (x, y) from a pixel's top left.
_SAMPLE_PLACES = [(0.375, 0.875), (0.875, 0.625), (0.125, 0.375), (0.625, 0.125)]
_NO_IDS = (0, 0)
_FROM_BEHIND = 0.3  # how opaque MuJoCo makes the back of a plane


class Workspace:
    """What shading needs only while it runs. Canvases share one, which then stays in the cache."""

    def __init__(self, scene: Scene) -> None:
        self.lit = corners.Lit.of(WIDTH * len(scene.blocks.shape))
        self.fragments = _fragments(0)

    def make_room(self, samples: int) -> None:
        """Allow for the worst case. The system backs only the part that gets used."""
        if len(self.fragments.place) < samples + WIDTH:
            self.fragments = _fragments(samples + WIDTH)


def _fragments(count: int) -> Fragments:
    kinds = [np.int32] * (len(Fragments._fields) - 1) + [np.float32]
    return Fragments._make(aligned((count,), kind) for kind in kinds)


class Canvas:
    """Samples and the sums of their colours."""

    def __init__(self, scene: Scene, size: tuple[int, int], space: Workspace | None = None) -> None:
        self._scene, self._space = scene, space or Workspace(scene)
        places = (
            _SAMPLE_PLACES if scene.model.vis.quality.offsamples > 1 else [(0.5, 0.5)] * SAMPLES
        )
        self.surface = Surface(scene, size, places, farthest=1 / scene.far, has_ids=True)
        self.sums = np.zeros(self.surface.padded_size, np.int32)
        self._all_ids = scene.triangle_ids(0, len(scene.frames) - 1)
        self._space.make_room(self.sums.size * SAMPLES)
        self._count = 0

    def no_marks(self) -> Array:
        """Make an empty set of pixels."""
        return np.zeros(self.sums.shape, np.bool_)

    def mark(self, rect: Rect, ids: tuple[int, int], marks: Array) -> Array:
        """Add to `marks` the pixels within `rect` that show any of the triangles `ids`."""
        shading.mark_pixels(self.surface.target.ids, rect, ids, marks)
        return marks

    def shade(
        self,
        view: View,
        lighting: Lighting,
        marks: Array,
        shadows: Sequence[ShadowMap] = (),
        reflection: Array | None = None,
    ) -> None:
        """Colour the marked pixels anew from their samples."""
        used = self._list(self.surface.screen, marks, self._all_ids)
        if not shadows:
            self._colour(view, lighting, used, NO_SHADOWS, reflection)
        for number, shadow in enumerate(shadows):  # the first pass also has the lights without any
            skipped = (
                ~(1 << shadow.light) if number else sum(1 << other.light for other in shadows[1:])
            )
            lit = lighting._replace(
                shadow_light=shadow.light,
                to_shadow=shadow.view.to_screen,
                skipped=skipped,
                adds=number > 0,
            )
            self._colour(view, lit, used, shadow.depth, None if number else reflection)
        shading.sum_fragments(self._space.fragments, self._count, self.sums)

    def sunlit(
        self, view: View, lighting: Lighting, shadow: ShadowMap, reflection: Array | None
    ) -> Fragments:
        """Give the lit ones of the last fragments, with the colour that a shadow would take."""
        lit, count = self.last_fragments(), self._count
        blocked = lighting._replace(shadow_light=shadow.light, to_shadow=shadow.view.to_screen)
        self._colour(
            view, blocked, np.unique(lit.triangle).astype(np.int64), ALL_SHADOWS, reflection
        )
        loss = (lit.colour - self.last_fragments().colour) * lit.samples
        kept = np.flatnonzero(loss[:count])
        return Fragments._make(
            np.pad(column[kept], (0, -len(kept) % WIDTH)) for column in lit._replace(colour=loss)
        )

    def last_fragments(self) -> Fragments:
        """Copy the fragments that were shaded last, in whole blocks of lanes."""
        count = -(-self._count // WIDTH) * WIDTH
        return Fragments._make(field[:count].copy() for field in self._space.fragments)

    def add_transparent(
        self, view: View, lighting: Lighting, shapes: Array, marks: Array, reversed_planes: Array
    ) -> None:
        """Blend `shapes`, nearest first, into the marked pixels.

        MuJoCo draws them front to back and then back to front, and none takes a shadow.
        """
        if not len(shapes):
            return
        scene, drawn = self._scene, []
        extents = self.surface.extents(view, shapes)
        for shape in shapes[extents[:, 2] > extents[:, 0]].tolist():
            is_reversed, layers = shape in reversed_planes, []
            seen = view._replace(front=0.0) if is_reversed else view
            alpha = min(scene.alphas[shape] * (_FROM_BEHIND if is_reversed else 1), 1.0)
            if not alpha > 0:  # OpenGL clamps it to 0. robosuite hides its sites this way
                continue
            for rect in (
                self.surface.peel(seen, shape)
                if shape in scene.concave
                else [self.surface.draw(seen, np.array([shape]), keeps_depth=False)]
            ):
                self._colour(
                    view,
                    lighting,
                    self._list(rect, marks, scene.triangle_ids(shape, shape)),
                    NO_SHADOWS,
                    None,
                )
                layers.append((self.last_fragments(), self._count, alpha))
            drawn.append(layers[::-1])
        for layer in chain(*drawn, *drawn[::-1]):
            shading.blend_fragments(*layer, self.sums)

    def _list(self, rect: Rect, marks: Array, ids: tuple[int, int]) -> Array:
        """List the fragments, and give their triangles."""
        is_used = np.zeros(len(self._space.lit.slots), np.bool_)
        self._count = shading.list_fragments(
            self.surface.target.ids, rect, marks, ids, self._space.fragments, is_used
        )
        return is_used.nonzero()[0]

    def _colour(
        self,
        view: View,
        lighting: Lighting,
        used: Array,
        shadow_map: Floats,
        reflection: Array | None,
    ) -> None:
        scene = self._scene
        corners.light_triangles(
            scene.blocks,
            scene.materials,
            view,
            lighting,
            self.surface.screen,
            used,
            self._space.lit,
        )
        shading.shade_fragments(
            self._space.fragments,
            self._count,
            self._space.lit,
            scene.textures,
            shadow_map,
            _NO_IDS if reflection is None else scene.mirror_ids,
            self.sums if reflection is None else reflection,
            lighting.is_shadow_of_spot,
            lighting.adds,
        )
