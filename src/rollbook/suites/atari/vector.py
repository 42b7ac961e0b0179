"""Many games at once, stepped in the background."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AsyncVectorEnv

from rollbook.core.episode import Array, Frames
from rollbook.suites.atari.config import MAX_FRAMES, MAX_NOOPS, AtariConfig
from rollbook.suites.atari.environment import build_env
from rollbook.suites.atari.tasks import roms


class Steps(NamedTuple):
    """What follows an action in each game. Each field is (games, ...)."""

    frames: Frames  # single frames, not stacks
    rewards: Array  # raw
    terminated: Array
    truncated: Array
    lives: Array


class VectorGames:
    """Games on ale-py's own threads, or where those will not do, in processes.

    The step after a game's end ignores its action, and gives the next game's first frame.
    """

    def __init__(self, config: AtariConfig, count: int, threads: int = 1) -> None:
        config = config.model_copy(update={"frame_stack": 1, "reward_clip": "none"})
        with build_env(config) as one:
            spaces: Any = one.observation_space, one.action_space
        self.frame_shape: tuple[int, ...] = spaces[0].shape
        self.actions = int(spaces[1].n)
        # ale-py's own has no variants of a game, and at its frame limit gives a stale frame.
        is_standard = config.mode is None and config.difficulty is None
        self.is_native = is_standard and config.max_frames == MAX_FRAMES
        self._envs: Any
        if not self.is_native:
            self._envs = AsyncVectorEnv([partial(build_env, config)] * count, context="spawn")
            return
        self._envs = AtariVectorEnv(
            roms()[config.env_id],
            count,
            num_threads=min(threads, count),
            repeat_action_probability=config.sticky_actions,
            img_height=self.frame_shape[0],
            img_width=self.frame_shape[1],
            grayscale=config.gray_scale,
            stack_num=1,
            frameskip=config.max_skip,
            maxpool=config.max_skip > 1,
            noop_max=MAX_NOOPS * config.noop_reset,
            reward_clipping=False,
            use_fire_reset=False,
        )

    def reset(self, seed: int) -> Frames:
        """Start all games. `seed` is below 2**30."""
        frames: Frames = self._envs.reset(seed=seed)[0]
        return frames.reshape(-1, *self.frame_shape)

    def restart(self, chosen: Array, seeds: Array) -> tuple[Frames, Array]:
        """Start the `chosen` games anew, each from its seed alone. Give their frames and lives."""
        given = seeds[chosen] if self.is_native else seeds.tolist()
        frames, info = self._envs.reset(seed=given, options={"reset_mask": chosen})
        return frames.reshape(-1, *self.frame_shape)[chosen], info["lives"][chosen]

    def send(self, actions: Array) -> None:
        """Begin a step, and return at once."""
        send = self._envs.send if self.is_native else self._envs.step_async
        send(actions.astype(np.int64))

    def receive(self) -> Steps:
        """Wait for the step."""
        receive = self._envs.recv if self.is_native else self._envs.step_wait
        frames, rewards, terminated, truncated, info = receive()
        frames = frames.reshape(-1, *self.frame_shape)
        return Steps(frames, rewards, terminated, truncated, info["lives"])

    def close(self) -> None:
        """End the threads or processes."""
        self._envs.close(**{} if self.is_native else {"terminate": True})
