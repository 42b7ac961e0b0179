"""Find the nearest triangle at every sample.

Edges are set up in homogeneous coordinates, eight triangles at a time. That needs no clipping:
a triangle that crosses the near plane keeps its three edges, and a depth test cuts it off.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.kernels.compiler import inlined, kernel
from rollbook.kernels.lanes import (
    ALL_LANES,
    WIDTH,
    Lanes,
    absolute,
    ceil,
    floor,
    fma,
    lane_numbers,
    load,
    lowest_bit,
    select,
    spread,
    store,
    to_floats,
    true_lanes,
)
from rollbook.rendering.cpu.maths import (
    Vector,
    added,
    along,
    clamp,
    cross,
    dot,
    load_vector,
    maximum,
    minimum,
    on_plane,
    scaled,
    transform,
    transform_row,
)
from rollbook.rendering.cpu.scene import Blocks
from rollbook.rendering.cpu.views import View

Rect: TypeAlias = tuple[int, int, int, int]  # left, top, right, bottom; the last two exclusive
Triple: TypeAlias = tuple[Vector, Vector, Vector]

# Rows of the set-up table: three edges and the depth as a*x + b*y + c, the extent, and spans.
_DEPTH, _PEAK, _LEFT, _TOP, _RIGHT, _BOTTOM, _START, _STOP, SETUP_ROWS = 9, *range(12, 20)
_SEAM = 5e-4  # pixels by which each edge moves out, so that rounding opens no gap between two
_NARROW = 3  # steps along a row, up to which testing them all is cheaper than finding the span
_FAR_AWAY = 1e9


class Target(NamedTuple):
    """Buffers to draw into, each (rows, padded width * samples)."""

    depth: Floats
    ids: Array  # int32; empty if only the depth matters
    offsets: Floats  # (2, 8): each lane's x and y within one step along a row
    samples: int  # to a pixel, evenly spaced in x and in y
    step: int  # pixels to eight lanes
    slope_bias: float  # pushes a face back by this many pixels' worth of its slope
    setup: Floats  # (SETUP_ROWS, 8) scratch
    ceiling: Array  # int32: unless it is empty, a sample takes only triangles with lower ids


@kernel
def find_extents(blocks: Blocks, view: View, screen: Rect, shapes: Array, out: Array) -> None:
    """Write a `Rect` that holds each shape to `out`, (shapes, 4). It is empty if none shows."""
    for index in range(len(shapes)):
        rect = _rect_around(blocks, view, screen, shapes[index])
        for side in range(4):
            out[index, side] = rect[side]


@inlined
def _rect_around(blocks: Blocks, view: View, screen: Rect, shape: int) -> Rect:
    x, y, w = transform(view.to_screen, shape, load_vector(blocks.bounds, shape * 3 * WIDTH))
    if (
        true_lanes(w >= view.near) == 0
        or true_lanes(x >= w * screen[0]) == 0
        or true_lanes(y >= w * screen[1]) == 0
        or true_lanes(x <= w * screen[2]) == 0
        or true_lanes(y <= w * screen[3]) == 0
    ):
        return screen[0], screen[1], screen[0], screen[1]
    if true_lanes(w < view.near):
        return screen
    left, right = _extent(clamp(x / w, screen[0], screen[2]), screen[0], screen[2])
    top, bottom = _extent(clamp(y / w, screen[1], screen[3]), screen[1], screen[3])
    return left, top, right, bottom


@inlined
def _extent(places: Lanes, low: int, high: int) -> tuple[int, int]:
    step = 4096
    while step:  # two binary searches, since lanes have no minimum or maximum across them
        if low + step < high and true_lanes(places < low + step) == 0:
            low += step
        if high - step > low and true_lanes(places >= high - step) == 0:
            high -= step
        step //= 2
    return low, high


@kernel
def find_exposed(target: Target, screen: Rect, plane: tuple[float, float, float]) -> Rect:
    """Bound the samples at which a plane, depth = a*x + b*y + c, is in front of what is drawn."""
    step = target.step
    left, top, right, bottom = screen[2], screen[3], 0, 0
    for y in range(screen[3]):
        depth = load(target.offsets, 0) * plane[0] + (load(target.offsets, WIDTH) + y) * plane[1]
        for x in range(0, screen[2], step):
            drawn = load(target.depth, y * target.depth.shape[1] + x * target.samples)
            if true_lanes(depth + (x * plane[0] + plane[2]) >= drawn):
                left, top, right, bottom = min(left, x), min(top, y), max(right, x + step), y + 1
    return left, top, min(right, screen[2]), bottom


@kernel
def restore_changed(target: Target, rect: Rect, depth: Floats, ids: Array) -> None:
    """Copy `depth` and `ids` back, where a sample within `rect` has gone to another triangle."""
    stride = target.ids.shape[1]
    for y in range(rect[1], rect[3]):
        left = y * stride + (rect[0] * target.samples & -WIDTH)
        for index in range(left, y * stride + rect[2] * target.samples, WIDTH):
            if true_lanes(load(target.ids, index) != load(ids, index)):
                store(target.ids, index, load(ids, index))
                store(target.depth, index, load(depth, index))


@kernel
def rasterise(
    blocks: Blocks, view: View, screen: Rect, shapes: Array, target: Target, keeps_depth: bool
) -> Rect:
    """Draw `shapes` within `screen`, and give a `Rect` around them.

    Without `keeps_depth`, they hide nothing that follows.
    """
    left, top, right, bottom = screen[2], screen[3], screen[0], screen[1]
    for shape in shapes:
        rect = _rect_around(blocks, view, screen, shape)
        if rect[2] <= rect[0]:
            continue
        left = min(left, rect[0])
        top = min(top, rect[1])
        right = max(right, rect[2])
        bottom = max(bottom, rect[3])
        start, stop = blocks.first[shape], blocks.first[shape + 1]
        if view.is_coarse and blocks.coarse[shape]:
            start = stop - blocks.coarse[shape]
        else:
            stop -= blocks.coarse[shape]
        front = -1.0 if view.is_coarse and blocks.is_closed[shape] else view.front
        eye, weight = _eye(view.to_screen[shape], front)
        for block in range(start, stop):
            at = block * 4 * WIDTH
            height = (
                dot(load_vector(blocks.planes, at), eye)
                + load(blocks.planes, at + 3 * WIDTH) * weight
            )
            if true_lanes(height < 0) == ALL_LANES:
                continue
            visible = _set_up(blocks.corners, block, shape, view, front, rect, target)
            while visible:
                lane = lowest_bit(visible)
                visible &= visible - 1
                _fill(target, lane, block * WIDTH + lane, view.nearest, keeps_depth)
    return left, top, right, bottom


@inlined
def _eye(matrix: Floats, front: float) -> tuple[Vector, Lanes]:
    """Give the point, in homogeneous coordinates, that a shape's front faces face. Or zeros."""
    a, b, c, d = _column(matrix, 0), _column(matrix, 1), _column(matrix, 2), _column(matrix, 3)
    place = dot(cross(b, c), d), dot(cross(c, a), d), dot(cross(a, b), d)
    return scaled(place, front), dot(cross(b, a), c) * front


