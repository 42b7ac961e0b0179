"""How each project's script scores a policy on LIBERO. docs/libero.md has them as a table."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array, Frames
from rollbook.core.protocol import Field, Protocol
from rollbook.core.registry import resolve
from rollbook.suites.libero.benchmark import INITIAL_STATES, PROBLEMS, STEP_LIMITS

_OPEN, _ZEROS = (0.0,) * 6 + (-1.0,), (0.0,) * 7
_FRONT, _WRIST = "agentview", "robot0_eye_in_hand"
_TASKS = tuple(problem.task for problem in PROBLEMS)


class Starts(NamedTuple):
    """How a script starts and ends its episodes.

    An initial state does not hold the places of fixtures such as a cabinet. Each reset draws those
    anew, and draws more numbers for each reset that the environment has had.
    """

    seed: int
    seeds_each_episode: bool  # with `seed` plus its number. Otherwise once for each task
    resets_before: int = 0  # that the environment has had when it is seeded
    is_one_reset: bool = False  # all episodes have the fixtures of the first
    waiting: tuple[tuple[float, ...], ...] = (_OPEN,) * 10  # the actions while the objects settle
    step_limits: Mapping[str, int] = STEP_LIMITS


STARTS = {
    "openpi": Starts(7, False),
    "openvla": Starts(0, False),
    "lerobot": Starts(1000, True, 1, step_limits=STEP_LIMITS | {"spatial": 280}),
    "libero": Starts(10_000, False, 0, True, (_ZEROS,) * 5, dict.fromkeys(STEP_LIMITS, 600)),
}


def _later(name: str) -> Callable[[object], Array]:
    """Give a function of `messages`, which imports libraries for pictures, once it is called."""
    return lambda given: resolve(f"{__package__}.messages:{name}")(given)


def _picture(camera: str, prepare: Callable[[Frames], Frames]) -> Field:
    return lambda batch: prepare(batch[camera])


_INSTRUCTION, _STATE = itemgetter("instruction"), _later("state")

PROTOCOLS = {
    "openpi": Protocol(
        _TASKS,
        INITIAL_STATES,
        {"cameras": (_FRONT, _WRIST), "size": 256},
        {
            "observation/image": _picture(_FRONT, _later("for_openpi")),
            "observation/wrist_image": _picture(_WRIST, _later("for_openpi")),
            "observation/state": _STATE,
            "prompt": _INSTRUCTION,
        },
        execute=5,
        read_message=f"{__package__}.serving:read_openpi_message",
    ),
    "openvla": Protocol(
        _TASKS,
        INITIAL_STATES,
        {"cameras": (_FRONT,), "size": 256},
        {
            "image": _picture(_FRONT, _later("for_openvla")),
            "state": _STATE,
            "instruction": _INSTRUCTION,
            "prompt": _INSTRUCTION,
        },
        convert_actions=_later("from_openvla"),
    ),
    "lerobot": Protocol(
        _TASKS,
        INITIAL_STATES,
        {"cameras": (_FRONT, _WRIST), "size": 360},
        {
            "observation.images.image": _picture(_FRONT, _later("turned")),
            "observation.images.image2": _picture(_WRIST, _later("turned")),
            "observation.state": lambda batch: _STATE(batch).astype(np.float32),
            "task": _INSTRUCTION,
            "prompt": _INSTRUCTION,
        },
    ),
    "libero": Protocol(
        _TASKS,
        20,
        {"cameras": (_FRONT, _WRIST), "size": 128},
        {
            "agentview_rgb": _picture(_FRONT, _later("as_opengl_gives")),
            "eye_in_hand_rgb": _picture(_WRIST, _later("as_opengl_gives")),
            "gripper_states": itemgetter("robot0_gripper_qpos"),
            "joint_states": itemgetter("robot0_joint_pos"),
            "prompt": _INSTRUCTION,
        },
    ),
}
