"""Light the corners of the triangles that show, and turn what they carry into planes on screen."""

from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.kernels.compiler import inlined, kernel
from rollbook.kernels.lanes import (
    WIDTH,
    Lanes,
    aligned,
    fma,
    lane_numbers,
    prefetch,
    select,
    spread,
    sqrt,
    store,
    transpose,
    true_lanes,
)
from rollbook.rendering.cpu.assets import RECORD
from rollbook.rendering.cpu.maths import (
    Vector,
    added,
    along,
    clamp,
    dot,
    highlight,
    maximum,
    scaled,
    transform_row,
)
from rollbook.rendering.cpu.raster import (
    Rect,
    Triple,
    blend_planes,
    edge_planes,
    load_triangles,
    store_vector,
    transform_triangles,
)
from rollbook.rendering.cpu.scene import Blocks, Materials
from rollbook.rendering.cpu.textures import NO_TEXTURE
from rollbook.rendering.cpu.views import Lighting, View

# What a triangle's entry holds. Planes take three numbers each: 1 / w, and three planes for each
# value that has three parts. Lighting reads the first 32 numbers, and texturing the rest.
ORIGIN, WEIGHT, COLOUR, BLOCKABLE_COLOUR, SHADOW_POINT = 0, 2, 5, 14, 23
TEXTURE_ORIGIN, TEXTURE, TEXTURE_POINT, ROWS = 32, 34, 35, 48
BATCH = 256  # fragments that are textured together


class Lit(NamedTuple):
    """The triangles that show."""

    entries: Floats  # (triangles + 8, ROWS)
    slots: Array  # int32: each triangle's row in `entries`
    scratch: Floats  # (ROWS + RECORD, 8)
    numbers: Array  # (2, BATCH) int32: scratch for texturing
    places: Floats  # (3, BATCH): scratch for texturing

    @classmethod
    def of(cls, triangles: int) -> "Lit":
        """Allocate the tables for this number of triangles."""
        return cls(
            aligned((triangles + WIDTH, ROWS), np.float32),
            np.zeros(triangles, np.int32),
            aligned((ROWS + RECORD, WIDTH), np.float32),
            aligned((2, BATCH), np.int32),
            aligned((3, BATCH), np.float32),
        )