@inlined
def _column(matrix: Floats, index: int) -> Vector:
    return spread(matrix[0, index]), spread(matrix[1, index]), spread(matrix[2, index])


@inlined
def load_triangles(field: Floats, start: int) -> Triple:
    """Read the three corners of eight triangles."""
    return (
        load_vector(field, start),
        load_vector(field, start + 3 * WIDTH),
        load_vector(field, start + 6 * WIDTH),
    )


@inlined
def transform_triangles(matrices: Floats, shape: int, corners: Triple) -> Triple:
    """Apply the first three rows of a shape's matrix to each corner."""
    return (
        transform(matrices, shape, corners[0]),
        transform(matrices, shape, corners[1]),
        transform(matrices, shape, corners[2]),
    )


@inlined
def edge_planes(points: Triple, x: Lanes, y: Lanes) -> tuple[Triple, Lanes]:
    """Give each corner's weight over w as a plane (a, b, c), and the triangle's signed area.

    The planes count pixels from (x, y), near the triangle, where float32 is fine enough.
    """
    p = points[0][0] - x * points[0][2], points[0][1] - y * points[0][2], points[0][2]
    q = points[1][0] - x * points[1][2], points[1][1] - y * points[1][2], points[1][2]
    r = points[2][0] - x * points[2][2], points[2][1] - y * points[2][2], points[2][2]
    area = dot(p, cross(q, r))
    inverse = 1 / area
    planes = (
        scaled(cross(q, r), inverse),
        scaled(cross(r, p), inverse),
        scaled(cross(p, q), inverse),
    )
    return planes, area


