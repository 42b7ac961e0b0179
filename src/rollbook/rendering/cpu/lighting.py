"""Light the corners of the triangles that show, and turn what they carry into planes on screen."""

from rollbook.core.episode import Array, Floats
from rollbook.core.kernels.compiler import inlined, kernel
from rollbook.core.kernels.lanes import WIDTH, Lanes, select, spread, sqrt, true_lanes
from rollbook.rendering.cpu.maths import (
    Vector,
    added,
    clamp,
    dot,
    highlight,
    maximum,
    minimum,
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

# Rows of a block's table. ORIGIN holds x, y and the texture; the others hold planes of three
# rows each: 1 / w, and three planes for each value that has three parts.
ORIGIN, WEIGHT, COLOUR, BLOCKABLE_COLOUR, SHADOW_POINT, TEXTURE_POINT, ROWS = (
    0,
    3,
    6,
    15,
    24,
    33,
    42,
)


@kernel
def light_blocks(
    blocks: Blocks,
    materials: Materials,
    view: View,
    lighting: Lighting,
    screen: Rect,
    wanted: Array,
    tables: Floats,
) -> None:
    """Fill `tables`, (len(wanted), ROWS, 8), for the `wanted` blocks."""
    for slot in range(len(wanted)):
        block = wanted[slot]
        shape, start = blocks.shape[block], slot * ROWS * WIDTH
        corners, normals = (
            load_triangles(blocks.corners, block),
            load_triangles(blocks.normals, block),
        )
        points = transform_triangles(view.to_screen, shape, corners)
        x = clamp(points[0][0] / points[0][2], 0, screen[2])
        y = clamp(points[0][1] / points[0][2], 0, screen[3])
        planes, _ = edge_planes(points, x, y)
        texture = materials.texture[shape]
        store_vector(tables, start + ORIGIN * WIDTH, (x, y, spread(float(texture))))
        store_vector(tables, start + WEIGHT * WIDTH, added(added(planes[0], planes[1]), planes[2]))

        first = _light(corners[0], normals[0], materials, lighting, shape)
        second = _light(corners[1], normals[1], materials, lighting, shape)
        third = _light(corners[2], normals[2], materials, lighting, shape)
        _store_planes(tables, start + COLOUR * WIDTH, planes, (first[0], second[0], third[0]))
        blockable = first[1], second[1], third[1]
        _store_planes(tables, start + BLOCKABLE_COLOUR * WIDTH, planes, blockable)
        in_shadow_map = corners  # any numbers will do where nothing can be blocked
        if lighting.shadow_light >= 0:
            in_shadow_map = (
                _shadow_point(lighting, shape, corners[0]),
                _shadow_point(lighting, shape, corners[1]),
                _shadow_point(lighting, shape, corners[2]),
            )
        _store_planes(tables, start + SHADOW_POINT * WIDTH, planes, in_shadow_map)
        if texture != NO_TEXTURE:
            texture_points = load_triangles(blocks.texture_points, block)
            _store_planes(tables, start + TEXTURE_POINT * WIDTH, planes, texture_points)


@inlined
def _light(
    point: Vector, normal: Vector, materials: Materials, lighting: Lighting, shape: int
) -> tuple[Vector, Vector]:
    """Apply Blinn-Phong. Give the light that always arrives, and the light a shadow can block."""
    eye, zero = lighting.eye, spread(0.0)
    to_eye = eye[shape, 0] - point[0], eye[shape, 1] - point[1], eye[shape, 2] - point[2]
    to_eye = scaled(to_eye, 1 / sqrt(dot(to_eye, to_eye)))
    toward_eye = dot(normal, to_eye)
    colour = scaled(_row(materials.colour, shape), lighting.tint)
    glow = 0.0 if lighting.adds else lighting.tint
    steady, blockable = scaled(_row(materials.glow, shape), glow), (zero, zero, zero)
    for light in range(len(lighting.colours)):
        if lighting.skipped >> light & 1:
            continue
        direction, share = _row(lighting.directions[shape], light), spread(1.0)
        if lighting.spots[light, 0]:
            direction, share = _spot(lighting, shape, light, point, direction)
        facing = dot(normal, direction)
        strength = _row(lighting.colours[light], 0)
        gloss = zero
        if true_lanes(facing > 0):
            strength = added(strength, scaled(_row(lighting.colours[light], 1), maximum(facing, 0)))
            halfway = (facing + toward_eye) / sqrt(2 + 2 * dot(to_eye, direction))
            gloss = highlight(clamp(halfway, 0, 1), materials.shininess[shape])
            gloss = select(facing > 0, gloss * materials.specular[shape], 0)
        matte = colour[0] * strength[0], colour[1] * strength[1], colour[2] * strength[2]
        total = scaled(added(matte, scaled(_row(lighting.colours[light], 2), gloss)), share)
        if light == lighting.shadow_light:
            blockable = total
        else:
            steady = added(steady, total)
    return _saturated(steady), _saturated(blockable)


@inlined
def _spot(
    lighting: Lighting, shape: int, light: int, point: Vector, axis: Vector
) -> tuple[Vector, Lanes]:
    """Give the direction toward a spotlight, and the share of its light that arrives."""
    spot, offset = (
        lighting.spots[light],
        added(_row(lighting.positions[shape], light), scaled(point, -1)),
    )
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
    return minimum(colour[0], 1), minimum(colour[1], 1), minimum(colour[2], 1)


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
