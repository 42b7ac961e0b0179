"""Crop, resize and scale a frame to [0, 1] in one pass.

The resize is TensorFlow's bilinear one: pixel centres at halves, and no anti-aliasing.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rollbook.core.episode import Array, Floats, Frames
from rollbook.kernels.compiler import inlined, kernel
from rollbook.kernels.lanes import (
    WIDTH,
    Lanes,
    fence,
    load,
    load_bytes,
    permute,
    select,
    store,
    stream,
    to_floats,
)

_PAST_THE_CACHE = 2**20  # bytes of a sample, from which on a batch will not stay in it anyway


def crop_and_resize(
    frames: Sequence[Frames], factor: float, place: Sequence[float], out: Floats
) -> None:
    """Write `frames`, each (H, W, 3), to `out`, (N, h, w, 3).

    All get the same crop: `factor` of each side, at `place`, (y, x) in [0, 1) of the room left.
    """
    (top, left), kept = crop_box(frames[0].shape[:2], factor, place)
    down, across = _taps(kept[0], out.shape[1]), _along_a_row(kept[1], out.shape[2])
    blended = np.zeros(kept[1] * 3 + 3 * WIDTH, np.float32)
    is_aligned = not (out.ctypes.data | out.strides[1]) % (4 * WIDTH)
    streams = is_aligned and out.nbytes >= _PAST_THE_CACHE
    plan: tuple[Any, ...] = (top, 3 * left, 3 * kept[1], streams, *down, *across, blended)
    for frame, target in zip(frames, out, strict=True):
        rows = np.ascontiguousarray(frame).reshape(len(frame), -1)
        _resample(rows, target.reshape(len(target), -1), *plan)


def crop_box(
    sides: Sequence[int], factor: float, place: Sequence[float] | Array
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Give the first pixel and the size of the crop that `crop_and_resize` takes, as (y, x)."""
    kept = tuple(max(int(np.float32(side) * np.float32(factor)), 1) for side in sides)
    axes = zip(place, sides, kept, strict=True)
    return tuple(int(at * (side - part + 1)) for at, side, part in axes), kept


@functools.lru_cache(64)
def _taps(side: int, count: int) -> tuple[Array, Floats]:
    """For each output pixel, give the source pixel before it and the weight of the next."""
    centres = ((np.arange(count) + 0.5) * (side / count) - 0.5).clip(0, side - 1)
    before = centres.astype(np.int64)
    return before, (centres - before).astype(np.float32)


@functools.lru_cache(64)
def _along_a_row(side: int, count: int) -> tuple[Array, Floats, Array, Array, int]:
    """Give the source index and weight of each output value in a row of RGB pixels.

    For each vector of `WIDTH` values, also give its first source and the offsets from that.
    """
    columns, weights = _taps(side, count)
    sources = (3 * columns[:, None] + np.arange(3)).ravel()
    lanes = sources[: len(sources) & -WIDTH].reshape(-1, WIDTH)
    offsets = (lanes - (starts := lanes.min(axis=1))[:, None]).astype(np.int32)
    return (
        sources,
        weights.repeat(3),
        starts,
        offsets,
        -1 if side == count else int(offsets.max(initial=0)),
    )


@kernel
def _resample(
    frame: Frames,
    out: Floats,
    top: int,
    left: int,
    width: int,
    streams: bool,
    rows: Array,
    row_weights: Floats,
    sources: Array,
    weights: Floats,
    starts: Array,
    offsets: Array,
    reach: int,
    blended: Floats,
) -> None:
    """Resize one frame. `reach` is the largest of `offsets`, or -1 if the width is unchanged."""
    blocks = len(starts) if reach < 2 * WIDTH else 0
    for y in range(len(rows)):
        upper, lower = top + rows[y], min(top + rows[y] + 1, len(frame) - 1)
        weight, row = row_weights[y], out[y]
        for index in range(0, width - WIDTH + 1, WIDTH):
            above = to_floats(load_bytes(frame, upper * frame.shape[1] + left + index))
            below = to_floats(load_bytes(frame, lower * frame.shape[1] + left + index))
            store(blended, index, (above + (below - above) * weight) / 255)
        for index in range(width & -WIDTH, width):
            near = np.float32(frame[upper, left + index])
            blended[index] = (
                near + (np.float32(frame[lower, left + index]) - near) * weight
            ) / np.float32(255)
        for block in range(blocks):
            values = load(blended, block * WIDTH)
            if reach >= 0:
                order = load(offsets, block * WIDTH)
                before = _pick(blended, starts[block], order, reach)
                after = _pick(blended, starts[block] + 3, order, reach)
                values = before + (after - before) * load(weights, block * WIDTH)
            if streams:
                stream(row, block * WIDTH, values)
            else:
                store(row, block * WIDTH, values)
        for index in range(blocks * WIDTH, len(row)):
            near = blended[np.uint64(sources[index])]
            row[index] = near + (blended[np.uint64(sources[index] + 3)] - near) * weights[index]
    fence()


@inlined
def _pick(values: Floats, start: int, offsets: Lanes, reach: int) -> Lanes:
    first = permute(load(values, start), offsets)
    if reach < WIDTH:
        return first
    return select(offsets < WIDTH, first, permute(load(values, start + WIDTH), offsets))
