"""The `Renderer` of the cpu back end: whole poses go to threads, each with buffers of its own."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np

from rollbook.core.episode import Frames
from rollbook.rendering.config import RenderConfig
from rollbook.rendering.cpu.camera import Camera
from rollbook.rendering.cpu.scene import Scene
from rollbook.rendering.cpu.shadows import ShadowMap
from rollbook.rendering.cpu.views import Placement
from rollbook.rendering.pose import Pose


class CpuRenderer:
    """A frame depends on its pose alone: not on the thread, nor on the frames before it."""

    def __init__(self, model: mujoco.MjModel, config: RenderConfig, workers: int = 1) -> None:
        self._config = config
        scene = Scene(model, config.cameras)
        self._painters = [_Painter(model, scene, config) for _ in range(workers)]
        self._pool = ThreadPoolExecutor(workers)

    def draw(self, poses: Sequence[Pose]) -> dict[str, Frames]:
        """Give each camera's frames, (N, H, W, 3)."""
        cameras = self._config.cameras
        planes = np.empty((len(cameras), len(poses), 3, *self._config.size), np.uint8)
        waiting = iter(list(enumerate(poses)))  # shared: each thread takes the next when free

        def work(painter: _Painter) -> None:
            for index, pose in waiting:
                painter.paint(pose, planes[:, index])

        list(self._pool.map(work, self._painters))
        return dict(zip(cameras, planes.transpose(0, 1, 3, 4, 2), strict=True))

    def close(self) -> None:
        """End the threads."""
        self._pool.shutdown()


class _Painter:
    def __init__(self, model: mujoco.MjModel, scene: Scene, config: RenderConfig) -> None:
        self._scene = scene
        stock_side = model.vis.quality.shadowsize
        reach = model.stat.extent * model.vis.map.shadowclip
        self._shadows = ShadowMap(scene, reach, min(_shadow_side(config), stock_side), stock_side)
        self._cameras = [
            Camera(model, scene, name, config.size, reflects=config.quality == "stock")
            for name in config.cameras
        ]

    def paint(self, pose: Pose, out: Frames) -> None:
        placement = Placement(self._scene, pose)
        self._shadows.draw_fixed(placement)
        for camera in self._cameras:
            camera.prepare(placement, self._shadows)
        self._shadows.add_moving()
        for camera, planes in zip(self._cameras, out, strict=True):
            camera.take(placement, self._shadows, planes)


def _shadow_side(config: RenderConfig) -> int:
    """Choose a shadow map whose texels are about as small as the pixels that show them."""
    if config.quality == "fast":
        return 1024
    return 2048 if max(config.size) <= 384 else 4096
