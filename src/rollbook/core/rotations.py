"""Convert between rotation matrices, rotation vectors (an axis times an angle) and quaternions."""

import math

import numpy as np

from rollbook.core.episode import Array

# `vector @ _CROSS` is the matrix of the cross product with that vector, flat.
_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2).reshape(3, 9)
_IDENTITY = np.eye(3)


def rotation_by(vectors: Array) -> Array:
    """Turn rotation vectors, (..., 3), into matrices, (..., 3, 3)."""
    angles = np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)) + 1e-30
    cross = (vectors / angles @ _CROSS).reshape(*vectors.shape, 3)
    angles = angles[..., None]
    return np.asarray(_IDENTITY + np.sin(angles) * cross + (1 - np.cos(angles)) * (cross @ cross))


def rotation_vector(matrix: Array) -> Array:
    """Turn one rotation matrix into the shortest rotation vector."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = matrix.tolist()
    # Each row is the quaternion times four of one of its numbers. The largest is the most exact.
    rows = (
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    x, y, z, w = rows[max(range(4), key=lambda k: rows[k][k])]
    sine = math.hypot(x, y, z)
    scale = math.copysign(2 * math.atan2(sine, abs(w)) / sine, w) if sine else 0
    return np.array([x * scale, y * scale, z * scale])


def rotation_of(quaternions: Array) -> Array:
    """Turn quaternions (x, y, z, w), (..., 4), into matrices."""
    unit = quaternions / np.sqrt((quaternions * quaternions).sum(axis=-1, keepdims=True))
    cross = (unit[..., :3] @ _CROSS).reshape(*unit.shape[:-1], 3, 3)
    return np.asarray(_IDENTITY + 2 * (unit[..., 3:, None] * cross + cross @ cross))
