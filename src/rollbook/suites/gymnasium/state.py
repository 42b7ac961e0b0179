"""Save and load the state of a Gymnasium environment in the course of an episode."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError
from rollbook.suites import states

# MuJoCo's step leaves these one substep behind `qpos`, and environments read them before the next.
_POSES = ("xpos", "xquat", "xmat", "xipos", "site_xpos", "site_xmat", "geom_xpos", "geom_xmat")
_GENERATOR_WORDS = 4  # of each of PCG64's two 128-bit numbers


class EnvironmentState:
    """The environment's own `get_state` and `set_state`, or else its MuJoCo data.

    Either goes with the state of `np_random` and the count of each `TimeLimit`.
    """

    def __init__(self, env: Any, task: str, *, has_model: bool) -> None:
        self._env, self._core, self._task = env, env.unwrapped, task
        owners = (
            layer
            for layer in _layers(env)
            if hasattr(layer, "get_state") and hasattr(layer, "set_state")
        )
        self._owner = next(owners, None)
        if self._owner is None and not has_model:
            raise UsageError(
                f"{task} has no MuJoCo model, so its environment needs the methods get_state() and "
                "set_state(state) for an episode to start from a state"
            )

    def read(self) -> dict[str, Any]:
        """Give the pieces of the state, by name."""
        core, generator = self._core, self._core.np_random.bit_generator.state
        if generator["bit_generator"] != "PCG64":
            raise UsageError(f"{self._task}: np_random must be the generator that Gymnasium makes")
        pieces: dict[str, Any] = {
            key: states.to_words(number, _GENERATOR_WORDS)
            for key, number in generator["state"].items()
        }
        pieces |= {key: [generator[key]] for key in ("has_uint32", "uinteger")}
        if self._owner is not None:
            return pieces | {"own": np.array(self._owner.get_state(), np.float64)}
        pieces["physics"] = states.read_physics(core.model, core.data)
        return pieces | {name: getattr(core.data, name) for name in _POSES}

    def write(self, pieces: dict[str, Array], steps: int) -> None:
        """Undo `read` in an environment that was just reset, as if `steps` had been taken."""
        core = self._core
        if self._owner is not None:
            self._owner.set_state(pieces["own"])
        else:
            states.write_physics(core.model, core.data, pieces["physics"])
            for name in _POSES:
                getattr(core.data, name)[:] = pieces[name]
        core.np_random.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": self._whole_numbers(pieces, "state", "inc"),
            **self._whole_numbers(pieces, "has_uint32", "uinteger"),
        }
        for layer in _layers(self._env):
            if isinstance(layer, gymnasium.wrappers.TimeLimit):
                vars(layer)["_elapsed_steps"] = steps

    def _whole_numbers(self, pieces: dict[str, Array], *keys: str) -> dict[str, int]:
        return {key: states.from_words(pieces[key], self._task) for key in keys}


def _layers(env: Any) -> Iterator[Any]:
    """Yield each wrapper from the outside in, and then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from _layers(env.env)
