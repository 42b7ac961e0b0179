"""The MuJoCo model of an environment that has one, as rollbook's renderers need it."""

import re
import sys
from typing import Any

from rollbook.core.errors import UsageError
from rollbook.rendering.config import FREE_CAMERA

# What a renderer reads once, and a pose does not carry.
_LOOKS = ("geom_rgba", "geom_size", "geom_matid", "site_rgba", "site_size", "mat_rgba")


class MujocoScene:
    """`model` is None for an environment without one."""

    def __init__(self, env: Any) -> None:
        mujoco = sys.modules.get("mujoco")  # an environment with a model has imported it
        self._env, self.model = env, None
        self.cameras: list[str] = []
        if mujoco and isinstance(getattr(env, "model", None), mujoco.MjModel):
            self.model, self._scratch = env.model, mujoco.MjData(env.model)
            self._first_looks = self._looks()
            names = (env.model.camera(index).name for index in range(env.model.ncam))
            usable = (name for name in names if re.fullmatch(r"\w[\w.-]*", name, re.ASCII))
            self.cameras = list(dict.fromkeys([*usable, FREE_CAMERA]))

    def pose(self, task: str) -> Any:
        """Take a snapshot of the present state."""
        from rollbook.rendering.pose import Pose, place

        env, data = self._env, self._env.data
        if self._looks() != self._first_looks:
            raise UsageError(
                f"{task} changes the colours or sizes of its model, which rollbook's renderers "
                "would miss; use the camera `image`, its own render()"
            )
        place(env.model, data, self._scratch)
        # Gymnasium-Robotics moves its goal marker only when it draws, and then runs the physics.
        if hasattr(env, "_render_callback"):
            env.data = self._scratch
            try:
                env._render_callback()
            finally:
                env.data = data
        return Pose.of(self._scratch)

    def _looks(self) -> bytes:
        return b"".join(getattr(self._env.model, name).tobytes() for name in _LOOKS)
