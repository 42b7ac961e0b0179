"""Triangles for each kind of shape.

MuJoCo lights corners and not pixels, so the picture depends on where the corners are: these
grids have its slices, stacks and diagonals.
"""

from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from rollbook.core.episode import Array

_CREASE_COSINE = 0.8  # a corner's normal further than this from its face's gives way to the face's
MAX_PLANE_GRID = 200
_MOST_CONVEXITY_TESTS = 2**24


class Triangles(NamedTuple):
    """Each field is (triangles, 3 corners, 3), anticlockwise from outside, in the shape's frame."""

    corners: Array
    normals: Array
    unscaled: Array  # the corners before the shape's size is applied; textures follow these

    def stretched(self, size: ArrayLike, shift: ArrayLike = 0) -> "Triangles":
        """Scale along the axes, then move."""
        normals = _unit(self.normals / size)
        return Triangles(self.corners * size + np.asarray(shift), normals, self.unscaled)


def joined(*parts: Triangles) -> Triangles:
    """Put several sets of triangles together."""
    return Triangles(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def box(size: ArrayLike, quads: int) -> Triangles:
    """Make a box from its half-sizes, each face `quads` by `quads`."""
    u, v = np.meshgrid(*[np.linspace(-1, 1, quads + 1)] * 2, indexing="ij")
    faces = []
    for axis in range(3):
        for side in (1, -1):
            points = np.insert(np.stack([u, v], axis=-1), axis, side, axis=-1)
            is_reversed = (side < 0) != (axis == 1)
            faces.append(_grid(points, side * np.eye(3)[axis], is_reversed))
    return joined(*faces).stretched(size)


def plane(size: Array, endless: ArrayLike = (0, 0)) -> Triangles:
    """Make a plane from its half-sizes and its grid spacing. A half-size of 0 is `endless`."""
    lines = []
    for half, reach in zip(size[:2], np.asarray(endless), strict=True):
        spacing = max(size[2], half / (MAX_PLANE_GRID - 2), 1e-15)
        cells = int(half / spacing) // 2 * 2
        finite = [-half, *spacing * np.arange(-cells, cells + 1, 2), half]
        lines.append(
            finite if half > 0 else np.linspace(-reach, reach, MAX_PLANE_GRID + 1).tolist()
        )
    x, y = np.meshgrid(*lines, indexing="ij")
    return _grid(np.stack([x, y, np.zeros_like(x)], axis=-1), [0, 0, 1])


def height_field(heights: Array, size: Array) -> Triangles:
    """Make a height field from heights in [0, 1], (rows, columns), and its four sizes."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, count) for count in heights.shape), indexing="ij")
    top = np.stack([x * size[0], y * size[1], heights * size[2]], axis=-1)
    base = top * [1, 1, 0] - [0, 0, size[3]]
    a, b, c, d = top[:-1, :-1], top[:-1, 1:], top[1:, 1:], top[1:, :-1]
    corners = np.stack([d, a, c, a, b, c], axis=2).reshape(-1, 3, 3)
    ground = Triangles(corners, face_normals(corners)[:, None].repeat(3, axis=1), corners)
    rims: dict[tuple[int, ...], Any] = {
        (0, -1, 0): np.s_[0],
        (1, 0, 0): np.s_[:, -1],
        (0, 1, 0): np.s_[-1, ::-1],
        (-1, 0, 0): np.s_[::-1, 0],
    }
    walls = (_grid(np.stack([base[rim], top[rim]], axis=1), normal) for normal, rim in rims.items())
    return joined(ground, *walls, _grid(base[[0, -1]][:, [0, -1]], [0, 0, -1]))


def arrow(size: Array, slices: int, stacks: int, barb: float) -> Triangles:
    """Make an arrow along z, whose head is `barb` times as wide as its shaft."""
    shaft = cylinder(np.ones(3), slices, stacks).stretched(1, [0, 0, 1])
    points = _revolved(np.array([0, barb, 0]), np.array([2, 2, 3]), slices)
    return joined(shaft, _grid(points, points * [1, 1, 0] + [0, 0, 1])).stretched(size / [1, 1, 6])


def ellipsoid(size: Array, slices: int, stacks: int) -> Triangles:
    """Make an ellipsoid from its radii."""
    return joined(_dome(1, slices, stacks), _dome(-1, slices, stacks)).stretched(size)


def cylinder(size: Array, slices: int, stacks: int) -> Triangles:
    """Make a closed cylinder from its radii and half-height."""
    radii = np.linspace(1, 0, stacks // 2 + 1)
    lids = [
        _grid(_revolved(radii, np.full_like(radii, side), slices), [0, 0, side], side < 0)
        for side in (-1, 1)
    ]
    return joined(_tube(slices, stacks), *lids).stretched(size)


def capsule(size: Array, slices: int, stacks: int) -> Triangles:
    """Make a capsule from its radii and the half-height of its straight part."""
    radii = [size[0], size[1], (size[0] + size[1]) / 2]
    caps = []
    for side in (1, -1):
        dome = _dome(side, slices, stacks).stretched(radii, [0, 0, side * size[2]])
        caps.append(dome._replace(unscaled=dome.unscaled + np.array([0, 0, side])))
    return joined(_tube(slices, stacks).stretched(size), *caps)


def mesh(model: mujoco.MjModel, index: int) -> Triangles:
    """Take a mesh from the model. With texture coordinates, `unscaled` holds those as (s, t, 1)."""
    faces = slice(model.mesh_faceadr[index], model.mesh_faceadr[index] + model.mesh_facenum[index])
    corners = model.mesh_vert[model.mesh_vertadr[index] + model.mesh_face[faces]]
    smooth = model.mesh_normal[model.mesh_normaladr[index] + model.mesh_facenormal[faces]]
    if model.mesh_texcoordadr[index] >= 0:  # MuJoCo then keeps every normal
        places = model.mesh_texcoord[model.mesh_texcoordadr[index] + model.mesh_facetexcoord[faces]]
        return Triangles(corners, _unit(smooth), np.insert(places, 2, 1, axis=-1))
    flat = face_normals(corners)[:, None]
    is_creased = (smooth * flat).sum(axis=-1, keepdims=True) < _CREASE_COSINE
    return Triangles(corners, np.where(is_creased, flat, smooth), corners)


def face_normals(corners: Array) -> Array:
    """Give each triangle's outward direction, (triangles, 3)."""
    return _unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))


