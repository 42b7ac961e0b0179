"""JPEG and PNG images in data files."""

import io
from collections.abc import Sequence

import numpy as np
import PIL.Image
import simplejpeg

from rollbook.core.dataset import MAX_IMAGE_SIDE
from rollbook.core.episode import Frames
from rollbook.core.errors import DataError


def encode_jpegs(frames: Frames, quality: int) -> list[bytes]:
    """Encode frames, (N, H, W, 3), with colour at full resolution: a goal marker is tiny."""
    return [
        simplejpeg.encode_jpeg(np.ascontiguousarray(frame), quality, colorsubsampling="444")
        for frame in frames
    ]


def decode_images(images: Sequence[bytes], where: str) -> Frames:
    """Decode images of one size to (N, H, W, 3). Grey becomes RGB, and alpha is dropped."""
    try:
        first = _decode(images[0])
        frames = np.empty((len(images), *first.shape), np.uint8)
        frames[0] = first
        for index, image in enumerate(images[1:], start=1):
            frame = _decode(image)
            if frame.shape != first.shape:
                raise ValueError(f"the size changes from {first.shape[:2]} to {frame.shape[:2]}")
            frames[index] = frame
    except (ValueError, OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise DataError(f"{where}: an image cannot be read: {error}") from None
    return frames


def _decode(image: bytes) -> Frames:
    if image.startswith(b"\xff\xd8"):
        _check_size(*simplejpeg.decode_jpeg_header(image)[:2])
        return np.asarray(simplejpeg.decode_jpeg(image))
    if not image.startswith(b"\x89PNG"):
        raise ValueError("it is neither JPEG nor PNG")
    with PIL.Image.open(io.BytesIO(image), formats=["PNG"]) as opened:
        _check_size(*opened.size)
        return np.asarray(opened.convert("RGB"))


def _check_size(*sides: int) -> None:
    if max(sides) > MAX_IMAGE_SIDE:
        raise ValueError(f"a side of {max(sides)} is above the limit of {MAX_IMAGE_SIDE}")
