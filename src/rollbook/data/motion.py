"""Tell from an episode's observations whether the robot moves."""

from collections.abc import Sequence

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.feature import non_camera_observations

IDLE_MOVEMENT = 1e-4  # in every coordinate: 0.1 mm, where they are metres


def moving_parts(episode: Episode) -> list[Array]:
    """List the observations that show whether the robot moves: no depth, clouds or segmentation."""
    return [rows for rows in non_camera_observations(episode).values() if rows.size]


def idle_steps(observations: Sequence[Array], movement: float = IDLE_MOVEMENT) -> Array:
    """Mark the steps after which none of the observations, each (rows, ...), had moved."""
    columns = np.hstack([rows.reshape(len(rows), -1) for rows in observations]).astype(float)
    with np.errstate(invalid="ignore"):
        return np.asarray((np.abs(np.diff(columns, axis=0)) < movement).all(axis=1))
