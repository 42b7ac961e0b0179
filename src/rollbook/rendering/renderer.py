"""The choice between the back ends."""

import mujoco

from rollbook.rendering.backend import Backend
from rollbook.rendering.changing import ChangingRenderer
from rollbook.rendering.config import RenderConfig


def make_renderer(
    model: mujoco.MjModel, config: RenderConfig, workers: int = 1, episodes: int = 1
) -> Backend:
    """Start the back end that `config` names.

    Args:
        model: What is drawn, for poses that carry no model of their own.
        config: The back end, cameras and modalities.
        workers: The number of threads.
        episodes: How many episodes are drawn in turn, which decides how much is cached.

    """

    def start(model: mujoco.MjModel) -> Backend:
        if config.backend == "cpu":
            from rollbook.rendering.cpu.backend import CpuRenderer

            return CpuRenderer(model, config, workers, episodes)
        from rollbook.rendering.mujoco_backend import MujocoRenderer

        return MujocoRenderer(model, config, workers)

    return ChangingRenderer(model, config, start, episodes)
