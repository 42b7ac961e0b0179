"""What a back end offers, and the choice between them."""

from collections.abc import Sequence
from typing import Protocol

import mujoco

from rollbook.core.episode import Frames
from rollbook.envs.metaworld.catalogue import UPSIDE_DOWN_CAMERAS
from rollbook.envs.metaworld.pose import Pose
from rollbook.rendering.config import RenderConfig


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


def orient(frames: Frames, camera: str, orientation: str) -> Frames:
    """Turn raw frames, (N, H, W, 3), the way that `orientation` asks."""
    if orientation == "flip_vertical":
        return frames[:, ::-1]
    return frames[:, ::-1, ::-1] if is_turned(camera, orientation) else frames


def is_turned(camera: str, orientation: str) -> bool:
    """Say whether frames get half a turn, which unlike a flip keeps left and right true."""
    return orientation == "upright" and camera in UPSIDE_DOWN_CAMERAS
