"""A user's environment, expert and rule of success behind `Simulator`."""

import copy
import dataclasses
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
from rollbook.core.feature import Feature, Features
from rollbook.core.plugins import blaming_plugins
from rollbook.core.registry import Function, resolve
from rollbook.core.task import MAX_STEPS, Observation, Simulator, Transition
from rollbook.suites import states
from rollbook.suites.gymnasium.pictures import MujocoScene
from rollbook.suites.gymnasium.spaces import action_feature, observation_arrays
from rollbook.suites.gymnasium.state import EnvironmentState

_SUCCESS_KEYS = ("is_success", "success")
_SUCCESS_ARGUMENTS = ("observation", "info", "reward", "terminated", "truncated", "env")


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
        stated: Features | None = None,
    ) -> None:
        self.task, self._max_steps = task, max_steps
        with self._users_code():
            self._env: Any = resolve(make)()
            self._expert = resolve(expert) if expert else None
        try:
            if not isinstance(self._env, gymnasium.Env):
                raise UsageError(f"`make` gave {shorten(self._env)}, and no gymnasium.Env")
            self._arrays = observation_arrays(getattr(self._env, "observation_space", None))
            action = action_feature(getattr(self._env, "action_space", None))
            self._rule = _with_named_arguments(success) if callable(success) else None
            self._find_cameras(camera)
            of_spaces = {name: array.feature for name, array in self._arrays.items()}
            self.features = _with_stated(of_spaces | {"action": action}, stated or {})
        except UsageError as error:
            raise UsageError(f"{task}: {error}") from None
        self._keys = (success,) if isinstance(success, str) else _SUCCESS_KEYS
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
            success = (
                self._rule(known) if self._rule else self._success_in(info, terminated or truncated)
            )
        is_over = bool(success or terminated or truncated)
        if not is_over and self._steps == MAX_STEPS:
            raise self._fault("the episode has not ended; give register_task `max_steps`")
        reward = self._numbers(reward, Feature("vector", float, (1,)), "the reward").item()
        is_cut = is_over and not (success or terminated)
        return Transition(self._observe(), reward, success, is_over, is_cut)

    def get_state(self) -> Array:
        """Give the episode's seed, its step, its observation and the environment's state."""
        if self._latest is None:
            raise UsageError(f"{self.task}: call reset(seed) before get_state()")
        return states.pack(self._state_pieces())

    def set_state(self, state: Array) -> Observation:
        """Reset from the state's seed, which repeats the episode's draws, and load the rest."""
        self.reset(states.seed_in(state, self.task))
        pieces = states.unpack(state, self._state_pieces(), self.task)
        self._steps = states.from_words(pieces["steps"], self.task)
        with self._users_code():
            self._environment_state.write(pieces, self._steps)
        space = self._env.observation_space
        self._latest = gymnasium.spaces.unflatten(space, pieces["observation"])
        return self._observe()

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

    @functools.cached_property
    def _environment_state(self) -> EnvironmentState:
        return EnvironmentState(self._env, self.task, has_model=self.model is not None)

    def _state_pieces(self) -> dict[str, Any]:
        environment = self._environment_state
        with self._users_code():
            return {
                "seed": states.to_words(self._seed),
                "steps": [self._steps],
                "observation": gymnasium.spaces.flatten(self._env.observation_space, self._latest),
                **environment.read(),
            }

    def _find_cameras(self, first: str | None) -> None:
        core = self._env.unwrapped
        self._scene = MujocoScene(core)
        self.model, names = self._scene.model, list(self._scene.cameras)
        if core.render_mode is None and "rgb_array" in core.metadata.get("render_modes", ()):
            core.render_mode = "rgb_array"
        if type(core).render is not gymnasium.Env.render or core.render_mode:
            self.own_camera = "render" if "image" in (*self._arrays, *names) else "image"
            names.append(self.own_camera)
        names = [name for name in names if name not in self._arrays]
        if first is not None and first not in names:
            raise unknown_name("camera", first, names)
        self.cameras = sorted(names, key=lambda name: name != first)

    def _success_in(self, info: dict[str, Any], is_over: bool) -> bool:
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
        for name, (keys, feature) in self._arrays.items():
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


def _with_stated(of_spaces: Features, stated: Features) -> Features:
    """Put the features that a user stated in place of those of the spaces, whose bounds stay."""
    features = dict(of_spaces)
    for name, feature in stated.items():
        if (actual := of_spaces.get(name)) is None:
            raise UsageError(f"features: {unknown_name('field', name, of_spaces)}")
        if (feature.kind, str(feature)) != (actual.kind, str(actual)):
            raise UsageError(
                f"features: {name} is the {actual.kind} {actual}, not the {feature.kind} {feature}"
            )
        features[name] = dataclasses.replace(feature, low=actual.low, high=actual.high)
    return features


def _with_named_arguments(rule: Callable[..., Any]) -> Callable[[tuple[Any, ...]], bool]:
    """Wrap a rule of success, to pass its arguments by name, or else in `env.step`'s order."""
    needed = [
        argument.name
        for argument in inspect.signature(rule).parameters.values()
        if argument.default is argument.empty and argument.kind <= argument.POSITIONAL_OR_KEYWORD
    ]
    by_place = (0, 1) if len(needed) <= 2 else (0, 2, 3, 4, 1)
    try:
        places = [
            _SUCCESS_ARGUMENTS.index(name) if name in _SUCCESS_ARGUMENTS else by_place[place]
            for place, name in enumerate(needed)
        ]
    except IndexError:
        raise UsageError(f"`success` may take only {', '.join(_SUCCESS_ARGUMENTS)}") from None
    return lambda known: bool(rule(*(known[place] for place in places)))
