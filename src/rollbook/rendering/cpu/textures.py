"""Mipmapped textures in one flat array, and their trilinear look-up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.kernels.compiler import inlined, kernel
from rollbook.kernels.lanes import (
    ALL_LANES,
    Lanes,
    absolute,
    first_lane,
    floor,
    fma,
    gather,
    gather_pairs,
    select,
    spread,
    to_floats,
    to_ints,
    true_lanes,
)
from rollbook.rendering.cpu.maths import Vector, clamp, maximum, rough_log2

NO_TEXTURE = 0  # one white texel
_MAX_LEVELS = 16


class Image(NamedTuple):
    """A texture as MuJoCo holds it."""

    faces: Array  # (1 or 6, H, W, 3) uint8
    is_cube: bool  # looked up by direction, and clamped; otherwise by (s, t), and repeated


class Textures(NamedTuple):
    """Every level of every texture, each with a border, so that look-ups never wrap."""

    texels: Array  # int32: red, green and blue in the low three bytes
    starts: Array  # (textures, levels) int32
    traits: Array  # (textures, 5) int32: width, height, last level, is a cube, has six faces


def pack_textures(images: Sequence[Image]) -> Textures:
    """Build the mipmaps. Image i becomes texture i + 1."""
    images = [Image(np.full((1, 1, 1, 3), 255, np.uint8), is_cube=False), *images]
    starts = np.zeros((len(images), _MAX_LEVELS), np.int32)
    traits = np.zeros((len(images), 5), np.int32)
    sizes = [[_level_shape(faces, level) for level in _levels(faces)] for faces, _ in images]
    texels = np.zeros(sum(n * (h + 2) * (w + 2) for own in sizes for n, h, w in own), np.int32)
    start = 0
    for index, (faces, is_cube) in enumerate(images):
        count, height, width, _ = faces.shape
        traits[index] = width, height, len(sizes[index]) - 1, is_cube, count == 6
        for level, (_, height, width) in enumerate(sizes[index]):
            if level:
                larger, faces = faces, np.empty((count, height, width, 3), np.uint8)
                _shrink(larger, faces)
            starts[index, level:], stop = start, start + count * (height + 2) * (width + 2)
            _write_with_border(faces, is_cube, texels[start:stop].reshape(count, height + 2, -1))
            start = stop
    return Textures(texels, starts, traits)


def _levels(faces: Array) -> range:
    return range(max(faces.shape[1:3]).bit_length())


def _level_shape(faces: Array, level: int) -> tuple[int, int, int]:
    count, height, width, _ = faces.shape
    return count, max(1, height >> level), max(1, width >> level)


def _write_with_border(faces: Array, is_cube: bool, out: Array) -> None:
    """A cube's border repeats its own edge, and a flat texture's the opposite one."""
    for channel in range(3):
        out.view(np.uint8)[:, 1:-1, 4 + channel : -4 : 4] = faces[..., channel]
    edges = [1, -2] if is_cube else [-2, 1]
    out[:, [0, -1]] = out[:, edges]
    out[:, :, [0, -1]] = out[:, :, edges]


@kernel
def _shrink(larger: Array, smaller: Array) -> None:
    """Sample `larger` bilinearly at the centres of `smaller`, as OpenGL makes mipmaps."""
    faces, height, width, _ = smaller.shape
    for face in range(faces):
        for y in range(height):
            v = (y + 0.5) * larger.shape[1] / height - 0.5
            top, low, down = int(v), min(int(v) + 1, larger.shape[1] - 1), v - int(v)
            for x in range(width):
                u = (x + 0.5) * larger.shape[2] / width - 0.5
                left, right, across = int(u), min(int(u) + 1, larger.shape[2] - 1), u - int(u)
                for c in range(3):
                    upper = larger[face, top, left, c] * (1 - across)
                    upper += larger[face, top, right, c] * across
                    lower = larger[face, low, left, c] * (1 - across)
                    lower += larger[face, low, right, c] * across
                    smaller[face, y, x, c] = int(upper * (1 - down) + lower * down + 0.5)


@inlined
def locate(
    textures: Textures, texture: Lanes, x: Vector, y: Vector, z: Vector
) -> tuple[Vector, Lanes]:
    """Give (s, t, face) and the level for the direction (x, y, z) or the point (x / z, y / z).

    Each coordinate comes with its change per pixel across and down, which choose the level.
    """
    width, height, last, cube, has_faces = _traits(textures, texture)
    is_cube = cube > 0
    size_x, size_y, size_z = absolute(x[0]), absolute(y[0]), absolute(z[0])
    on_x = is_cube & (size_x > size_y) & (size_x > size_z)
    on_y = is_cube & (size_y >= size_x) & (size_y > size_z)
    major = _choose(on_x, x, _choose(on_y, y, z))
    u, u_across, u_down = _ratio(_choose(on_x, z, x), major)
    v, v_across, v_down = _ratio(_choose(on_y, z, y), major)

    # OpenGL's table of cube faces.
    sign = select(major[0] < 0, -1.0, 1.0)
    s = select(is_cube, 0.5 + 0.5 * u * select(on_x, -1.0, select(on_y, sign, 1.0)), u - floor(u))
    t = select(is_cube, 0.5 + 0.5 * v * select(on_y, 1.0, 0 - sign), v - floor(v))
    face = select(on_x, 0, select(on_y, 2, 4)) + select(major[0] < 0, 1, 0)
    place = clamp(s, 0, 1), clamp(t, 0, 1), face * has_faces

    span = select(is_cube, 0.5, 1.0)
    texels_u, texels_v = span * to_floats(width), span * to_floats(height)
    across = _square(u_across * texels_u) + _square(v_across * texels_v)
    down = _square(u_down * texels_u) + _square(v_down * texels_v)
    return place, clamp(0.5 * rough_log2(maximum(across, down)), 0, to_floats(last))


@inlined
def look_up(textures: Textures, texture: Lanes, place: Vector, detail: Lanes) -> Lanes:
    """Give the colour at a texture point, packed like a texel."""
    width, height = _traits(textures, texture)[:2]
    level, blend = to_ints(detail), to_ints((detail - floor(detail)) * 256 + 0.5)
    red_blue, green = _bilinear(textures, texture, level, width, height, place)
    if true_lanes(blend != 0):
        coarser = _bilinear(textures, texture, level + 1, width, height, place)
        red_blue, green = _mix(red_blue, coarser[0], blend), _mix(green, coarser[1], blend)
    return red_blue & 0xFF00FF | (green & 255) << 8


@inlined
def _traits(textures: Textures, texture: Lanes) -> Lanes:
    table, first, row = textures.traits, first_lane(texture), texture * 5
    if true_lanes(texture == first) == ALL_LANES:
        own = table[first]
        return spread(own[0]), spread(own[1]), spread(own[2]), spread(own[3]), spread(own[4])
    return (
        gather(table, row, 0),
        gather(table, row, 1),
        gather(table, row, 2),
        gather(table, row, 3),
        gather(table, row, 4),
    )


@inlined
def _bilinear(
    textures: Textures, texture: Lanes, level: Lanes, width: Lanes, height: Lanes, place: Vector
) -> tuple[Lanes, Lanes]:
    width, height = maximum(width >> level, 1), maximum(height >> level, 1)
    s, t, face = place
    x, y = fma(s, to_floats(width), 0.5), fma(t, to_floats(height), 0.5)  # counted from the border
    right, down = x - floor(x), y - floor(y)
    entry = texture * _MAX_LEVELS + level
    if true_lanes(entry == first_lane(entry)) == ALL_LANES:
        start = spread(textures.starts[first_lane(texture), first_lane(level)])
    else:
        start = gather(textures.starts, entry, 0)
    upper = start + (face * (height + 2) + to_ints(y)) * (width + 2) + to_ints(x)
    a, b = gather_pairs(textures.texels, upper)
    c, d = gather_pairs(textures.texels, upper + width + 2)
    across, between = to_ints(right * 256 + 0.5), to_ints(down * 256 + 0.5)
    # Red and blue are mixed in one go, with eight bits of weight as in a GPU.
    red_blue = _mix(_mix(a, b, across), _mix(c, d, across), between)
    green = _mix(_mix(a >> 8, b >> 8, across), _mix(c >> 8, d >> 8, across), between)
    return red_blue, green


@inlined
def _mix(first: Lanes, second: Lanes, weight: Lanes) -> Lanes:
    """Mix bytes 0 and 2, by a `weight` from 0 to 256. The other bytes come out as noise."""
    first &= 0xFF00FF
    return first + (((second & 0xFF00FF) - first) * weight + 0x800080 >> 8)


@inlined
def _choose(mask: Lanes, a: Vector, b: Vector) -> Vector:
    return select(mask, a[0], b[0]), select(mask, a[1], b[1]), select(mask, a[2], b[2])


@inlined
def _ratio(top: Vector, bottom: Vector) -> Vector:
    """Divide two values, and carry their changes across and down through the quotient rule."""
    inverse = 1 / bottom[0]
    value = top[0] * inverse
    return value, (top[1] - value * bottom[1]) * inverse, (top[2] - value * bottom[2]) * inverse


@inlined
def _square(value: Lanes) -> Lanes:
    return value * value
