"""Depth, segmentation and point clouds in forms that a page can show."""

from typing import Any

import matplotlib as mpl
import numpy as np

from rollbook.core.episode import Array, Frames
from rollbook.core.lazy import map_rows

_MOST_CLOUDS, _MOST_POINTS = 8, 2048


def as_colours(rows: Array, kind: str) -> tuple[Frames, str] | None:
    """Colour an episode's depth or segmentation, and say how. None if they are no pictures."""
    if (rows := rows.reshape(len(rows), *(side for side in rows.shape[1:] if side > 1))).ndim != 3:
        return None
    if kind == "segmentation":
        palette = np.random.default_rng(0).integers(60, 256, (257, 3), np.uint8)
        palette[-1] = 0
        return map_rows(lambda ids: palette[np.where(ids < 0, -1, ids.astype(int) % 256)], rows), ""
    sample = np.concatenate([frame[_is_known(frame)] for frame in rows[:: len(rows) // 10 + 1]])
    inner = sample[sample < sample.max(initial=0)]  # the greatest may stand for nothing at all
    near, far = np.percentile(inner if inner.size else [*sample[:1], 1], [1, 99])
    frames = map_rows(lambda depth: _depth_colours(depth, near, far), rows)
    return frames, f"red {near:.3g} to blue {far:.3g}"


def _is_known(depth: Array) -> Array:
    return np.asarray(np.isfinite(depth) & (depth > 0))


def _depth_colours(depth: Array, near: float, far: float) -> Frames:
    with np.errstate(all="ignore"):  # by the logarithm, so that a far wall flattens nothing
        levels = np.nan_to_num(np.log(depth / np.float32(near)) / np.float32(np.log(far / near)))
    palette = mpl.colormaps["turbo_r"](np.arange(256), bytes=True)[:, :3]
    frames: Frames = palette[(255 * levels.clip(0, 1)).astype(np.uint8)] * (depth > 0)[..., None]
    return frames


def as_clouds(rows: Array) -> dict[str, Any] | None:
    """Give some steps' clouds as whole numbers: places mostly within 1000 of 0, and colours."""
    steps = np.unique(np.linspace(0, len(rows) - 1, _MOST_CLOUDS).round().astype(int))
    rows = np.stack([rows[step] for step in steps])
    if rows.ndim == 4 and rows.shape[1] == 3:  # a point for each pixel
        rows = rows.reshape(len(rows), 3, -1).swapaxes(1, 2)
    if rows.shape[-1] < 3 or rows.ndim < 3:
        return None
    points = rows.reshape(len(steps), -1, rows.shape[-1]).astype(float)
    points = np.nan_to_num(points[:, :: -(-points.shape[1] // _MOST_POINTS)], posinf=0, neginf=0)
    places = points[..., :3] - np.median(points[..., :3], axis=(0, 1))
    places *= 1000 / (np.percentile(np.linalg.norm(places, axis=2), 95) or 1)
    colours = points[..., 3:6] if points.shape[2] >= 6 else np.full_like(places, 0.6)
    colours = colours * (255 if colours.max() <= 1 else 1)
    return {
        "steps": steps.tolist(),
        "points": np.concatenate([places, colours], axis=2)
        .round()
        .astype(int)
        .reshape(len(steps), -1)
        .tolist(),
    }
