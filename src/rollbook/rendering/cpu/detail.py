"""A coarser form of a mesh, which is quicker to draw and casts nearly the same shadow.

A corner moves onto a neighbour while that keeps the surface within a distance of where it was, as
measured by the quadrics of Garland and Heckbert.
"""

import math
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.kernels.compiler import inlined, kernel
from rollbook.rendering.cpu.maths import Vector, cross

_ROUNDS = 14  # a round moves no two corners of one triangle
_RISING_ROUNDS = (
    4  # in the first ones the distance is still doubling, so that the best moves go first
)
_LEAST_COSINE = 0.2  # of the angle by which a triangle may turn


class _Mesh(NamedTuple):
    points: Array  # (V, 3)
    faces: Array  # (F, 3)
    quadrics: Array  # (V, 4, 4): each point's squared distance to its faces, times their area
    areas: Array  # (V,)
    first: Array  # (V + 1,): where each point's faces start in `around`
    around: Array
    is_held: Array  # (V,): it may not move in this round


def coarsened(points: Array, faces: Array, distance: float) -> Array:
    """Give fewer faces, (F, 3), over the same points."""
    points, faces, count = points.astype(float), np.array(faces, np.int64), len(points)
    starts, ends = faces.ravel(), faces[:, [1, 2, 0]].ravel()
    edges = np.sort(starts * count + ends)
    opposite = ends * count + starts
    is_rim = (edges[edges.searchsorted(opposite) % len(edges)] != opposite).reshape(-1, 3)
    quadrics, areas = np.zeros((count, 4, 4)), np.zeros(count)
    first, around = np.empty(count + 2, np.int64), np.empty(faces.size, np.int64)
    for number in range(_ROUNDS):
        mesh = _Mesh(points, faces, quadrics, areas, first, around, np.zeros(count, bool))
        if not number:
            _sum_quadrics(mesh, is_rim)
        faces = faces[: _collapse(mesh, distance**2 / 4 ** max(_RISING_ROUNDS - 1 - number, 0))]
    return faces


@kernel
def _sum_quadrics(mesh: _Mesh, is_rim: Array) -> None:
    """Hold each point to its faces' planes, and to a wall along each edge with only one face."""
    for index in range(len(mesh.faces)):
        face = mesh.faces[index]
        normal = _normal(mesh.points, face[0], face[1], face[2])
        area = math.sqrt(_dot(normal, normal))
        for corner in range(3 if area > 0 else 0):
            start, end = face[corner], face[(corner + 1) % 3]
            mesh.areas[start] += area
            _add_plane(mesh, start, normal, area)
            if is_rim[index, corner]:
                wall = cross(normal, _edge(mesh.points, start, end))
                _add_plane(mesh, start, wall, area)
                _add_plane(mesh, end, wall, area)


@inlined
def _add_plane(mesh: _Mesh, point: int, normal: Vector, weight: float) -> None:
    plane = normal[0], normal[1], normal[2], -_dot(normal, _point(mesh.points, point))
    weight /= _dot(normal, normal)
    for row in range(4):
        for column in range(4):
            mesh.quadrics[point, row, column] += plane[row] * plane[column] * weight


@kernel
def _collapse(mesh: _Mesh, limit: float) -> int:
    """Take one round. Move the faces that are left to the front, and give their number."""
    faces = mesh.faces
    _list_faces(mesh)
    for point in range(len(mesh.points)):
        target = -1 if mesh.is_held[point] else _best_neighbour(mesh, point, limit)
        if target < 0:
            continue
        mesh.areas[target] += mesh.areas[point]
        for entry in range(16):
            mesh.quadrics[target, entry >> 2, entry & 3] += mesh.quadrics[
                point, entry >> 2, entry & 3
            ]
        for face in mesh.around[mesh.first[point] : mesh.first[point + 1]]:
            for corner in range(3):
                mesh.is_held[faces[face, corner]] = True
                if faces[face, corner] == point:
                    faces[face, corner] = target
    kept = 0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        faces[kept, 0], faces[kept, 1], faces[kept, 2] = a, b, c
        kept += a != b and b != c and c != a
    return kept


@inlined
def _list_faces(mesh: _Mesh) -> None:
    first = mesh.first
    first[:] = 0
    for point in mesh.faces.flat:
        first[point + 2] += 1
    for point in range(2, len(first)):
        first[point] += first[point - 1]
    for face in range(len(mesh.faces)):
        for point in mesh.faces[face]:
            mesh.around[first[point + 1]] = face
            first[point + 1] += 1


@inlined
def _best_neighbour(mesh: _Mesh, point: int, limit: float) -> int:
    best = -1
    least = limit * mesh.areas[point]
    own = mesh.around[mesh.first[point] : mesh.first[point + 1]]
    for face in own:
        a, b, c = mesh.faces[face, 0], mesh.faces[face, 1], mesh.faces[face, 2]
        other = b if a == point else c if b == point else a
        x, y, z = _point(mesh.points, other)
        place, error = (x, y, z, 1.0), 0.0
        for row in range(4):
            for column in range(4):
                error += place[row] * mesh.quadrics[point, row, column] * place[column]
        if error < least and not _turns_a_face(mesh, own, point, other):
            best, least = other, error
    return best


@inlined
def _turns_a_face(mesh: _Mesh, faces: Array, point: int, other: int) -> bool:
    for face in faces:
        a, b, c = mesh.faces[face, 0], mesh.faces[face, 1], mesh.faces[face, 2]
        if a == other or b == other or c == other:
            continue
        old = _normal(mesh.points, a, b, c)
        new = _normal(
            mesh.points,
            other if a == point else a,
            other if b == point else b,
            other if c == point else c,
        )
        if _dot(old, new) < _LEAST_COSINE * math.sqrt(_dot(old, old) * _dot(new, new)):
            return True
    return False


@inlined
def _normal(points: Array, a: int, b: int, c: int) -> Vector:
    return cross(_edge(points, a, b), _edge(points, a, c))


@inlined
def _edge(points: Array, start: int, end: int) -> Vector:
    p, q = _point(points, start), _point(points, end)
    return q[0] - p[0], q[1] - p[1], q[2] - p[2]


@inlined
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]  # type: ignore[no-any-return]


@inlined
def _point(points: Array, index: int) -> Vector:
    return points[index, 0], points[index, 1], points[index, 2]