def by_direction(triangles: Triangles) -> Triangles:
    """Order triangles so that neighbours face the same way, and then so that they lie close."""
    centres = triangles.corners.sum(axis=1)
    cells = ((centres - centres.min(axis=0)) * (31 / np.ptp(centres, axis=0).max())).astype(int)
    places = sum(
        (cells[:, axis] >> bit & 1) << 3 * bit + axis for bit in range(5) for axis in range(3)
    )
    directions = np.rint(1.2 * face_normals(triangles.corners)).astype(int) @ [9, 3, 1]
    order = np.argsort((directions << 15) + places, kind="stable")
    return Triangles(*(field[order] for field in triangles))


def is_convex(corners: Array) -> bool:
    """Say whether no corner lies outside any face. A large mesh is not examined."""
    points = np.unique(corners.reshape(-1, 3), axis=0)
    if len(points) * len(corners) > _MOST_CONVEXITY_TESTS:
        return False
    normals = face_normals(corners)
    heights = (points @ normals.T).max(axis=0) - (corners[:, 0] * normals).sum(axis=1)
    return bool(heights.max() <= 1e-3 * np.ptp(points, axis=0).max())


def _tube(slices: int, stacks: int) -> Triangles:
    points = _revolved(np.ones(stacks + 1), np.linspace(-1, 1, stacks + 1), slices)
    return _grid(points, points * [1, 1, 0])


def _dome(side: int, slices: int, stacks: int) -> Triangles:
    elevation = side * np.linspace(0, np.pi / 2, stacks // 2 + 1)
    points = _revolved(np.cos(elevation).round(12), np.sin(elevation), slices)
    return _grid(points, points, side < 0)


def _revolved(radii: Array, heights: Array, slices: int) -> Array:
    """Turn a profile about z, into (slices + 1, profile, 3)."""
    azimuth = (np.arange(slices + 1) % slices)[:, None] * 2 * np.pi / slices
    x, y = np.cos(azimuth) * radii, np.sin(azimuth) * radii
    return np.stack([x, y, np.broadcast_to(heights, x.shape)], axis=-1)


def _grid(points: Array, normals: ArrayLike, is_reversed: bool = False) -> Triangles:
    """Split the cells of a grid, (U, V, 3), in two, and drop the halves that have no area."""
    both = np.concatenate([points, np.broadcast_to(normals, points.shape)], axis=-1)
    quad = [both[:-1, :-1], both[1:, :-1], both[1:, 1:], both[:-1, 1:]]
    a, b, c, d = quad[::-1] if is_reversed else quad
    triangles = np.stack([a, b, d, b, c, d], axis=2).reshape(-1, 3, 6)
    triangles = triangles[face_normals(triangles[..., :3]).any(axis=1)]
    return Triangles(triangles[..., :3], triangles[..., 3:], triangles[..., :3])


def _unit(vectors: Array) -> Array:
    length = np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True))
    unit: Array = vectors / np.maximum(length, 1e-30)
    return unit
