"""Understand the messages of openpi's LIBERO client, for a policy that rollbook trained."""

from collections.abc import Mapping

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError
from rollbook.core.protocol import Message
from rollbook.suites.libero.messages import observations_in, turned
from rollbook.suites.libero.protocols import PROTOCOLS

# In a step the hand covers about a quarter of the 5 cm that a full action aims at.
_MOST_METRES_A_STEP = 0.02
_COASTING = 0.025  # metres that it may still go on from earlier actions


def read_openpi_message(sent: Mapping[str, Array], last: Message | None, answer: Array) -> Message:
    """Give rollbook's observations. `answer` is the chunk that the `last` message was given.

    The client never says that an episode has ended. But its next one starts with the hand back at
    rest, farther from where it was than the actions that were played can have moved it.
    """
    front, wrist, state = (sent[f"observation/{key}"] for key in ("image", "wrist_image", "state"))
    if state.shape != (1, 8) or state.dtype.kind != "f" or {front.ndim, wrist.ndim} != {4}:
        raise UsageError(
            f"expected pictures (H, W, 3) and a state of 8 floats, found {front.shape[1:]}, "
            f"{wrist.shape[1:]} and {state.dtype} {state.shape[1:]}"
        )
    observations = {
        **observations_in(state),
        **{"agentview": turned(front), "robot0_eye_in_hand": turned(wrist)},
        **{"image": front, "wrist_image": wrist, "state": state},  # as in `--for openpi`
    }
    if last is None:
        return Message(observations, is_first=True)
    played = np.linalg.norm(answer[: PROTOCOLS["openpi"].execute, :3].clip(-1, 1), axis=1).sum()
    moved = np.linalg.norm(state[0, :3] - last.observations["state"][0, :3])
    return Message(observations, bool(moved > _COASTING + _MOST_METRES_A_STEP * played))
