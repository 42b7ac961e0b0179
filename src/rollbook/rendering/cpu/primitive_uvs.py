"""The texture coordinates that MuJoCo gives its built-in shapes since version 3.12."""

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.rendering.cpu.geometry import Triangles

_PLANE, _BOX, _SPHERE, _ELLIPSOID, _CAPSULE, _CYLINDER = PRIMITIVES = tuple(
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}"))
    for name in ("PLANE", "BOX", "SPHERE", "ELLIPSOID", "CAPSULE", "CYLINDER")
)


def primitive_uvs(kind: int, triangles: Triangles, size: Array) -> Array:
    """Give (u, v) for each corner, (triangles, 3, 2), before the texture's repeats.

    Args:
        kind: One of `PRIMITIVES`.
        triangles: The shape, as `geometry` makes it.
        size: Its half-sizes. A plane is endless along an axis whose half-size is 0.

    """
    points = triangles.unscaled
    if kind == _PLANE:
        is_finite = size[:2] > 0
        flat = points[..., :2] * [0.5, -0.5]
        return np.asarray(flat / np.where(is_finite, size[:2], 1) + 0.5 * is_finite)
    if kind == _BOX:
        facing = np.abs(triangles.normals[:, 0]).argmax(axis=1)
        along = np.array([[1, 2], [0, 2], [0, 1]])[facing]
        return np.asarray(np.take_along_axis(points, along[:, None], axis=2) * [0.5, -0.5] + 0.5)
    heights, middle = points[..., 2], points[..., 2].mean(axis=1, keepdims=True)
    down = (1 - heights) / 2
    if kind in (_SPHERE, _ELLIPSOID):
        down = np.arccos(heights.clip(-1, 1)) / np.pi
    elif kind == _CAPSULE:  # each cap takes the whole height of the texture
        rise = np.arcsin((np.abs(heights) - 1).clip(0, 1)) / (np.pi / 2)
        down = np.select([middle > 1, middle < -1], [1 - rise, rise], down)
    uvs = np.stack([_turns(points), down], axis=-1)
    if kind == _CYLINDER:
        is_lid = np.ptp(heights, axis=1) == 0
        uvs[is_lid] = 0.5 + 0.5 * points[is_lid, :, :2]
    return uvs


def _turns(points: Array) -> Array:
    """Give each corner's azimuth from 0 to 1. At the seam and the poles, its triangle decides."""
    places = points[..., 0] + 1j * points[..., 1]
    centres = places.mean(axis=1, keepdims=True)
    offsets = np.where(np.abs(places) < 1e-9, 0, np.angle(places * centres.conj()))
    return np.asarray((np.angle(centres) % (2 * np.pi) + offsets) / (2 * np.pi))
