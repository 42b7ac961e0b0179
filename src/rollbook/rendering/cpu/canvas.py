"""One picture in the making: the buffers, and the kernels in the order that they run."""

import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.core.kernels.lanes import WIDTH, aligned
from rollbook.rendering.cpu import lighting as corners
from rollbook.rendering.cpu import shading
from rollbook.rendering.cpu.raster import Rect
from rollbook.rendering.cpu.scene import Scene
from rollbook.rendering.cpu.shading import SAMPLES, Fragments
from rollbook.rendering.cpu.shadows import NO_SHADOWS
from rollbook.rendering.cpu.surface import Surface
from rollbook.rendering.cpu.views import Lighting, View

# OpenGL's usual four samples, as (x, y) from a pixel's top left.
_SAMPLE_PLACES = [(0.375, 0.875), (0.875, 0.625), (0.125, 0.375), (0.625, 0.125)]
_NO_IDS = (0, 0)


class Canvas:
    """Samples and the sums of their colours."""

    def __init__(self, scene: Scene, size: tuple[int, int]) -> None:
        self._scene = scene
        self.surface = Surface(scene, size, _SAMPLE_PLACES, farthest=1 / scene.far, has_ids=True)
        self.sums = np.zeros(self.surface.padded_size, np.int32)
        self._all_ids = scene.triangle_ids(0, len(scene.frames) - 1)
        # Sized for the worst case. The system backs only the part that gets used.
        most = self.sums.size * SAMPLES + WIDTH
        kinds = [np.int32] * (len(Fragments._fields) - 1) + [np.float32]
        self._fragments = Fragments._make(np.zeros(most, kind) for kind in kinds)
        blocks = len(scene.blocks.shape)
        self._tables = aligned((blocks, corners.ROWS, WIDTH), np.float32)
        self._slot_of_block = np.zeros(blocks, np.int32)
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
        shadow_map: Floats = NO_SHADOWS,
        reflection: Array | None = None,
    ) -> None:
        """Colour the marked pixels anew from their samples."""
        self._colour(
            view, lighting, self.surface.screen, marks, self._all_ids, shadow_map, reflection
        )
        shading.sum_fragments(self._fragments, self._count, self.sums)

    def last_fragments(self) -> Fragments:
        """Copy the fragments that were shaded last, in whole blocks of lanes."""
        count = -(-self._count // WIDTH) * WIDTH
        return Fragments._make(field[:count].copy() for field in self._fragments)

    def add_transparent(self, view: View, lighting: Lighting, shapes: Array, marks: Array) -> None:
        """Blend `shapes`, nearest first, into the marked pixels.

        MuJoCo draws them front to back and then back to front, and none takes a shadow.
        """
        layers = []
        unshadowed = lighting._replace(shadow_light=-1)
        for index, shape in enumerate(shapes):
            rect = self.surface.draw(view, shapes[index : index + 1], keeps_depth=False)
            ids = self._scene.triangle_ids(shape, shape)
            self._colour(view, unshadowed, rect, marks, ids, NO_SHADOWS, None)
            layers.append((self.last_fragments(), self._count, self._scene.alphas[shape]))
        for layer in layers + layers[::-1]:
            shading.blend_fragments(*layer, self.sums)

    def _colour(
        self,
        view: View,
        lighting: Lighting,
        rect: Rect,
        marks: Array,
        ids: tuple[int, int],
        shadow_map: Floats,
        reflection: Array | None,
    ) -> None:
        scene, surface = self._scene, self.surface
        is_used = np.zeros(len(self._slot_of_block), np.bool_)
        self._count = shading.list_fragments(
            surface.target.ids, rect, marks, ids, self._fragments, is_used
        )
        used = np.flatnonzero(is_used)
        self._slot_of_block[used] = np.arange(len(used))
        corners.light_blocks(
            scene.blocks, scene.materials, view, lighting, surface.screen, used, self._tables
        )
        mirror_ids = _NO_IDS
        if reflection is not None and scene.mirror is not None:
            mirror_ids = scene.triangle_ids(scene.mirror, scene.mirror)
        shading.shade_fragments(
            self._fragments,
            self._count,
            self._slot_of_block,
            self._tables,
            scene.textures,
            shadow_map,
            mirror_ids,
            self.sums if reflection is None else reflection,
        )
