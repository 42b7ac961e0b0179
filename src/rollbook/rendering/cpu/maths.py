"""Arithmetic on lanes. A vector is a tuple of three lanes."""

from typing import TypeAlias

from rollbook.core.episode import Floats
from rollbook.kernels.compiler import inlined
from rollbook.kernels.lanes import (
    WIDTH,
    Lanes,
    bits_of,
    floor,
    fma,
    from_bits,
    load,
    select,
    to_floats,
    to_ints,
)

Vector: TypeAlias = tuple[Lanes, Lanes, Lanes]

_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127


@inlined
def maximum(value: Lanes, other: Lanes) -> Lanes:
    """Give the larger, or `other` if `value` is NaN."""
    return select(value > other, value, other)


@inlined
def minimum(value: Lanes, other: Lanes) -> Lanes:
    """Give the smaller, or `other` if `value` is NaN."""
    return select(value < other, value, other)


@inlined
def clamp(value: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """Bring `value` into range, and NaN to `low`, which makes the result safe as an index."""
    return minimum(maximum(value, low), high)


@inlined
def dot(a: Vector, b: Vector) -> Lanes:
    """Give the scalar product."""
    return fma(a[0], b[0], fma(a[1], b[1], a[2] * b[2]))


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    """Give the vector product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def scaled(a: Vector, factor: Lanes) -> Vector:
    """Multiply a vector by a number."""
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def added(a: Vector, b: Vector) -> Vector:
    """Add two vectors."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def along(start: Vector, direction: Vector, factor: Lanes) -> Vector:
    """Give `start + direction * factor`."""
    return (
        fma(direction[0], factor, start[0]),
        fma(direction[1], factor, start[1]),
        fma(direction[2], factor, start[2]),
    )


@inlined
def on_plane(plane: Vector, x: Lanes, y: Lanes) -> Lanes:
    """Give `a * x + b * y + c`."""
    return fma(plane[0], x, fma(plane[1], y, plane[2]))


@inlined
def load_vector(array: Floats, index: int) -> Vector:
    """Read eight x, then eight y, then eight z."""
    return load(array, index), load(array, index + WIDTH), load(array, index + 2 * WIDTH)


@inlined
def transform_row(matrices: Floats, shape: int, row: int, point: Vector) -> Lanes:
    """Apply one row of a shape's affine matrix, from `matrices` (shapes, rows, 4)."""
    rest = fma(
        point[1],
        matrices[shape, row, 1],
        fma(point[2], matrices[shape, row, 2], matrices[shape, row, 3]),
    )
    return fma(point[0], matrices[shape, row, 0], rest)


@inlined
def transform(matrices: Floats, shape: int, point: Vector) -> Vector:
    """Apply the first three rows of a shape's affine matrix."""
    return (
        transform_row(matrices, shape, 0, point),
        transform_row(matrices, shape, 1, point),
        transform_row(matrices, shape, 2, point),
    )


@inlined
def rough_log2(value: Lanes) -> Lanes:
    """Give log2, exact at powers of two and straight between them."""
    return to_floats(bits_of(value)) * 2.0**-_MANTISSA_BITS - _EXPONENT_BIAS


@inlined
def highlight(cosine: Lanes, exponent: Lanes) -> Lanes:
    """Give `cosine ** exponent` for cosines in [0, 1], to within 1/1000."""
    # ln(c) = 2 artanh((c - 1) / (c + 1)), by a series that is best near 1, where highlights are.
    ratio = (cosine - 1) / (cosine + 1)
    square = ratio * ratio
    log2 = ratio * fma(square, fma(square, fma(square, 0.8, 0.577078), 0.961797), 2.88539)
    power = maximum(log2 * exponent, -30)
    whole = floor(power)
    part = power - whole
    two_to_the_whole = from_bits((to_ints(whole) + _EXPONENT_BIAS) << _MANTISSA_BITS)
    return two_to_the_whole * fma(part, fma(part, fma(part, 0.078024, 0.226270), 0.695502), 1.0)
