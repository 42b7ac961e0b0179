"""One camera's depth, and the shape that it sees, at the centre of each pixel."""

import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.kernels.compiler import kernel
from rollbook.rendering.cpu.scene import Scene
from rollbook.rendering.cpu.surface import Surface
from rollbook.rendering.cpu.views import Placement, View
from rollbook.rendering.listing import empty_depth
from rollbook.rendering.viewpoint import Viewpoint


class Survey:
    """Draws depth and labels. As in MuJoCo, transparent shapes are opaque, and there is no sky."""

    def __init__(
        self,
        scene: Scene,
        size: tuple[int, int],
        labels: Array,
        is_hidden: Array,
        *,
        is_fixed: bool,
    ) -> None:
        """`labels`, int16, and `is_hidden` have a value for each geom of the listing."""
        self._scene, self._state = scene, b""
        self._surface = Surface(scene, size, [(0.5, 0.5)], farthest=1 / scene.far, has_ids=True)
        self._empty = empty_depth(scene.model)
        # By block, and last for a pixel that shows none.
        self._labels = np.append(
            np.append(labels, -1)[scene.frames][scene.blocks.shape], -1
        ).astype(np.int16)
        shown = np.flatnonzero(~np.append(is_hidden, True)[scene.frames])
        stays, is_plane = np.isin(shown, scene.fixed) & is_fixed, scene.is_plane[shown]
        self._fixed, self._others = (
            (shown[some & ~is_plane], shown[some & is_plane]) for some in (stays, ~stays)
        )

    def take(
        self, placement: Placement, viewpoint: Viewpoint, depth: Floats, labels: Array
    ) -> None:
        """Write metres along the optical axis, and labels. For nothing: the far plane and -1."""
        surface, view, far = self._surface, placement.camera_view(viewpoint), self._scene.far
        if (
            any(map(len, self._fixed))
            and (state := placement.fixed_places + viewpoint.state) != self._state
        ):
            surface.clear()
            self._draw(view, viewpoint, *self._fixed)
            surface.save()
            self._state = state
        surface.restore()
        self._draw(view, viewpoint, *self._others)
        _read_out(
            surface.target.depth, surface.target.ids, self._labels, self._empty, depth, labels
        )
        if viewpoint.is_orthographic:
            depth[:] = far + 1 - far * surface.target.depth[:, : viewpoint.size[1]].astype(float)

    def _draw(self, view: View, viewpoint: Viewpoint, solids: Array, planes: Array) -> None:
        self._surface.draw(view, solids)
        for plane in planes.tolist():
            reach = (0.0, 0.0, np.inf) if viewpoint.is_orthographic else view.depth_of_plane(plane)
            self._surface.draw_behind(view._replace(front=0.0), np.array([plane]), reach)


@kernel
def _read_out(
    nearness: Floats,
    ids: Array,
    label_of_block: Array,
    empty: np.float32,
    depth: Floats,
    labels: Array,
) -> None:
    for y in range(len(depth)):
        near_row, id_row, depth_row = nearness[y], ids[y], depth[y]
        for x in range(len(depth_row)):
            depth_row[x] = empty if id_row[x] < 0 else np.float32(1) / near_row[x]
        for x in range(len(depth_row)):
            labels[y, x] = label_of_block[ids[y, x] >> 3]
