"""Colour the pixels.

A fragment is the part of a pixel that one triangle covers. As in OpenGL, it is shaded once, at
the pixel's centre, and counts once for each of its samples. A pixel's sum keeps red, green and
blue in ten bits each, which holds four samples of 255.
"""

from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.kernels.compiler import inlined, kernel
from rollbook.kernels.lanes import (
    ALL_LANES,
    WIDTH,
    Lanes,
    count_bits,
    gather,
    lane_numbers,
    load,
    load_flags,
    lowest_bit,
    select,
    spread,
    store,
    store_bytes,
    to_floats,
    to_ints,
    transpose,
    true_lanes,
)
from rollbook.rendering.cpu.lighting import (
    BATCH,
    BLOCKABLE_COLOUR,
    COLOUR,
    ORIGIN,
    ROWS,
    SHADOW_POINT,
    TEXTURE,
    TEXTURE_ORIGIN,
    TEXTURE_POINT,
    WEIGHT,
    Lit,
)
from rollbook.rendering.cpu.maths import Vector, clamp, load_vector, minimum, on_plane
from rollbook.rendering.cpu.raster import Rect, store_vector
from rollbook.rendering.cpu.textures import NO_TEXTURE, Textures, locate, look_up

SAMPLES = 4
_ROW_SHIFT = 16  # a place holds the row above these bits and the column in them
_HALVES = 2 | 2 << 10 | 2 << 20  # added to a sum, so that its mean is rounded
_UNBLOCKABLE = 1e9  # a depth that no shadow is nearer than
_SHADOW_SLACK = 2e-4  # metres, for rounding on faces square to the light


class Fragments(NamedTuple):
    """One entry for each fragment, all int32 but the last."""

    place: Array
    triangle: Array
    samples: Array
    colour: Array
    # Where a shadow that arrives later would show, and how near the light it would have to be.
    shadow_texel: Array
    shadow_depth: Floats


@kernel
def mark_pixels(ids: Array, rect: Rect, wanted_ids: tuple[int, int], marks: Array) -> None:
    """Set `marks`, (H, padded W), where a sample shows a triangle in the range `wanted_ids`."""
    for y in range(rect[1], rect[3]):
        for x in range(rect[0] & -2, rect[2], 2):
            pair = load(ids, y * ids.shape[1] + x * SAMPLES)
            found = true_lanes((pair >= wanted_ids[0]) & (pair < wanted_ids[1]))
            if found:
                marks[y, x] |= found & 15 != 0
                marks[y, x + 1] |= found > 15


@kernel
def list_fragments(
    ids: Array,
    rect: Rect,
    marks: Array,
    wanted_ids: tuple[int, int],
    fragments: Fragments,
    is_used: Array,
) -> int:
    """List the fragments of the marked pixels, note their triangles, and give their number."""
    count = 0
    for y in range(rect[1], rect[3]):
        for left in range(rect[0] & -WIDTH, rect[2], WIDTH):
            marked = true_lanes(load_flags(marks, y * marks.shape[1] + left))
            start = y * ids.shape[1] + left * SAMPLES
            triangle = ids[y, left * SAMPLES]
            if marked == ALL_LANES and _is_all(ids, start, triangle):
                if wanted_ids[0] <= triangle < wanted_ids[1]:
                    store(fragments.place, count, lane_numbers() + (y << _ROW_SHIFT | left))
                    store(fragments.triangle, count, spread(triangle))
                    store(fragments.samples, count, spread(SAMPLES))
                    is_used[triangle] = True
                    count += WIDTH
                continue
            while marked:
                x = left + lowest_bit(marked)
                marked &= marked - 1
                # Lanes hold two pixels' samples. `unseen` has a bit for each of this pixel's.
                pair = x * SAMPLES & -WIDTH
                both, unseen = load(ids, y * ids.shape[1] + pair), 15 << (x & 1) * SAMPLES
                while unseen:
                    triangle = ids[y, pair + lowest_bit(unseen)]
                    same = true_lanes(both == triangle) & unseen
                    unseen ^= same
                    if wanted_ids[0] <= triangle < wanted_ids[1]:
                        fragments.place[count] = y << _ROW_SHIFT | x
                        fragments.triangle[count] = triangle
                        fragments.samples[count] = count_bits(same)
                        is_used[triangle] = True
                        count += 1
    for spare in range(count, count + WIDTH if count else 0):  # fills the last lanes
        fragments.place[spare] = fragments.place[count - 1]
        fragments.triangle[spare] = fragments.triangle[count - 1]
    return count


