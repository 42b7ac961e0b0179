"""The cpu back end: whole poses go to threads, each with buffers of its own."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import mujoco

from rollbook.core.episode import Array
from rollbook.rendering.backend import empty_pictures
from rollbook.rendering.config import FREE_CAMERA, RenderConfig
from rollbook.rendering.cpu.assets import Assets
from rollbook.rendering.cpu.painter import Painter, Viewer
from rollbook.rendering.lister import Lister
from rollbook.rendering.listing import Bodies, Listing
from rollbook.rendering.looks import LookContext
from rollbook.rendering.pose import Pose
from rollbook.rendering.viewpoint import Viewpoint

_FAST_SHADOW_SIDE = 1024
_MOST_LOOKS_KEPT = 8
_LISTED_AT_ONCE = 8


class CpuRenderer:
    """Draws poses on threads. A frame depends on neither its thread nor earlier frames."""

    def __init__(
        self, model: mujoco.MjModel, config: RenderConfig, workers: int = 1, episodes: int = 1
    ) -> None:
        self.model, self._config, self._bodies = model, config, Bodies(model)
        # Texels about as small as the pixels that show them.
        side = (
            1280 if max(max(config.size_of(name)) for name in config.all_cameras) <= 384 else 4096
        )
        side = _FAST_SHADOW_SIDE if config.quality == "fast" else side
        assets, scenes = Assets(model, side), min(episodes, _MOST_LOOKS_KEPT)
        self._workers = [(Lister(model, config), Painter(assets, scenes)) for _ in range(workers)]
        self._is_fixed = {name: self._workers[0][0].is_fixed(name) for name in config.all_cameras}
        self._pool = ThreadPoolExecutor(workers)

    def draw(self, poses: Sequence[Pose], contexts: Sequence[LookContext] = ()) -> dict[str, Array]:
        """Draw each pose through each camera, into the arrays of `empty_pictures`."""
        out = empty_pictures(self._config, len(poses))
        # Listing a few poses in a row keeps Python's code in the cache, which drawing flushes.
        share = min(-(-len(poses) // len(self._workers)), _LISTED_AT_ONCE) or 1
        waiting = iter(range(0, len(poses), share))  # shared: each thread takes the next when free

        def work(worker: tuple[Lister, Painter]) -> None:
            for first in waiting:
                rows = range(len(poses))[first : first + share]
                listed = [
                    _list(worker[0], poses[row], contexts[row] if contexts else LookContext())
                    for row in rows
                ]
                for row, (viewpoints, listing) in zip(rows, listed, strict=True):
                    self._draw(
                        worker[1],
                        viewpoints,
                        listing,
                        {name: array[row] for name, array in out.items()},
                    )

        list(self._pool.map(work, self._workers))
        return out

    def close(self) -> None:
        """End the threads."""
        self._pool.shutdown()

    def _draw(
        self,
        painter: Painter,
        viewpoints: Mapping[str, Viewpoint],
        listing: Listing,
        out: Mapping[str, Array],
    ) -> None:
        painter.place(listing)
        viewers = {
            name: Viewer(name, viewpoint, self._is_fixed[name])
            for name, viewpoint in viewpoints.items()
        }
        if coloured := [name for name in viewers if name in out]:
            painter.paint(
                [viewers[n] for n in coloured], [out[n].transpose(2, 0, 1) for n in coloured]
            )
        if not self._config.is_3d:
            return
        for name, viewer in viewers.items():
            painter.survey(viewer, self._label, out[f"{name}_depth"], out[f"{name}_segmentation"])
            out[f"{name}_intrinsics"][:] = viewer.viewpoint.intrinsics
            out[f"{name}_extrinsics"][:] = viewer.viewpoint.extrinsics

    def _label(self, geoms: Array) -> tuple[Array, Array]:
        is_hidden = self._bodies.markers(geoms) & (not self._config.markers_in_depth)
        return self._bodies.ids(geoms), is_hidden


def load_kernels() -> None:
    """Draw a ball, so that the compiled code is in memory."""
    model = mujoco.MjModel.from_xml_string(
        "<mujoco><worldbody><light/><geom size='1'/></worldbody></mujoco>"
    )
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    with closing(CpuRenderer(model, RenderConfig(cameras=(FREE_CAMERA,), size=(8, 8)))) as renderer:
        renderer.draw([Pose.of(data)])


def _list(lister: Lister, pose: Pose, context: LookContext) -> tuple[dict[str, Viewpoint], Listing]:
    viewpoints = lister.take(pose, context)
    lister.show(*next(iter(viewpoints.items())))
    return viewpoints, lister.listing()