@inlined
def blend_planes(planes: Triple, first: Lanes, second: Lanes, third: Lanes) -> Vector:
    """Give the plane of a value over w, from its value at each corner."""
    return along(along(scaled(planes[0], first), planes[1], second), planes[2], third)


@inlined
def store_vector(table: Floats, index: int, vector: Vector) -> None:
    """Write three rows of lanes."""
    store(table, index, vector[0])
    store(table, index + WIDTH, vector[1])
    store(table, index + 2 * WIDTH, vector[2])


@inlined
def _set_up(
    corners: Floats, block: int, shape: int, view: View, front: float, screen: Rect, target: Target
) -> int:
    """Fill the set-up table for a block, and give a bit for each triangle that may show."""
    local = load_triangles(corners, block * 9 * WIDTH)
    points = p, q, r = transform_triangles(view.to_screen, shape, local)
    box = spread(_FAR_AWAY), spread(_FAR_AWAY), spread(-_FAR_AWAY), spread(-_FAR_AWAY)
    box = _grown(
        _grown(_grown(box, p, p[2] >= view.near), q, q[2] >= view.near), r, r[2] >= view.near
    )
    is_cut = minimum(minimum(p[2], q[2]), r[2]) < view.near
    if true_lanes(is_cut):
        box = _grown_by_cut(_grown_by_cut(_grown_by_cut(box, p, q, view), q, r, view), r, p, view)

    # Most triangles are so small that they fall between the samples' rows or columns.
    grid = target.samples
    left = maximum(ceil(box[0] * grid - 0.5), screen[0] * grid)
    top = maximum(ceil(box[1] * grid - 0.5), screen[1] * grid)
    right = minimum(floor(box[2] * grid - 0.5), screen[2] * grid - 1)
    bottom = minimum(floor(box[3] * grid - 0.5), screen[3] * grid - 1)
    shows = (left <= right) & (top <= bottom)
    if not true_lanes(shows):
        return 0
    step = target.step
    left, top = floor(left * (1 / WIDTH)) * step, floor(top * (1 / grid))
    planes, area = edge_planes(points, left, top)
    shows &= (area * front >= 0) & (area != 0)
    if not true_lanes(shows):
        return 0

    table = target.setup
    for edge in range(3):
        a, b, c = planes[edge]
        store_vector(table, 3 * edge * WIDTH, (a, b, c + _SEAM * (absolute(a) + absolute(b))))
    z0 = transform_row(view.to_screen, shape, 3, local[0])
    z1 = transform_row(view.to_screen, shape, 3, local[1])
    z2 = transform_row(view.to_screen, shape, 3, local[2])
    a, b, c = blend_planes(planes, z0, z1, z2)
    bias = target.slope_bias * maximum(absolute(a), absolute(b))
    store_vector(table, _DEPTH * WIDTH, (a, b, c - bias))
    # The depth of a face seen edge-on is ill-conditioned, and must not jump ahead of its corners.
    peak = maximum(maximum(z0 / p[2], z1 / q[2]), z2 / r[2])
    store_vector(table, _PEAK * WIDTH, (select(is_cut, _FAR_AWAY, peak), left, top))
    store(table, _RIGHT * WIDTH, floor(right * (1 / WIDTH)) * step - left)
    store(table, _BOTTOM * WIDTH, floor(bottom * (1 / grid)) - top)
    bits: int = true_lanes(shows)
    return bits


