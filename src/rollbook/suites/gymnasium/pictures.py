"""The MuJoCo model of an environment that has one, as rollbook's renderers need it."""

import re
import sys
from typing import Any

from rollbook.rendering.config import FREE_CAMERA


class MujocoScene:
    """`model` is the one that the environment starts with, or None if it has none."""

    def __init__(self, env: Any) -> None:
        mujoco = sys.modules.get("mujoco")  # an environment with a model has imported it
        self._env, self.model = env, None
        self.cameras: list[str] = []
        self._fields: Any = None  # of the model that was last posed
        if mujoco and isinstance(getattr(env, "model", None), mujoco.MjModel):
            self.model = env.model
            names = (env.model.camera(index).name for index in range(env.model.ncam))
            usable = (name for name in names if re.fullmatch(r"\w[\w.-]*", name, re.ASCII))
            self.cameras = list(dict.fromkeys([*usable, FREE_CAMERA]))

    def pose(self) -> Any:
        """Take a snapshot of the present state, and of the model, which the task may change."""
        import mujoco

        from rollbook.rendering.model_state import ModelFields
        from rollbook.rendering.pose import Pose, place

        env, data = self._env, self._env.data
        if self._fields is None or self._fields.model is not env.model:
            self._fields, self._scratch = ModelFields(env.model), mujoco.MjData(env.model)
        place(env.model, data, self._scratch)
        # Gymnasium-Robotics moves its goal marker only when it draws, and then runs the physics.
        if hasattr(env, "_render_callback"):
            env.data = self._scratch
            try:
                env._render_callback()
            finally:
                env.data = data
        return Pose.of(self._scratch, self._fields.read())
