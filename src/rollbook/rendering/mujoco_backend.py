"""The `mujoco` back end: MuJoCo's own OpenGL renderer."""

import copy
from collections.abc import Sequence

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.rendering.backend import empty_pictures
from rollbook.rendering.config import RenderConfig
from rollbook.rendering.lister import Lister
from rollbook.rendering.listing import Bodies, in_metres
from rollbook.rendering.looks import LookContext
from rollbook.rendering.opengl import create_context
from rollbook.rendering.pose import Pose

_FAST_SHADOW_SIZE = 1024
_AS_IDS = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]


class MujocoRenderer:
    """At stock quality, gives the very pixels that `env.render()` gives."""

    def __init__(self, model: mujoco.MjModel, config: RenderConfig, workers: int = 1) -> None:
        height, width = np.max(
            [config.size_of(name) for name in config.all_cameras], axis=0
        ).tolist()
        self.model, self._config = (model := copy.copy(model)), config
        model.vis.global_.offwidth = max(model.vis.global_.offwidth, width)
        model.vis.global_.offheight = max(model.vis.global_.offheight, height)
        if config.quality == "fast":
            model.vis.quality.shadowsize = _FAST_SHADOW_SIZE
        self._lister, self._bodies = Lister(model, config), Bodies(model)
        self._gl = create_context(width, height, workers)
        self._gl.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_150)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)

    def draw(self, poses: Sequence[Pose], contexts: Sequence[LookContext] = ()) -> dict[str, Array]:
        """Draw each pose through each camera, into the arrays of `empty_pictures`."""
        self._gl.make_current()
        out = empty_pictures(self._config, len(poses))
        for row, pose in enumerate(poses):
            context = contexts[row] if contexts else LookContext()
            for name, viewpoint in self._lister.take(pose, context).items():
                self._lister.show(name, viewpoint)
                if name in out:
                    out[name][row] = self._render(viewpoint.size, None)
                if self._config.is_3d:
                    depth, bodies = self._survey(viewpoint.size)
                    out[f"{name}_depth"][row], out[f"{name}_segmentation"][row] = depth, bodies
                    out[f"{name}_intrinsics"][row] = viewpoint.intrinsics
                    out[f"{name}_extrinsics"][row] = viewpoint.extrinsics
        return out

    def close(self) -> None:
        """Free the OpenGL context."""
        self._gl.make_current()
        self._context.free()
        self._gl.free()

    def _render(self, size: tuple[int, int], depth: Array | None) -> Array:
        viewport, colours = mujoco.MjrRect(0, 0, *size[::-1]), np.empty((*size, 3), np.uint8)
        mujoco.mjr_render(viewport, self._lister.memory.scene, self._context)
        mujoco.mjr_readPixels(colours, depth, viewport, self._context)
        return colours[::-1]

    def _survey(self, size: tuple[int, int]) -> tuple[Array, Array]:
        """Give the depth and the body at each pixel's centre."""
        memory = self._lister.memory
        is_hidden = self._bodies.markers(memory.geoms) & (not self._config.markers_in_depth)
        memory.geoms["segid"] = np.where(is_hidden, -1, np.arange(len(is_hidden)))
        memory.scene.flags[_AS_IDS] = True
        numbers = self._render(size, nearness := np.empty(size, np.float32)) @ [1, 2**8, 2**16]
        memory.scene.flags[_AS_IDS] = False
        depth = in_metres(self.model, nearness[::-1])
        return depth, np.append(-1, self._bodies.ids(memory.geoms))[numbers]
