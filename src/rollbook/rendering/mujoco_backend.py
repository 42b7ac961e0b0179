"""The `mujoco` back end: MuJoCo's own OpenGL renderer."""

import copy
from collections.abc import Sequence

import mujoco
import numpy as np

from rollbook.core.episode import Frames
from rollbook.rendering.config import FREE_CAMERA, RenderConfig
from rollbook.rendering.opengl import create_context
from rollbook.rendering.pose import Pose

_MAX_GEOMS = 1000
_FAST_SHADOW_SIZE = 1024


class MujocoRenderer:
    """At stock quality, gives the very pixels that `env.render()` gives."""

    def __init__(self, model: mujoco.MjModel, config: RenderConfig, workers: int = 1) -> None:
        height, width = self._size = config.size
        self._cameras = {name: _camera(model, name) for name in config.cameras}
        self._model = model = copy.copy(model)
        model.vis.global_.offwidth = max(model.vis.global_.offwidth, width)
        model.vis.global_.offheight = max(model.vis.global_.offheight, height)
        self._data = mujoco.MjData(model)
        self._scene = mujoco.MjvScene(model, _MAX_GEOMS)
        if config.quality == "fast":
            model.vis.quality.shadowsize = _FAST_SHADOW_SIZE
            self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._gl = create_context(width, height, workers)
        self._gl.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_150)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)

    def draw(self, poses: Sequence[Pose]) -> dict[str, Frames]:
        """Give each camera's frames, (N, H, W, 3)."""
        self._gl.make_current()
        frames = {name: np.empty((len(poses), *self._size, 3), np.uint8) for name in self._cameras}
        viewport = mujoco.MjrRect(0, 0, self._size[1], self._size[0])
        options, everything = mujoco.MjvOption(), mujoco.mjtCatBit.mjCAT_ALL
        for index, pose in enumerate(poses):
            pose.write_to(self._data)
            for name, camera in self._cameras.items():
                mujoco.mjv_updateScene(
                    self._model, self._data, options, None, camera, everything, self._scene
                )
                mujoco.mjr_render(viewport, self._scene, self._context)
                mujoco.mjr_readPixels(frames[name][index], None, viewport, self._context)
        return {name: bottom_up[:, ::-1] for name, bottom_up in frames.items()}

    def close(self) -> None:
        """Free the OpenGL context."""
        self._gl.make_current()
        self._context.free()
        self._gl.free()


def _camera(model: mujoco.MjModel, name: str) -> mujoco.MjvCamera:
    camera = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    if name != FREE_CAMERA or mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, name) >= 0:
        camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, model.camera(name).id
    return camera
