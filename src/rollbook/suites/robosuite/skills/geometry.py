"""Poses, (4, 4), and oriented boxes, (5, 3) as in `collision`. Lengths are in metres."""

import itertools
import math
from typing import Any

import numpy as np

from rollbook.core.episode import Array
from rollbook.suites.robosuite.skills import collision
from rollbook.suites.robosuite.skills.collision import CENTRE, HALF

UP = np.array([0.0, 0.0, 1.0])
_SIGNS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


def pose_of(rotation: Array, position: Array) -> Array:
    """Join rotation matrices, (..., 3, 3), and positions, (..., 3), into poses."""
    poses = np.zeros((*np.broadcast_shapes(rotation.shape[:-2], position.shape[:-1]), 4, 4))
    poses[..., :3, :3], poses[..., :3, 3], poses[..., 3, 3] = rotation, position, 1
    return poses


def shifted(poses: Array, offsets: Array) -> Array:
    """Move poses by offsets in the world's frame. Either may be one or several."""
    return pose_of(poses[..., :3, :3], poses[..., :3, 3] + offsets)


def inverse(pose: Array) -> Array:
    """Invert a pose."""
    return pose_of(pose[:3, :3].T, -pose[:3, 3] @ pose[:3, :3])


def length(vector: Array) -> float:
    """Give the length of one vector."""
    return math.sqrt(vector @ vector)


def box_between(low: Any, high: Any) -> Array:
    """Make the box with these two corners."""
    return np.vstack([np.eye(3), np.add(low, high) / 2, np.subtract(high, low) / 2])


def moved(boxes: Array, pose: Array) -> Array:
    """Take boxes, (..., 5, 3), from the frame of `pose` to the frame that it is given in."""
    result = boxes @ pose[:3, :3].T
    result[..., CENTRE, :] += pose[:3, 3]
    result[..., HALF, :] = boxes[..., HALF, :]
    return result


def corners(boxes: Array) -> Array:
    """Give all corners of boxes, (N, 5, 3), as (8 N, 3)."""
    spokes = (_SIGNS * boxes[:, None, HALF]) @ boxes[:, :3]
    return np.asarray(boxes[:, None, CENTRE] + spokes).reshape(-1, 3)


def hull(boxes: Array) -> Array:
    """Give the smallest box along the frame's axes that holds `boxes`."""
    points = corners(boxes)
    return box_between(points.min(axis=0), points.max(axis=0))


def clearances(poses: Array, boxes: Array, obstacles: Array, limit: float) -> Array:
    """Give the distance from `boxes` in each of `poses`, (..., 4, 4), to the nearest obstacle.

    It is at most `limit`, and negative in an overlap.
    """
    found = np.empty(poses.shape[:-2])
    flat = np.ascontiguousarray(poses).reshape(-1, 4, 4)
    collision.measure(flat, boxes, obstacles, limit, found.reshape(-1))
    return found
