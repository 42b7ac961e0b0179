"""Pack the pieces of a simulator's state into one flat float64 array, and unpack them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import DataError

_WORD_BITS = 32  # a float64 holds a whole number of this size exactly


def pack(pieces: Mapping[str, Any]) -> Array:
    """Lay arrays and numbers end to end."""
    return np.concatenate([np.ravel(piece) for piece in pieces.values()], dtype=np.float64)


def unpack(state: Array, like: Mapping[str, Any], task: str) -> dict[str, Array]:
    """Undo `pack`, for pieces with the shapes of those in `like`."""
    sizes = [np.size(piece) for piece in like.values()]
    if len(state) != sum(sizes):
        raise DataError(f"a state of {task} has {sum(sizes)} numbers, and this has {len(state)}")
    pieces = np.split(np.array(state, np.float64), np.cumsum(sizes)[:-1])
    return {
        name: piece.reshape(np.shape(like[name])) for name, piece in zip(like, pieces, strict=True)
    }


def to_words(number: int, count: int = 2) -> list[int]:
    """Split a whole number that is too wide for a float64, such as a seed, into 32-bit words."""
    return [(int(number) >> _WORD_BITS * place) % 2**_WORD_BITS for place in range(count)]


def from_words(words: Array, task: str) -> int:
    """Undo `to_words`."""
    if (words % 1).any() or (words < 0).any() or (words >= 2**_WORD_BITS).any():
        raise DataError(f"this is no state of {task}: it has {words} in place of whole numbers")
    return sum(int(word) << _WORD_BITS * place for place, word in enumerate(words))


def seed_in(state: Array, task: str) -> int:
    """Give the seed that a state starts with, and refuse what cannot be a state."""
    state = np.asarray(state, np.float64)
    if state.ndim != 1 or len(state) < 2 or not np.isfinite(state).all():
        raise DataError(f"a state of {task} is a flat array of finite numbers, from get_state()")
    return from_words(state[:2], task)


def read_physics(model: Any, data: Any) -> Array:
    """Give the numbers that decide MuJoCo's next steps to the bit."""
    import mujoco

    kind = mujoco.mjtState.mjSTATE_INTEGRATION
    physics = np.empty(mujoco.mj_stateSize(model, kind))
    mujoco.mj_getState(model, data, physics, kind)
    return physics


def write_physics(model: Any, data: Any, physics: Array) -> None:
    """Undo `read_physics`, and compute where everything is."""
    import mujoco

    kind = mujoco.mjtState.mjSTATE_INTEGRATION
    mujoco.mj_setState(model, data, physics, kind)
    mujoco.mj_forward(model, data)
    mujoco.mj_setState(model, data, physics, kind)  # mj_forward overwrote the solver's warm start