@kernel
def light_triangles(
    blocks: Blocks,
    materials: Materials,
    view: View,
    lighting: Lighting,
    screen: Rect,
    wanted: Array,
    lit: Lit,
) -> None:
    """Make entries for the `wanted` triangles, which are sorted: eight of one shape at a time."""
    slot, table, record = 0, lit.scratch, ROWS * WIDTH
    while slot < len(wanted):
        shape, count = blocks.shape[wanted[slot] >> 3], 0
        stop, chosen = WIDTH * blocks.first[shape + 1], spread(wanted[slot])
        while count < WIDTH and slot + count < len(wanted) and wanted[slot + count] < stop:
            chosen = select(lane_numbers() == count, wanted[slot + count], chosen)
            lit.slots[wanted[slot + count]] = slot + count
            ahead = wanted[min(slot + count + 2 * WIDTH, len(wanted) - 1)] * RECORD
            prefetch(blocks.triangles, ahead)
            prefetch(blocks.triangles, ahead + RECORD // 2)
            count += 1
        for part in range(0, RECORD, WIDTH):
            transpose(blocks.triangles, chosen * RECORD + part, table, record + part * WIDTH, WIDTH)
        corners, normals = load_triangles(table, record), load_triangles(table, record + 9 * WIDTH)
        points = transform_triangles(view.to_screen, shape, corners)
        x = clamp(points[0][0] / points[0][2], 0, screen[2])
        y = clamp(points[0][1] / points[0][2], 0, screen[3])
        planes, _ = edge_planes(points, x, y)
        texture = materials.texture[shape]
        store(table, ORIGIN * WIDTH, x)
        store(table, (ORIGIN + 1) * WIDTH, y)
        store_vector(table, TEXTURE_ORIGIN * WIDTH, (x, y, spread(float(texture))))
        store_vector(table, WEIGHT * WIDTH, added(added(planes[0], planes[1]), planes[2]))

        first, second, third = _light(corners, normals, materials, lighting, shape)
        _store_planes(table, COLOUR * WIDTH, planes, (first[0], second[0], third[0]))
        _store_planes(table, BLOCKABLE_COLOUR * WIDTH, planes, (first[1], second[1], third[1]))
        in_shadow_map = corners  # any numbers will do where nothing can be blocked
        if lighting.shadow_light >= 0:
            in_shadow_map = (
                _shadow_point(lighting, shape, corners[0]),
                _shadow_point(lighting, shape, corners[1]),
                _shadow_point(lighting, shape, corners[2]),
            )
        _store_planes(table, SHADOW_POINT * WIDTH, planes, in_shadow_map)
        if texture != NO_TEXTURE:
            _store_planes(
                table, TEXTURE_POINT * WIDTH, planes, load_triangles(table, record + 18 * WIDTH)
            )
        for row in range(0, ROWS if texture != NO_TEXTURE else TEXTURE_ORIGIN + WIDTH, WIDTH):
            transpose(table, (lane_numbers() + row) * WIDTH, lit.entries, slot * ROWS + row, ROWS)
        slot += count


@inlined
def _light(
    points: Triple, normals: Triple, materials: Materials, lighting: Lighting, shape: int
) -> Lanes:
    """Give each corner the light that always arrives, and the light that a shadow can block.

    The three take each light together, so that the CPU overlaps their long chains of operations.
    """
    eye, zero = _row(lighting.places[shape], 2 * len(lighting.colours)), spread(0.0)
    views = _toward(points[0], eye), _toward(points[1], eye), _toward(points[2], eye)
    glow = scaled(_row(materials.glow, shape), 0.0 if lighting.adds else lighting.tint)
    steady = (glow, glow, glow)
    blockable = ((zero, zero, zero), (zero, zero, zero), (zero, zero, zero))
    for light in range(len(lighting.colours)):
        if lighting.skipped >> light & 1:
            continue
        axis, one = _row(lighting.places[shape], light), spread(1.0)
        beams = (axis, one), (axis, one), (axis, one)
        if lighting.spots[light, 0]:
            beams = (
                _spot(lighting, shape, light, points[0], axis),
                _spot(lighting, shape, light, points[1], axis),
                _spot(lighting, shape, light, points[2], axis),
            )
        a = _angles(normals[0], views[0], beams[0][0])
        b = _angles(normals[1], views[1], beams[1][0])
        c = _angles(normals[2], views[2], beams[2][0])
        shine = materials.specular[shape]
        exponent = materials.shininess[shape]
        gloss = (zero, zero, zero)
        # Below this cosine, a highlight is less than 1/1000.
        if true_lanes(maximum(maximum(a[1], b[1]), c[1]) * exponent >= exponent - 7):
            gloss = (
                select(a[0] > 0, highlight(a[1], exponent) * shine, 0),
                select(b[0] > 0, highlight(b[1], exponent) * shine, 0),
                select(c[0] > 0, highlight(c[1], exponent) * shine, 0),
            )
        colours = lighting.colours[light]
        paint = scaled(_row(materials.colour, shape), lighting.tint)
        totals = (
            scaled(_blinn_phong(colours, paint, a[0], gloss[0]), beams[0][1]),
            scaled(_blinn_phong(colours, paint, b[0], gloss[1]), beams[1][1]),
            scaled(_blinn_phong(colours, paint, c[0], gloss[2]), beams[2][1]),
        )
        if light == lighting.shadow_light:
            blockable = totals
        else:
            steady = (
                added(steady[0], totals[0]),
                added(steady[1], totals[1]),
                added(steady[2], totals[2]),
            )
    return (
        (_saturated(steady[0]), _saturated(blockable[0])),
        (_saturated(steady[1]), _saturated(blockable[1])),
        (_saturated(steady[2]), _saturated(blockable[2])),
    )


@inlined
def _toward(point: Vector, eye: Vector) -> Vector:
    offset = eye[0] - point[0], eye[1] - point[1], eye[2] - point[2]
    return scaled(offset, 1 / sqrt(dot(offset, offset)))


@inlined
def _angles(normal: Vector, to_eye: Vector, to_light: Vector) -> tuple[Lanes, Lanes]:
    """Give the normal's cosines with the light, and with the direction halfway to the eye."""
    facing = dot(normal, to_light)
    halfway = (facing + dot(normal, to_eye)) / sqrt(fma(dot(to_eye, to_light), 2.0, 2.0))
    return maximum(facing, 0), clamp(halfway, 0, 1)


@inlined
def _blinn_phong(colours: Floats, paint: Vector, facing: Lanes, gloss: Lanes) -> Vector:
    red, green, blue = along(_row(colours, 0), _row(colours, 1), facing)
    return along((paint[0] * red, paint[1] * green, paint[2] * blue), _row(colours, 2), gloss)


@inlined
def _spot(
    lighting: Lighting, shape: int, light: int, point: Vector, axis: Vector
) -> tuple[Vector, Lanes]:
    """Give the direction toward a spotlight, and the share of its light that arrives."""
    spot = lighting.spots[light]
    offset = added(_row(lighting.places[shape], len(lighting.colours) + light), scaled(point, -1))
    distance = sqrt(dot(offset, offset))
    toward = scaled(offset, 1 / distance)
    cosine = dot(toward, axis)
    share = select(cosine >= spot[1], highlight(clamp(cosine, 0, 1), spot[2]), 0)
    return toward, share / (spot[3] + distance * (spot[4] + distance * spot[5]))


@inlined
def _row(table: Floats, row: int) -> Vector:
    return spread(table[row, 0]), spread(table[row, 1]), spread(table[row, 2])


@inlined
def _saturated(colour: Vector) -> Vector:
    return clamp(colour[0], 0, 1), clamp(colour[1], 0, 1), clamp(colour[2], 0, 1)


@inlined
def _shadow_point(lighting: Lighting, shape: int, point: Vector) -> Vector:
    return (
        transform_row(lighting.to_shadow, shape, 0, point),
        transform_row(lighting.to_shadow, shape, 1, point),
        transform_row(
            lighting.to_shadow, shape, 2 if lighting.spots[lighting.shadow_light, 0] else 3, point
        ),
    )


@inlined
def _store_planes(tables: Floats, index: int, planes: Triple, values: Triple) -> None:
    for part in range(3):
        plane = blend_planes(planes, values[0][part], values[1][part], values[2][part])
        store_vector(tables, index + 3 * part * WIDTH, plane)
