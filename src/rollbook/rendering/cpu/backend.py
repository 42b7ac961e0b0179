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
from rollbook.rendering.looks import Occasion
from rollbook.rendering.pose import Pose
from rollbook.rendering.sight import Sight

_FAST_SHADOW_SIDE = 1024
_MOST_LOOKS_KEPT = 8
_LISTED_AT_ONCE = 8


class CpuRenderer:
    """A frame depends on its pose alone: not on the thread, nor on the frames before it."""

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

    def draw(self, poses: Sequence[Pose], occasions: Sequence[Occasion] = ()) -> dict[str, Array]:
        """See `Backend`."""
        out = empty_pictures(self._config, len(poses))
        # Listing a few poses in a row keeps Python's code in the cache, which drawing flushes.
        share = min(-(-len(poses) // len(self._workers)), _LISTED_AT_ONCE) or 1
        waiting = iter(range(0, len(poses), share))  # shared: each thread takes the next when free

        def work(worker: tuple[Lister, Painter]) -> None:
            for first in waiting:
                rows = range(len(poses))[first : first + share]
                listed = [
                    _list(worker[0], poses[row], occasions[row] if occasions else Occasion())
                    for row in rows
                ]
                for row, (sights, listing) in zip(rows, listed, strict=True):
                    self._draw(
                        worker[1], sights, listing, {name: each[row] for name, each in out.items()}
                    )

        list(self._pool.map(work, self._workers))
        return out

    def close(self) -> None:
        """End the threads."""
        self._pool.shutdown()

    def _draw(
        self,
        painter: Painter,
        sights: Mapping[str, Sight],
        listing: Listing,
        out: Mapping[str, Array],
    ) -> None:
        painter.place(listing)
        viewers = {
            name: Viewer(name, sight, self._is_fixed[name]) for name, sight in sights.items()
        }
        if coloured := [name for name in viewers if name in out]:
            painter.paint(
                [viewers[n] for n in coloured], [out[n].transpose(2, 0, 1) for n in coloured]
            )
        for name, viewer in viewers.items() if self._config.is_3d else ():
            painter.survey(viewer, self._label, out[f"{name}_depth"], out[f"{name}_segmentation"])
            out[f"{name}_intrinsics"][:] = viewer.sight.intrinsics
            out[f"{name}_extrinsics"][:] = viewer.sight.extrinsics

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


def _list(lister: Lister, pose: Pose, occasion: Occasion) -> tuple[dict[str, Sight], Listing]:
    sights = lister.take(pose, occasion)
    lister.show(*next(iter(sights.items())))
    return sights, lister.listing()