@inlined
def _is_all(ids: Array, start: int, triangle: int) -> bool:
    """Say whether all samples of eight pixels show one triangle."""
    same = load(ids, start) == triangle
    for part in range(1, SAMPLES):
        same &= load(ids, start + part * WIDTH) == triangle
    return bool(true_lanes(same) == ALL_LANES)


@kernel
def shade_fragments(
    fragments: Fragments,
    count: int,
    lit: Lit,
    textures: Textures,
    shadow_map: Floats,
    mirror_ids: tuple[int, int],
    reflection: Array,
    is_shadow_of_spot: bool,
    adds: bool,
) -> None:
    """Work out each fragment's colour, or what it `adds`. `reflection` has the mirror's sums."""
    entry, held = lit.scratch, spread(-1)
    for start in range(0, count, WIDTH):
        if not start % BATCH:
            _paint(fragments, start, min(start + BATCH, count), lit, textures)
        place, triangle = load(fragments.place, start), load(fragments.triangle, start)
        if true_lanes(triangle != held):  # a large triangle stays for many rounds
            held = triangle
            _fetch(lit, triangle, 0, TEXTURE_ORIGIN)
        row, column = _row_and_column(place)
        x = to_floats(column) + 0.5 - _read(entry, ORIGIN)
        y = to_floats(row) + 0.5 - _read(entry, ORIGIN + 1)
        w = 1 / _plane(entry, WEIGHT, x, y)[0]
        texel = load(lit.numbers, start % BATCH)
        paint = to_floats(texel & 255), to_floats(texel >> 8 & 255), to_floats(texel >> 16)

        across, down, depth = _values(entry, SHADOW_POINT, x, y, w)
        if is_shadow_of_spot:
            across, down = across / depth, down / depth
            depth = select(depth > 2 * _SHADOW_SLACK, 1 / (depth - _SHADOW_SLACK), _UNBLOCKABLE)
        else:
            depth += _SHADOW_SLACK
        edge = len(shadow_map) - 1
        across, down = to_ints(clamp(across, 0, edge)), to_ints(clamp(down, 0, edge))
        is_lit = depth >= gather(shadow_map, down * shadow_map.shape[1] + across, 0)
        store(fragments.shadow_texel, start, down << _ROW_SHIFT | across)
        store(fragments.shadow_depth, start, select(is_lit, depth, _UNBLOCKABLE))

        beneath = load(fragments.colour, start) * SAMPLES if adds else spread(0)
        is_mirror = (triangle >= mirror_ids[0]) & (triangle < mirror_ids[1])
        if true_lanes(is_mirror):
            beneath = select(
                is_mirror, gather(reflection, row * reflection.shape[1] + column, 0), 0
            )

        steady = _values(entry, COLOUR, x, y, w)
        blockable = _values(entry, BLOCKABLE_COLOUR, x, y, w)
        colour = spread(0)
        for channel in range(3):
            level = clamp(steady[channel] * paint[channel], 0, 255)
            level += select(is_lit, clamp(blockable[channel] * paint[channel], 0, 255), 0)
            level += to_floats(beneath >> 10 * channel & 1023) * (1 / SAMPLES)
            colour |= to_ints(minimum(level + 0.5, 255)) << 10 * channel
        store(fragments.colour, start, colour)


@inlined
def _paint(fragments: Fragments, first: int, stop: int, lit: Lit, textures: Textures) -> None:
    """Write a batch's texels to the first row of `lit.numbers`.

    It takes two short loops, since a CPU overlaps their rounds better than those of a long one.
    """
    entry, held, numbers, places = lit.scratch, spread(-1), lit.numbers, lit.places
    for at in range(0, stop - first, WIDTH):
        triangle = load(fragments.triangle, first + at)
        if true_lanes(triangle != held):
            held = triangle
            _fetch(lit, triangle, TEXTURE_ORIGIN, ROWS)
        texture = to_ints(_read(entry, TEXTURE))
        store(numbers, at, texture)
        if true_lanes(texture != NO_TEXTURE):
            row, column = _row_and_column(load(fragments.place, first + at))
            x = to_floats(column) + 0.5 - _read(entry, TEXTURE_ORIGIN)
            y = to_floats(row) + 0.5 - _read(entry, TEXTURE_ORIGIN + 1)
            (s, t, face), detail = locate(
                textures,
                texture,
                _plane(entry, TEXTURE_POINT, x, y),
                _plane(entry, TEXTURE_POINT + 3, x, y),
                _plane(entry, TEXTURE_POINT + 6, x, y),
            )
            store_vector(places, 3 * at, (s, t, detail))
            store(numbers, BATCH + at, face)
    for at in range(0, stop - first, WIDTH):
        texture, texel = load(numbers, at), spread(0xFFFFFF)
        if true_lanes(texture != NO_TEXTURE):
            s, t, detail = load_vector(places, 3 * at)
            texel = look_up(textures, texture, (s, t, load(numbers, BATCH + at)), detail)
        store(numbers, at, texel)


