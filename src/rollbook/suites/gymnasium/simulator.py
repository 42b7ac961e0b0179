"""A user's environment, expert and rule of success behind `Simulator`."""

import copy
import functools
import inspect
import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import gymnasium
import numpy as np

from rollbook.core.episode import Array, Floats, Frames
from rollbook.core.errors import DataError, UsageError, shorten, unknown_name
from rollbook.core.feature import Feature
from rollbook.core.plugins import blaming_plugins
from rollbook.core.registry import Function, resolve
from rollbook.core.task import MAX_STEPS, Observation, Simulator, Transition
from rollbook.suites.gymnasium.pictures import MujocoScene
from rollbook.suites.gymnasium.spaces import action_feature, observation_parts

_SUCCESS_KEYS = ("is_success", "success")
_KNOWN_TO_A_RULE = ("observation", "info", "reward", "terminated", "truncated", "env")


class GymSimulator(Simulator):
    """An episode ends at its first success, or when the environment ends it."""

    def __init__(
        self,
        task: str,
        make: Function,
        expert: Function | None,
        success: str | Callable[..., Any] | None,
        max_steps: int | None,
        camera: str | None,
    ) -> None:
        self.task, self._max_steps = task, max_steps
        with self._users_code():
            self._env: Any = resolve(make)()
            self._expert = resolve(expert) if expert else None
        try:
            if not isinstance(self._env, gymnasium.Env):
                raise UsageError(f"`make` gave {shorten(self._env)}, and no gymnasium.Env")
            self._parts = observation_parts(getattr(self._env, "observation_space", None))
            action = action_feature(getattr(self._env, "action_space", None))
            self._rule = _with_named_arguments(success) if callable(success) else None
            self._find_cameras(camera)
        except UsageError as error:
            raise UsageError(f"{task}: {error}") from None
        self._keys = (success,) if isinstance(success, str) else _SUCCESS_KEYS
        self.features = {name: part.feature for name, part in self._parts.items()}
        self.features |= {"action": action}
        self.is_discrete = np.dtype(self._env.action_space.dtype).kind != "f"
        self.action_shape = self._env.action_space.shape
        self.fps = max(round(self._env.metadata.get("render_fps") or self.fps), 1)
        self._seed, self._steps, self._has_key = 0, 0, False
        self._latest: Any = None

    def reset(self, seed: int) -> Observation:
        """Go to the start that belongs to `seed`. An expert with a `reset` method is reset too."""
        self._seed, self._steps = seed, 0
        with self._users_code():
            self._latest, _ = self._unpacked(self._env.reset(seed=seed), "reset", 2)
            if hasattr(self._expert, "reset"):
                self._expert.reset()  # type: ignore[union-attr]
        return self._observe()

    def step(self, action: Floats) -> Transition:
        """Execute one action, which the environment gets in the type and shape of its space."""
        space = self._env.action_space
        shaped = action.astype(space.dtype).reshape(space.shape)
        if isinstance(space, gymnasium.spaces.Box):  # float32 may lie just past a wider bound
            shaped = np.asarray(shaped.clip(space.low, space.high))
        else:
            shaped = shaped[()]  # a Discrete's action is a number, and no array
        self._steps += 1
        with self._users_code():
            outcome = self._env.step(shaped)
            self._latest, reward, terminated, truncated, info = self._unpacked(outcome, "step", 5)
            truncated = bool(truncated or self._steps == self._max_steps)
            known = (self._latest, info, reward, terminated, truncated, self._env)
            success = self._rule(known) if self._rule else self._told(info, terminated or truncated)
        is_over = bool(success or terminated or truncated)
        if not is_over and self._steps == MAX_STEPS:
            raise self._fault("the episode has not ended; give register_task `max_steps`")
        reward = self._numbers(reward, Feature("vector", float, (1,)), "the reward").item()
        is_cut = is_over and not (success or terminated)
        return Transition(self._observe(), reward, success, is_over, is_cut)

    def expert_action(self) -> Floats:
        """Show the expert a copy of the observation, as the environment gave it."""
        if self._expert is None:
            return super().expert_action()
        with self._users_code():
            action = self._expert(copy.deepcopy(self._latest))
        return self.clip(self._numbers(action, self.features["action"], "the expert's action"))

    def pose(self, goal_marker: str) -> Any:
        """Take a snapshot of the environment's MuJoCo model."""
        with self._users_code():
            return self._scene.pose()

    def draw(self) -> Frames:
        """Give the environment's own picture."""
        with self._users_code():
            frame = np.array(self._env.render())
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
            found = f"{frame.dtype} {frame.shape}" if frame.ndim else shorten(frame.item())
            raise UsageError(f"{self.task}: render() gave {found}; expected uint8 (H, W, 3)")
        return frame

    def close(self) -> None:
        """Close the environment."""
        self._env.close()

    def _find_cameras(self, first: str | None) -> None:
        core = self._env.unwrapped
        self._scene = MujocoScene(core)
        self.model, names = self._scene.model, list(self._scene.cameras)
        if core.render_mode is None and "rgb_array" in core.metadata.get("render_modes", ()):
            core.render_mode = "rgb_array"
        if type(core).render is not gymnasium.Env.render or core.render_mode:
            self.own_camera = "render" if "image" in (*self._parts, *names) else "image"
            names.append(self.own_camera)
        names = [name for name in names if name not in self._parts]
        if first is not None and first not in names:
            raise unknown_name("camera", first, names)
        self.cameras = sorted(names, key=lambda name: name != first)

    def _told(self, info: dict[str, Any], is_over: bool) -> bool:
        """Read success from `info`, where some environments only put it at the end."""
        key = next((key for key in self._keys if key in info), None)
        self._has_key |= key is not None
        if is_over and not self._has_key:
            raise UsageError(
                f"{self.task}: info never had the key {self._keys[0]!r}, "
                f"only {shorten(list(info))}; tell register_task how to know `success`"
            )
        return key is not None and bool(info[key])

    def _observe(self) -> Observation:
        observation = {}
        for name, (keys, feature) in self._parts.items():
            try:
                values = functools.reduce(operator.getitem, keys, self._latest)
            except (LookupError, TypeError):
                raise self._fault(f"the observation lacks {name}, which its space has") from None
            observation[name] = self._numbers(values, feature, name)
        return observation

    def _numbers(self, values: Any, feature: Feature, what: str) -> Array:
        try:
            array = np.array(values, feature.dtype).reshape(feature.shape)
        except (TypeError, ValueError, OverflowError):
            array = None
        if array is None or values is None:
            raise self._fault(f"{what} is {shorten(values)}; expected {feature}")
        if not np.isfinite(array).all():
            raise self._fault(f"NaN or infinity in {what}")
        return array

    def _unpacked(self, given: Any, method: str, count: int) -> tuple[Any, ...]:
        if not isinstance(given, tuple) or len(given) != count:
            raise self._fault(f"{method} gave {shorten(given)}; Gymnasium's gives {count} values")
        return given

    def _users_code(self) -> AbstractContextManager[None]:
        return blaming_plugins(f"the task {self.task}")

    def _fault(self, text: str) -> DataError:
        return DataError(f"{self.task}, seed {self._seed}, step {self._steps}: {text}")


def _with_named_arguments(rule: Callable[..., Any]) -> Callable[[tuple[Any, ...]], bool]:
    """Give each argument the value of its name. Other names count in the order of `step`'s."""
    needed = [
        each.name
        for each in inspect.signature(rule).parameters.values()
        if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
    ]
    by_place = (0, 1) if len(needed) <= 2 else (0, 2, 3, 4, 1)
    try:
        places = [
            _KNOWN_TO_A_RULE.index(name) if name in _KNOWN_TO_A_RULE else by_place[place]
            for place, name in enumerate(needed)
        ]
    except IndexError:
        raise UsageError(f"`success` may take only {', '.join(_KNOWN_TO_A_RULE)}") from None
    return lambda known: bool(rule(*(known[place] for place in places)))
