"""Tell what an array holds, in a format that does not say, and turn a camera's into frames."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from rollbook.core.episode import Array, Frames
from rollbook.core.feature import Feature, Kind
from rollbook.data.images import interleaved

_CHANNELS = (1, 3)
_LEAST_IMAGE_SIDE = 8
# Lowest and highest value of float images, in the order in which they are tried.
_FLOAT_RANGES = ((0, 1), (-1, 1), (0, 255))
_ROUNDING = 0.07  # of a level: as much as float16 loses
_CAMERA = re.compile(r"img|image|rgb|cam|pixel|colou?r|frame|video")
_COLOUR = re.compile(r"rgb(?!_?d)|colou?r")
_SEGMENTATION = re.compile(r"seg|mask")
_POINTS = re.compile(r"point|cloud|pcd|xyz|(^|[^a-z])pc($|[^a-z])")
_OTHER = re.compile(r"normal|flow|feat|embed|force|tactile")


def guess(name: str, dtype: Any, shape: tuple[int, ...], sample: Callable[[], Array]) -> Feature:
    """Describe an array by its name, its type, the shape of a row, and at last some rows."""
    dtype = np.dtype(dtype).newbyteorder("=")
    if dtype.kind not in "biuf":
        return Feature("text", str, shape)
    return Feature(_kind(name.lower(), dtype, shape, sample), dtype, shape)


def of_decoded(name: str, picture: Array) -> Feature:
    """Describe a field of JPEG or PNG files by its name and by one of them, decoded without loss.

    Only 8-bit pictures can be a camera's. Any other stays the numbers that it holds, (H, W, C).
    """
    shape, words = np.atleast_3d(picture).shape, name.lower()
    is_grey, is_8_bit = shape[2] == 1, picture.dtype == np.uint8
    if "depth" in words and (is_grey or not is_8_bit):
        return Feature("depth", picture.dtype, shape)
    if _SEGMENTATION.search(words) and shape[2] != 3:
        return Feature("segmentation", picture.dtype, shape)
    if is_8_bit and (shape[2] != 4 or "depth" not in words):
        return Feature("image", np.uint8, shape)
    if is_grey or "depth" in words:
        return Feature("depth", picture.dtype, shape)
    return Feature("vector", picture.dtype, shape, camera=name)


def _kind(name: str, dtype: Any, shape: tuple[int, ...], sample: Callable[[], Array]) -> Kind:
    channels, *sides = sorted(shape or [0])
    is_picture = len(shape) == 3 and channels in shape[::2] and min(sides) >= _LEAST_IMAGE_SIDE
    if is_picture and channels == 3 and dtype == np.uint8:
        return "image"
    if len(shape) >= 2 and dtype.kind == "f" and _POINTS.search(name) and "keypoint" not in name:
        return "points"
    if len(shape) >= 2 and "depth" in name:
        return "depth"
    if len(shape) >= 2 and dtype.kind != "f" and _SEGMENTATION.search(name):
        return "segmentation"
    if _is_rgba(name, dtype, shape, sample):
        return "image"
    if is_picture and channels == 1 and dtype == np.uint8:
        return "image"
    if is_picture and channels == 3 and dtype.kind == "f" and not _OTHER.search(name):
        span = float_range(rows := sample())
        if span and (_CAMERA.search(name) or (rows.any() and is_whole_levels(rows, span))):
            return "image"
    return "vector"


def _is_rgba(name: str, dtype: Any, shape: tuple[int, ...], sample: Callable[[], Array]) -> bool:
    """Tell colour and alpha from other four channels, such as a stack of four grey frames."""
    if len(shape) != 3 or shape[2] != 4 or min(shape[:2]) < _LEAST_IMAGE_SIDE:
        return False
    if dtype == np.uint8:
        return bool(_COLOUR.search(name)) or is_opaque(sample(), 255)
    if dtype.kind != "f" or _OTHER.search(name) or not _CAMERA.search(name):
        return False
    span = float_range(rows := sample())
    return span is not None and is_opaque(rows, span[1])


def is_opaque(pictures: Array, top: int = 255) -> bool:
    """Tell whether pictures, (N, H, W, 4), have the alpha `top` everywhere."""
    return pictures.ndim == 4 and bool((pictures[..., 3] == top).all())


def float_range(rows: Array) -> tuple[int, int] | None:
    """Give the first of the usual ranges of float images that the rows lie in."""
    return next((span for span in _FLOAT_RANGES if lies_in(rows, span)), None)


def lies_in(rows: Array, span: tuple[int, int]) -> bool:
    """Tell whether all values lie in `span`, give or take 1%, since resizing overshoots."""
    low, high = span
    return bool(low - (high - low) / 100 <= rows.min() and rows.max() <= high + (high - low) / 100)


def is_whole_levels(rows: Array, span: tuple[int, int]) -> bool:
    """Tell whether 8 bits hold float images without rounding."""
    levels = _levels(rows, span)
    return bool(np.abs(levels - np.rint(levels).clip(0, 255)).max() <= _ROUNDING)


def to_bytes(rows: Array, span: tuple[int, int]) -> Frames:
    """Scale float images in the range `span` to uint8."""
    return np.asarray(np.rint(_levels(rows, span)).clip(0, 255), np.uint8)


def as_frames(rows: Array) -> Frames:
    """Turn uint8 pictures into (N, H, W, 3): grey, RGB with its channels first or last, or RGBA."""
    if rows.ndim == 3:
        rows = rows[..., None]
    elif has_alpha(rows):
        rows = np.ascontiguousarray(rows[..., :3])
    elif rows.shape[3] not in _CHANNELS and rows.shape[1] in _CHANNELS:
        rows = channels_last(rows)
    return rows.repeat(3, axis=3) if rows.shape[3] == 1 else rows


def has_alpha(pictures: Array) -> bool:
    """Tell whether a camera's pictures are RGBA, (N, H, W, 4)."""
    return pictures.shape[3:] == (4,) and pictures.shape[1] not in _CHANNELS


def channels_last(frames: Frames) -> Frames:
    """Turn (N, C, H, W) into (N, H, W, C), several times faster than copying a transpose."""
    if frames.dtype != np.uint8 or frames.shape[1] != 3 or not frames.size:
        return np.stack(list(frames.swapaxes(0, 1)), axis=-1)
    return interleaved(frames.transpose(0, 2, 3, 1))


def _levels(rows: Array, span: tuple[int, int]) -> Array:
    return (rows.astype(np.float32) - span[0]) * (255 / (span[1] - span[0]))