@inlined
def _fetch(lit: Lit, triangle: Lanes, first: int, stop: int) -> None:
    """Put some rows of eight triangles' entries into the scratch table."""
    starts = gather(lit.slots, triangle, 0) * ROWS
    for row in range(first, stop, WIDTH):
        transpose(lit.entries, starts + row, lit.scratch, row * WIDTH, WIDTH)


@inlined
def _read(entry: Floats, row: int) -> Lanes:
    return load(entry, row * WIDTH)


@inlined
def _plane(entry: Floats, row: int, x: Lanes, y: Lanes) -> Vector:
    """Give a plane's value, and its change per pixel across and down."""
    across, down = _read(entry, row), _read(entry, row + 1)
    return on_plane((across, down, _read(entry, row + 2)), x, y), across, down


@inlined
def _values(entry: Floats, row: int, x: Lanes, y: Lanes, w: Lanes) -> Vector:
    return (
        _plane(entry, row, x, y)[0] * w,
        _plane(entry, row + 3, x, y)[0] * w,
        _plane(entry, row + 6, x, y)[0] * w,
    )


@kernel
def sum_fragments(fragments: Fragments, count: int, sums: Array) -> None:
    """Replace the sum of each pixel that has fragments."""
    flat, width = sums.flat, sums.shape[1]
    last_place, total = -1, 0
    for index in range(count):
        place = fragments.place[index]
        total = total * (place == last_place) + fragments.colour[index] * fragments.samples[index]
        y, x = _row_and_column(place)
        flat[np.uint32(y * width + x)], last_place = total, place


@kernel
def blend_fragments(fragments: Fragments, count: int, alpha: float, sums: Array) -> None:
    """Lay the fragments of one transparent shape over the sums."""
    index = 0
    while index < count:
        place, layer, covered = fragments.place[index], 0, 0
        while index < count and fragments.place[index] == place:
            layer += fragments.colour[index] * fragments.samples[index]
            covered += fragments.samples[index]
            index += 1
        y, x = _row_and_column(place)
        blended = 0
        for shift in range(0, 30, 10):
            under = (sums[y, x] >> shift & 1023) * (1 - alpha * covered / SAMPLES)
            blended |= int(under + alpha * (layer >> shift & 1023) + 0.5) << shift
        sums[y, x] = blended


@kernel
def darken(fragments: Fragments, shadow_map: Floats, changed: Rect, sums: Array) -> None:
    """Take off the sums the `colour` of each fragment that the map's `changed` part shadows."""
    for start in range(0, len(fragments.place), WIDTH):
        row, column = _row_and_column(load(fragments.shadow_texel, start))
        inside = (column >= changed[0]) & (row >= changed[1]) & (column < changed[2])
        if not true_lanes(inside & (row < changed[3])):
            continue
        blocker = gather(shadow_map, row * shadow_map.shape[1] + column, 0)
        shadowed = true_lanes(load(fragments.shadow_depth, start) < blocker)
        if shadowed:
            for lane in range(WIDTH):
                y, x = _row_and_column(fragments.place[start + lane])
                sums[y, x] -= fragments.colour[start + lane] * (shadowed >> lane & 1)


@kernel
def average(sums: Array, planes: Array) -> None:
    """Turn the sums into a picture, (3, H, W) uint8 and contiguous."""
    _, height, width = planes.shape
    for y in range(height):
        for x in range(0, width - WIDTH + 1, WIDTH):
            rounded = load(sums, y * sums.shape[1] + x) + _HALVES
            for channel in range(3):
                store_bytes(planes, (channel * height + y) * width + x, rounded >> 2 + 10 * channel)
        for x in range(width & -WIDTH, width):
            for channel in range(3):
                planes[channel, y, x] = sums[y, x] + _HALVES >> 2 + 10 * channel & 255


@inlined
def _row_and_column(place: Lanes) -> tuple[Lanes, Lanes]:
    return place >> _ROW_SHIFT, place & (2**_ROW_SHIFT - 1)
