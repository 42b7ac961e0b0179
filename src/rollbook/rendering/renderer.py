"""What a back end offers, and the choice between them."""

from collections.abc import Sequence
from typing import Protocol

import mujoco

from rollbook.core.episode import Frames
from rollbook.rendering.config import RenderConfig
from rollbook.rendering.pose import Pose


class Renderer(Protocol):
    """Draws poses of one model through the cameras of one `RenderConfig`."""

    def draw(self, poses: Sequence[Pose]) -> dict[str, Frames]:
        """Give each camera's frames, (N, H, W, 3), the way up that `env.render()` gives them."""

    def close(self) -> None:
        """Free what the back end holds."""


def make_renderer(model: mujoco.MjModel, config: RenderConfig, workers: int = 1) -> Renderer:
    """Start the back end that `config` names, on at most `workers` cores."""
    if config.backend == "cpu":
        from rollbook.rendering.cpu.backend import CpuRenderer

        return CpuRenderer(model, config, workers)
    from rollbook.rendering.mujoco_backend import MujocoRenderer

    return MujocoRenderer(model, config, workers)