@inlined
def _grown(box: Lanes, point: Vector, counts: Lanes) -> Lanes:
    inverse = 1 / point[2]
    x, y = point[0] * inverse, point[1] * inverse
    return (
        select(counts, minimum(x, box[0]), box[0]),
        select(counts, minimum(y, box[1]), box[1]),
        select(counts, maximum(x, box[2]), box[2]),
        select(counts, maximum(y, box[3]), box[3]),
    )


@inlined
def _grown_by_cut(box: Lanes, start: Vector, end: Vector, view: View) -> Lanes:
    """Grow a box by the point where an edge meets the near plane, if it does."""
    share = (view.near - start[2]) / (end[2] - start[2])
    point = added(scaled(start, 1 - share), scaled(end, share))
    return _grown(box, (point[0], point[1], spread(view.near)), (share >= 0) & (share <= 1))


@inlined
def _fill(target: Target, lane: int, triangle: int, nearest: float, keeps_depth: bool) -> None:
    table, step, stride = target.setup, target.step, target.depth.shape[1]
    corner = int(table[_TOP, lane]) * stride + int(table[_LEFT, lane]) * target.samples
    width, height = int(table[_RIGHT, lane]) + step, int(table[_BOTTOM, lane]) + 1
    planes = (
        _row(table, 0, lane),
        _row(table, 3, lane),
        _row(table, 6, lane),
        _row(table, _DEPTH, lane),
    )
    handicap = spread(0.0 if keeps_depth else -np.inf)
    rule = spread(table[_PEAK, lane]), spread(nearest), spread(triangle), handicap
    xs, ys = load(target.offsets, 0), load(target.offsets, WIDTH)
    if width <= _NARROW * step:
        x, column = xs, corner
        while width > 0:
            y, index = ys, column
            while index < column + height * stride:
                _test(target, index, planes, x, y, rule)
                y, index = y + 1, index + stride
            x, column, width = x + step, column + WIDTH, width - step
        return
    for row in range(height):
        if not row & WIDTH - 1:
            _find_spans(table, planes, to_floats(lane_numbers() + row), width)
        start = int(table[_START, row & WIDTH - 1]) & -step
        stop = int(table[_STOP, row & WIDTH - 1])
        x, y, index = xs + start, ys + row, corner + row * stride + start * target.samples
        while start < stop:
            _test(target, index, planes, x, y, rule)
            x, start, index = x + step, start + step, index + WIDTH


@inlined
def _row(table: Floats, row: int, lane: int) -> Vector:
    return spread(table[row, lane]), spread(table[row + 1, lane]), spread(table[row + 2, lane])


@inlined
def _test(target: Target, index: int, planes: Lanes, x: Lanes, y: Lanes, rule: Lanes) -> None:
    """Give the triangle those of eight samples that it covers and is nearest at."""
    peak, nearest, triangle, handicap = rule
    inside = (
        minimum(
            minimum(on_plane(planes[0], x, y), on_plane(planes[1], x, y)), on_plane(planes[2], x, y)
        )
        >= 0
    )
    depth, before = minimum(on_plane(planes[3], x, y), peak), load(target.depth, index)
    candidate = select(inside & (depth <= nearest), depth, -np.inf)
    if not target.ids.size:
        store(target.depth, index, maximum(candidate, before))
        return
    if target.ceiling.size:
        candidate = select(triangle < load(target.ceiling, index), candidate, -np.inf)
    # The store between the ids' load and store keeps LLVM from a masked store, slow on AMD.
    ids = select(candidate >= before, triangle, load(target.ids, index))
    store(target.depth, index, maximum(candidate + handicap, before))
    store(target.ids, index, ids)


@inlined
def _find_spans(table: Floats, planes: Lanes, rows: Lanes, width: int) -> None:
    """Bound the pixels of eight rows that lie inside all three edges."""
    low, high = spread(0.0), spread(float(width))
    for a, b, c in (planes[0], planes[1], planes[2]):
        crossing = fma(b, select(b > 0, rows + 1, rows), c) / (0 - a)
        low = select(a > 0, maximum(crossing, low), low)
        high = select(a < 0, minimum(crossing, high), high)
    store(table, _START * WIDTH, select(low > high, 0.0, low))
    store(table, _STOP * WIDTH, select(low > high, 0.0, minimum(high + 1, width)))
