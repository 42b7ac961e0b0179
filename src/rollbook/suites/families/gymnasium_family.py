"""A user's family: a gymnasium environment that also has `sample_tasks` and `reset_task`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError, shorten
from rollbook.core.plugins import loaded_files
from rollbook.core.registry import FAMILIES
from rollbook.suites.families.family import MAX_HORIZON, Family, Play, Spaces, Step, Task


class GymnasiumFamily(Family):
    """Keeps a copy of the environment for each episode that is played."""

    def __init__(
        self, name: str, make: Callable[..., Any], horizon: int | None, options: Mapping[str, Any]
    ) -> None:
        self._name, self._make_env, self._options = name, make, dict(options)
        if getattr(make, "func", None) is gymnasium.make:
            self._options.setdefault("max_episode_steps", horizon)
        # A script's own workers would run that script again.
        is_plugin = any(file in loaded_files() for file in FAMILIES.plugins_of([name]))
        self.spreads_over = "processes" if is_plugin else "nothing"
        self._envs = [env := self._make()]
        horizon = horizon or getattr(env.spec, "max_episode_steps", None)
        if not horizon or horizon > MAX_HORIZON:
            raise UsageError(f"{name} needs a `horizon` of at most {MAX_HORIZON} steps")
        self.horizon = horizon
        for method in ("sample_tasks", "reset_task"):
            if not hasattr(env.unwrapped, method):
                raise UsageError(f"{name} is no family of tasks: it has no `{method}`")
        if not isinstance(env.action_space, spaces.Box | spaces.Discrete):
            raise UsageError(f"{name}: actions must be a Box or Discrete")
        widths = spaces.flatdim(env.observation_space), spaces.flatdim(env.action_space)
        self.spaces = Spaces(*widths, isinstance(env.action_space, spaces.Discrete))

    def sample_tasks(self, count: int, rng: np.random.Generator, *, held_out: bool) -> list[Task]:
        """Let the environment draw from `rng`."""
        env = self._envs[0].unwrapped
        env.np_random = rng
        tasks = list(env.sample_tasks(count))
        if len(tasks) != count:
            raise UsageError(f"{self._name}: sample_tasks({count}) gave {len(tasks)} tasks")
        return tasks

    def play(
        self, tasks: Sequence[Task], episodes: int, rngs: Sequence[np.random.Generator]
    ) -> Play:
        """Step each copy whose episode goes on."""
        (task,), (rng,) = tasks, rngs
        self._envs += [self._make() for _ in range(episodes - len(self._envs))]
        seen = np.empty((1, episodes, self.spaces.observations), np.float32)
        for index, env in enumerate(self._envs[:episodes]):
            env.unwrapped.reset_task(task)
            first, _ = env.reset(seed=int(rng.integers(2**31)))
            seen[0, index] = _flat(env, first)
        rewards, ends = np.zeros((1, episodes)), np.zeros((1, episodes), bool)
        actions, successes = (yield Step(seen)), None
        while True:
            for index in np.flatnonzero(~ends[0]).tolist():
                env = self._envs[index]
                action = _within(env.action_space, actions[0, index])
                observation, rewards[0, index], terminated, truncated, info = env.step(action)
                seen[0, index] = _flat(env, observation)
                ends[0, index] = terminated or truncated
                if "success" in info:
                    successes = np.zeros_like(ends) if successes is None else successes
                    successes[0, index] = info["success"]
            actions = yield Step(seen, rewards, ends, successes)

    def _make(self) -> Any:
        try:
            return self._make_env(**self._options)
        except (TypeError, gymnasium.error.Error) as error:
            raise UsageError(f"cannot make {self._name}: {shorten(str(error), 300)}") from None


def _flat(env: Any, observation: Any) -> Any:
    return spaces.flatten(env.observation_space, observation)


def _within(space: Any, action: Array) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(space.start + action)
    return action.reshape(space.shape).clip(space.low, space.high).astype(space.dtype)
