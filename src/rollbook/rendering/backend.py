"""The interface of a rendering back end."""

from collections.abc import Sequence
from typing import Protocol

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.rendering.config import RenderConfig
from rollbook.rendering.looks import LookContext
from rollbook.rendering.pose import Pose


class Backend(Protocol):
    """Draws poses of one model through the cameras of one `RenderConfig`."""

    model: mujoco.MjModel  # its colours, sizes, lights and lenses are read anew for each pose

    def draw(self, poses: Sequence[Pose], contexts: Sequence[LookContext] = ()) -> dict[str, Array]:
        """Give the arrays of `empty_pictures`, the way up that `env.render()` has them."""

    def close(self) -> None:
        """Free what the back end holds."""


def empty_pictures(config: RenderConfig, count: int) -> dict[str, Array]:
    """Allocate each camera's colours, (N, H, W, 3), and the arrays of its other modalities."""
    arrays: dict[str, Array] = {}
    for name in config.all_cameras:
        size = (count, *config.size_of(name))
        if "rgb" in config.modalities or name in config.cloud_cameras:
            arrays[name] = np.empty((count, 3, *size[1:]), np.uint8).transpose(0, 2, 3, 1)
        if config.is_3d:
            arrays[f"{name}_depth"] = np.empty(size, np.float32)
            arrays[f"{name}_segmentation"] = np.empty(size, np.int16)
            arrays[f"{name}_intrinsics"] = np.empty((count, 3, 3), np.float32)
            arrays[f"{name}_extrinsics"] = np.empty((count, 4, 4), np.float32)
    return arrays
