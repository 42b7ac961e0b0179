"""One game for the rollout loop: all lives, raw rewards."""

from typing import Any, ClassVar

import numpy as np

from rollbook.core.episode import Floats, Frames
from rollbook.core.errors import DataError
from rollbook.core.feature import Feature
from rollbook.core.task import Observation, Simulator, Transition
from rollbook.suites.atari.config import FRAMES_PER_SECOND, SCREEN, AtariConfig
from rollbook.suites.atari.environment import build_env


class PreprocessedGame(Simulator):
    """Observes `frames`, as the config says."""

    is_discrete = True
    _overrides: ClassVar[dict[str, Any]] = {}

    def __init__(self, **options: Any) -> None:
        config = AtariConfig.parse(options)
        self.options = config.model_dump(mode="json")
        self.task, self.fps = config.env_id, max(FRAMES_PER_SECOND // config.max_skip, 1)
        self._env: Any = build_env(config.model_copy(update=self._overrides))
        space: Any = self._env.action_space
        self._choices = int(space.n)
        self.features = self._observed() | {
            "action": Feature("vector", np.float32, (1,), low=(0,), high=(self._choices - 1,))
        }

    def reset(self, seed: int) -> Observation:
        """Start the game that belongs to `seed`."""
        return self._observe(self._env.reset(seed=seed)[0])

    def step(self, action: Floats) -> Transition:
        """Hold the action whose number is `action[0]`."""
        if action[0] not in range(self._choices):
            raise DataError(f"the action {action[0]} is not one of the game's")
        frames, _, terminated, truncated, info = self._env.step(int(action[0]))
        is_over, is_cut = bool(terminated or truncated), bool(truncated and not terminated)
        return Transition(self._observe(frames), info["raw_reward"], None, is_over, is_cut)

    def close(self) -> None:
        """Free the emulator."""
        self._env.close()

    def _observed(self) -> dict[str, Feature]:
        return {"frames": Feature("vector", np.uint8, self._env.observation_space.shape)}

    def _observe(self, frames: Frames) -> Observation:
        return {"frames": frames}


class RawGame(PreprocessedGame):
    """Observes the console's memory, and the screen in full colour and size."""

    _overrides: ClassVar = {"gray_scale": False, "resize": "none", "frame_stack": 1}

    def _observed(self) -> dict[str, Feature]:
        screen = Feature.image(SCREEN, *self._env.observation_space.shape[:2])
        return {"ram": Feature("vector", np.uint8, (128,)), SCREEN: screen}

    def _observe(self, frames: Frames) -> Observation:
        return {"ram": self._env.unwrapped.ale.getRAM(), SCREEN: frames}
