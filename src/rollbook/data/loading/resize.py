"""Crop, resize and scale a frame to [0, 1] in one pass.

The resize is TensorFlow's bilinear one: pixel centres at halves, and no anti-aliasing.
"""

from collections.abc import Sequence

import numpy as np

from rollbook.core.episode import Array, Floats, Frames
from rollbook.core.kernels.compiler import kernel
from rollbook.core.kernels.lanes import WIDTH, load, store


def crop_and_resize(
    frames: Sequence[Frames], factor: float, place: Sequence[float], out: Floats
) -> None:
    """Write `frames`, each (H, W, 3), to `out`, (N, h, w, 3).

    All get the same crop: `factor` of each side, at `place`, (y, x) in [0, 1) of the room left.
    """
    rows, columns = (
        _taps(frames[0].shape[axis], factor, place[axis], out.shape[axis + 1]) for axis in (0, 1)
    )
    blended = np.zeros(frames[0].shape[1] * 3 + 2 * WIDTH, np.float32)
    line = np.empty(out.shape[2] * 3 + WIDTH, np.float32)
    for frame, target in zip(frames, out, strict=True):
        flat = frame.reshape(len(frame), -1), target.reshape(len(target), -1)
        _resample(*flat, *rows, *columns, blended, line)


def _taps(side: int, factor: float, place: float, count: int) -> tuple[Array, Floats]:
    """For each output pixel, give the source pixel before it and the weight of the next."""
    cropped = max(int(np.float32(side) * np.float32(factor)), 1)
    centres = ((np.arange(count) + 0.5) * (cropped / count) - 0.5).clip(0, cropped - 1)
    before = centres.astype(np.int64)
    return before + int(place * (side - cropped + 1)), (centres - before).astype(np.float32)


@kernel
def _resample(
    frame: Frames,
    out: Floats,
    rows: Array,
    row_weights: Floats,
    columns: Array,
    column_weights: Floats,
    blended: Floats,
    line: Floats,
) -> None:
    for y in range(len(rows)):
        upper, lower = frame[rows[y]], frame[min(rows[y] + 1, len(frame) - 1)]
        weight = row_weights[y]
        for index in range(len(upper)):
            top = np.float32(upper[index])
            blended[index] = (top + (np.float32(lower[index]) - top) * weight) / np.float32(255)
        for x in range(len(columns)):  # three lanes hold the pixel; the next overwrites the rest
            left = load(blended, 3 * columns[x])
            right = load(blended, 3 * columns[x] + 3)
            store(line, 3 * x, left + (right - left) * column_weights[x])
        row = out[y]
        for index in range(len(row)):
            row[index] = line[index]
