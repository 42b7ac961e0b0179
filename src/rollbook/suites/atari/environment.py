"""One game with the usual preprocessing."""

from typing import Any, SupportsFloat

import ale_py
import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from rollbook.core.episode import Frames
from rollbook.core.errors import UsageError
from rollbook.suites.atari.config import MAX_NOOPS, AtariConfig, tenth

gym.register_envs(ale_py)
ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # or it prints a banner

Env = gym.Env[Any, Any]


def make_env(
    env_id: str = "ALE/SpaceInvaders-v5",
    gray_scale: bool = True,
    resize: bool | int | tuple[int, int] = True,
    frame_stack: int = 4,
    reward_clip: bool | str = True,
    noop_reset: bool = True,
    max_skip: int = 4,
    **more: Any,
) -> Env:
    """Make a game. Observations are uint8 (stack, H, W, 3), less the axes that are turned off.

    A step's `info` has the `raw_reward`, and the `score` so far.

    Args:
        env_id: Any game of ale-py.
        gray_scale: Observe grey frames.
        resize: True for 84x84, one side, (height, width), or False for the screen's own size.
        frame_stack: Frames in an observation.
        reward_clip: True divides rewards by 10, "clip" clips them to [-1, 1], False leaves them.
        noop_reset: Start a game after 1 to 30 idle frames, by its seed.
        max_skip: Frames that an action lasts.
        **more: Any of `sticky_actions`, `mode`, `difficulty` and `max_frames`.

    """
    options = {
        "env_id": env_id,
        "gray_scale": gray_scale,
        "resize": resize,
        "frame_stack": frame_stack,
        "reward_clip": reward_clip,
        "noop_reset": noop_reset,
        "max_skip": max_skip,
    }
    return build_env(AtariConfig.parse(options | more, "make_env"))


def build_env(config: AtariConfig) -> Env:
    """Make the game that `config` describes."""
    try:
        env = gym.make(
            config.env_id,
            frameskip=1,  # v5 would skip 4 frames of its own, and add sticky actions
            repeat_action_probability=config.sticky_actions,
            obs_type="grayscale" if config.gray_scale else "rgb",
            mode=config.mode,
            difficulty=config.difficulty,
            max_num_frames_per_episode=config.max_frames,
            render_mode="rgb_array",
            disable_env_checker=True,
        )
    except RuntimeError as error:
        variant = f"mode {config.mode} and difficulty {config.difficulty}"
        raise UsageError(f"{config.env_id} cannot start with {variant}: {error}") from None
    env = SkipAndPool(env, config.max_skip, MAX_NOOPS * config.noop_reset)
    if config.resize != "none":
        env = wrappers.ResizeObservation(env, config.resize)
    if config.reward_clip == "clip":
        env = wrappers.ClipReward(env, -1, 1)
    elif config.reward_clip == "scale":
        env = wrappers.TransformReward(env, tenth)
    if config.frame_stack > 1:
        env = wrappers.FrameStackObservation(env, config.frame_stack)
    return env


class SkipAndPool(gym.Wrapper[Frames, Any, Frames, Any], gym.utils.RecordConstructorArgs):
    """Start with seeded no-ops, repeat each action, and give the brighter of its last two frames.

    gymnasium's `AtariPreprocessing` and `MaxAndSkipObservation` pool frames of the step before
    when a game ends in the middle of a step.
    """

    def __init__(self, env: Env, skip: int, max_noops: int) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, skip=skip, max_noops=max_noops)
        gym.Wrapper.__init__(self, env)
        self._skip, self._max_noops = skip, max_noops
        self._score = 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Frames, dict[str, Any]]:
        """Start a game. The number of no-ops comes from the environment's own generator."""
        frame, info = self.env.reset(seed=seed, options=options)
        game: Any = self.unwrapped
        if self._max_noops:
            # On the emulator itself: in a few games, action 0 is not the no-op.
            for _ in range(game.np_random.integers(1, self._max_noops + 1)):
                game.ale.act(ale_py.Action.NOOP)
                if game.ale.game_over():
                    game.ale.reset_game()
            frame = game.ale.getScreenGrayscale() if frame.ndim == 2 else game.ale.getScreenRGB()
            info |= {"episode_frame_number": game.ale.getEpisodeFrameNumber()}
            info |= {"frame_number": game.ale.getFrameNumber(), "lives": game.ale.lives()}
        self._score = 0.0
        return frame, info | {"raw_reward": 0.0, "score": 0.0}

    def step(self, action: Any) -> tuple[Frames, SupportsFloat, bool, bool, dict[str, Any]]:
        """Hold `action` for the skipped frames, or until the game ends."""
        total, frames = 0.0, []
        for _ in range(self._skip):
            frame, reward, terminated, truncated, info = self.env.step(action)
            frames.append(frame)
            total += float(reward)
            if terminated or truncated:
                break
        self._score += total
        info |= {"raw_reward": total, "score": self._score}
        return np.maximum(frames[-2:][0], frame), total, terminated, truncated, info
