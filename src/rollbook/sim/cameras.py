"""Take pictures of a task, alike for datasets, policies and videos."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from rollbook.core.episode import Frames
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.task import Simulator
from rollbook.rendering.config import MAIN_CAMERA, RenderConfig


class Shot(NamedTuple):
    """A moment, which can be drawn once the simulator has moved on."""

    pose: Any
    own: Frames | None  # the simulator's own picture


def view_of(simulator: Simulator, config: RenderConfig) -> RenderConfig:
    """Check the cameras against the simulator's, and put its main one in place of `main`."""
    known, task = simulator.cameras, simulator.task
    if not known:
        raise UsageError(
            f"{task} has neither a MuJoCo model nor a render(); give it `render: {{cameras: []}}`"
        )
    names = [known[0] if c == MAIN_CAMERA and c not in known else c for c in config.cameras]
    for name in names:
        if name not in known:
            raise UsageError(f"{task}: {unknown_name('camera', name, known)}")
    return config.model_copy(update={"cameras": tuple(dict.fromkeys(names))})


class Cameras:
    """The cameras of a `RenderConfig`, for any simulator of one task."""

    def __init__(self, simulator: Simulator, config: RenderConfig, workers: int = 1) -> None:
        self.view = view = view_of(simulator, config)
        self._own = simulator.own_camera if simulator.own_camera in view.cameras else None
        self._upside_down = simulator.upside_down if view.orientation == "upright" else ()
        self._renderer = None
        if drawn := tuple(name for name in view.cameras if name != self._own):
            from rollbook.rendering.renderer import make_renderer

            part = view.model_copy(update={"cameras": drawn})
            self._renderer = make_renderer(simulator.model, part, workers)

    def shoot(self, simulator: Simulator) -> Shot:
        """Note the simulator's present state."""
        pose = simulator.pose(self.view.goal_marker) if self._renderer else None
        return Shot(pose, _resized(simulator.draw(), self.view.size) if self._own else None)

    def draw(self, shots: Sequence[Shot]) -> dict[str, Frames]:
        """Give each camera's frames, (N, H, W, 3), the way up that `orientation` asks."""
        raw = self._renderer.draw([shot.pose for shot in shots]) if self._renderer else {}
        if self._own:
            raw[self._own] = np.array([shot.own for shot in shots])
        flip = -1 if self.view.orientation == "flip_vertical" else 1
        return {
            name: raw[name][:, ::-1, ::-1] if self.is_turned(name) else raw[name][:, ::flip]
            for name in self.view.cameras
        }

    def is_turned(self, camera: str) -> bool:
        """Say whether frames get half a turn, which unlike a flip keeps left and right true."""
        return camera in self._upside_down

    def close(self) -> None:
        """Free the renderer."""
        if self._renderer:
            self._renderer.close()


def _resized(frame: Frames, size: tuple[int, int]) -> Frames:
    return np.asarray(Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR))
