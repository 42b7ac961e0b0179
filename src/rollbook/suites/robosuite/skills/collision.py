"""How far boxes are from each other, by the separating axis theorem, compiled.

A box is (5, 3): its three axes, its centre and its half sizes. A pose is (4, 4).
"""

import math

from rollbook.core.episode import Array
from rollbook.kernels.compiler import inlined, kernel

CENTRE, HALF = 3, 4
_Vector = tuple[float, float, float]
_LEAST_RISE = 0.002  # metres


@kernel
def measure(poses: Array, boxes: Array, obstacles: Array, limit: float, out: Array) -> None:
    """Fill `out` with the clearance of `boxes` in each of `poses`, up to `limit`.

    A negative clearance is the depth of an overlap.
    """
    for index in range(len(poses)):
        out[index] = _clearance(poses[index], 0.0, boxes, obstacles, limit)


@kernel
def rise(pose: Array, boxes: Array, obstacles: Array, margin: float, most: float) -> float:
    """Give how far `boxes` must rise from `pose` to clear all by `margin`. Past `most`: inf."""
    height = 0.0
    while height <= most:
        lacking = margin - _clearance(pose, height, boxes, obstacles, margin)
        if lacking <= 0:
            return height
        height += max(lacking, _LEAST_RISE)
    return math.inf


@inlined
def _clearance(pose: Array, height: float, boxes: Array, obstacles: Array, limit: float) -> float:
    least = limit
    for box in boxes:
        x, y, z = _turned(pose, box[CENTRE])
        centre = (x + pose[0, 3], y + pose[1, 3], z + pose[2, 3] + height)
        axes = (_turned(pose, box[0]), _turned(pose, box[1]), _turned(pose, box[2]))
        radius = math.sqrt(_dot(box[HALF], box[HALF]))
        for other in obstacles:
            apart = (other[3, 0] - centre[0], other[3, 1] - centre[1], other[3, 2] - centre[2])
            if (
                abs(_dot(apart, other[0])) - other[HALF, 0] - radius < least
                and abs(_dot(apart, other[1])) - other[HALF, 1] - radius < least
                and abs(_dot(apart, other[2])) - other[HALF, 2] - radius < least
            ):
                least = min(least, _gap(axes, box[HALF], other, apart, least))
    return least


@inlined
def _gap(
    axes: tuple[_Vector, _Vector, _Vector], half: Array, other: Array, apart: _Vector, limit: float
) -> float:
    """Give the widest gap between two boxes along any of 15 axes, or the first past `limit`."""
    widest = -math.inf
    for number in range(15):
        if number < 3:
            normal = (other[number, 0], other[number, 1], other[number, 2])
        elif number < 6:
            normal = axes[number - 3]
        else:
            a, b = axes[number % 3], other[number // 3 - 2]
            normal = (
                a[1] * b[2] - a[2] * b[1],
                a[2] * b[0] - a[0] * b[2],
                a[0] * b[1] - a[1] * b[0],
            )
        square = _dot(normal, normal)
        if square > 1e-6:  # parallel edges give no axis
            gap = abs(_dot(apart, normal))
            for k in range(3):
                gap -= half[k] * abs(_dot(axes[k], normal))
                gap -= other[HALF, k] * abs(_dot(other[k], normal))
            widest = max(widest, gap / math.sqrt(square))
            if widest >= limit:
                break
    return widest


@inlined
def _turned(pose: Array, vector: Array) -> _Vector:
    return _dot(pose[0], vector), _dot(pose[1], vector), _dot(pose[2], vector)


@inlined
def _dot(first: Array | _Vector, second: Array | _Vector) -> float:
    return float(first[0] * second[0] + first[1] * second[1] + first[2] * second[2])
