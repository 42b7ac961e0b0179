"""Scale and crop a camera's picture, depth and intrinsics so that they still agree."""

import re
from collections.abc import Mapping

import numpy as np
from PIL import Image

from rollbook.core.episode import Array, Frames
from rollbook.core.feature import Feature, Features

Size = tuple[int, ...]  # height, width
_INTRINSICS = re.compile(r"intrinsic|camera_matrix|(?<![A-Za-z])K$")
# The words by which the fields of one camera differ, or that say nothing of which camera it is.
_KIND_WORDS = re.compile(
    r"observations?|obs|images?|img|rgb|colou?r|pixels|depths?|segmentation|seg|mask|instance|class"
    r"|point|cloud|intrinsics?|cv|camera|cam|matrix|k|sensor|data|param"
)


def resize_frames(frames: Frames, size: Size) -> Frames:
    """Scale frames, (N, H, W, 3), with a bilinear filter that is widened against aliasing."""
    pictures = (Image.fromarray(frame) for frame in frames)
    wanted = (size[1], size[0])
    return np.stack([np.asarray(p.resize(wanted, Image.Resampling.BILINEAR)) for p in pictures])


def pixel_axis(shape: tuple[int, ...]) -> int:
    """Tell which axis of one map is its height: 1 if a channel leads, as in (1, H, W), else 0."""
    return int(len(shape) == 3 and shape[0] in (1, 3) and shape[2] > 4)


def image_size(shape: tuple[int, ...]) -> Size:
    """Give the height and width of one picture or map."""
    return shape[pixel_axis(shape) :][:2]


def is_map(feature: Feature) -> bool:
    """Tell whether a field has a value for each pixel, and is no colour picture."""
    if feature.kind == "points":
        return len(feature.shape) == 3
    return feature.kind in ("depth", "segmentation") and len(feature.shape) in (2, 3)


def resize_maps(maps: Array, size: Size, corner: Size = (0, 0), kept: Size | None = None) -> Array:
    """Scale maps, (N, ...), by the nearest pixel, since a blend of depths or labels is neither.

    With `kept`, only the part of that size whose first pixel is at `corner` is taken.
    """
    first, kept = 1 + pixel_axis(maps.shape[1:]), kept or image_size(maps.shape[1:])
    for axis in (0, 1):
        nearest = ((np.arange(size[axis]) + 0.5) * kept[axis] / size[axis]).astype(int)
        maps = maps.take(corner[axis] + nearest, first + axis)
    return maps


def is_intrinsics(name: str, shape: tuple[int, ...]) -> bool:
    """Tell whether a field is a camera matrix, by its name and the shape of one value."""
    return shape == (3, 3) and bool(_INTRINSICS.search(name))


def resize_intrinsics(matrices: Array, kept: Size, size: Size, corner: Size = (0, 0)) -> Array:
    """Give camera matrices, (..., 3, 3), for a part of the picture that is scaled to `size`.

    The part has the size `kept`, and starts at `corner`. As in OpenCV, the centre of the first
    pixel is at 0.
    """
    change = np.eye(3)
    for row, axis in enumerate((1, 0)):
        scale = size[axis] / kept[axis]
        change[row, row], change[row, 2] = scale, (0.5 - corner[axis]) * scale - 0.5
    return np.asarray(change @ matrices, matrices.dtype if matrices.dtype.kind == "f" else float)


def camera_field_of(name: str, features: Features, pictures: Mapping[str, Feature]) -> str | None:
    """Find which of `pictures` a map or a camera matrix belongs to.

    That is the one of the same camera, or whose name has the same words apart from those such as
    `depth` and `rgb`, or the only one if the name does not tell of a camera at all.
    """
    camera = features[name].camera if name in features else None
    words = _camera_words(name)
    candidates = [
        other for other, feature in pictures.items() if camera and feature.camera == camera
    ]
    candidates = candidates or [other for other in pictures if _camera_words(other) == words]
    if not candidates and not words:
        colours = [other for other, feature in pictures.items() if feature.kind == "image"]
        candidates = colours if len(colours) == 1 else []
    if "depth" in name:  # a depth sensor may have a matrix of its own
        candidates.sort(key=lambda other: pictures[other].kind != "depth")
    return next(iter(candidates), None)


def _camera_words(name: str) -> list[str]:
    words = re.findall(r"[^\W_]+", name.lower())
    return [word for word in words if not _KIND_WORDS.fullmatch(word)]
