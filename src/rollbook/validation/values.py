"""Checks on one episode's numbers that need no simulator."""

import hashlib
from collections.abc import Iterator

import numpy as np

from rollbook.core.episode import Episode
from rollbook.envs.metaworld.catalogue import PRESENT
from rollbook.validation.findings import Finding

_IDLE_MOVEMENT = 1e-4  # in every coordinate of the hand, gripper and objects: 0.1 mm


def check_finite(episode: Episode, index: int) -> Iterator[Finding]:
    """Find the first NaN or infinity in each field."""
    fields = {
        **episode.observations,
        "action": episode.action,
        "expert_action": episode.expert_action,
        "reward": episode.reward,
    }
    for name, rows in fields.items():
        steps = np.nonzero(~np.isfinite(rows))[0]
        if steps.size:
            yield Finding("finite", "error", f"{name} is not finite", index, int(steps[0]), name)


def check_action_range(episode: Episode, index: int) -> Iterator[Finding]:
    """Find the first action outside [-1, 1]."""
    for name, rows in (("action", episode.action), ("expert_action", episode.expert_action)):
        outside = np.argwhere(np.abs(rows) > 1)
        if len(outside):
            step, column = outside[0]
            message = f"{name}[{column}] is {rows[step, column]:.6g}, outside [-1, 1]"
            yield Finding("action_range", "error", message, index, int(step), name)


def fingerprint(episode: Episode) -> bytes:
    """Hash what makes two episodes the same demonstration."""
    content = episode.observations["state"].tobytes() + episode.action.tobytes()
    return hashlib.sha256(content).digest()


def count_idle_steps(episode: Episode) -> int:
    """Count the actions after which nothing had moved."""
    with np.errstate(invalid="ignore", over="ignore"):
        movement = np.abs(np.diff(episode.observations["state"][:, PRESENT], axis=0))
    return int((movement < _IDLE_MOVEMENT).all(axis=1).sum())
