"""JPEG and PNG images in data files."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image
import simplejpeg

from rollbook.core.dataset import MAX_IMAGE_SIDE
from rollbook.core.episode import Array, Frames
from rollbook.core.errors import DataError

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_BITS_OFFSET = 24  # in the header chunk, which comes first
_TIFF_BITS_TAG = 258
_DECODING_ERRORS = (ValueError, OSError, SyntaxError, PIL.Image.DecompressionBombError)


def encode_jpegs(frames: Frames, quality: int) -> list[bytes]:
    """Encode frames, (N, H, W, 3), with colour at full resolution: a goal marker is tiny."""
    return [
        simplejpeg.encode_jpeg(interleaved(frame[None])[0], quality, colorsubsampling="444")
        for frame in frames
    ]


def interleaved(frames: Frames) -> Frames:
    """Make frames, (N, H, W, 3), contiguous. Separate planes are copied fastest one at a time."""
    if frames.flags.c_contiguous or abs(frames.strides[2]) != 1:
        return np.ascontiguousarray(frames)
    together = np.empty(frames.shape, np.uint8)
    for frame, out in zip(frames, together, strict=True):
        for channel in range(3):
            out[..., channel] = frame[..., channel]
    return together


def encode_pngs(pictures: Array) -> list[bytes]:
    """Encode frames, or uint16 (N, H, W, 1), without loss."""
    encoded = []
    for picture in pictures:
        plain = picture[..., 0] if picture.shape[2] == 1 else picture
        PIL.Image.fromarray(plain).save(file := io.BytesIO(), "PNG", compress_level=3)
        encoded.append(file.getvalue())
    return encoded


def is_image_file(content: bytes) -> bool:
    """Tell whether bytes start as a JPEG or PNG file does."""
    return content.startswith((b"\xff\xd8\xff", _PNG_SIGNATURE))


def as_rgb_file(image: bytes, where: str) -> bytes:
    """Give a JPEG or PNG file as it is if it holds RGB, and otherwise as a PNG file that does."""
    try:
        with PIL.Image.open(io.BytesIO(image), formats=["PNG", "JPEG"]) as opened:
            if opened.mode == "RGB":
                return image
    except _DECODING_ERRORS as error:
        raise DataError(f"{where}: an image cannot be read: {error}") from None
    return encode_pngs(decode_images([image], where))[0]


def decode_numbers(images: Sequence[bytes], dtype: Any = None) -> Array:
    """Decode PNG, JPEG or TIFF files to the very numbers that they hold, such as 16 bits of depth.

    Raises `ValueError` or `OSError` for a file that cannot be read.
    """
    stored = np.stack([_decode_exactly(image) for image in images])
    if dtype is not None and np.dtype(dtype) == np.float32 and stored.dtype == np.uint8:
        return stored.view("<f4")  # TFDS spreads a float's bytes over four channels
    return stored if dtype is None else stored.astype(dtype)


def decode_images(images: Sequence[bytes], where: str) -> Frames:
    """Decode images of one size to (N, H, W, 3). Grey becomes RGB, and alpha is dropped."""
    try:
        first = _decode(images[0])
        frames = np.empty((len(images), *first.shape), np.uint8)
        frames[0] = first
        for index, image in enumerate(images[1:], start=1):
            frame = _decode(image, frames[index])
            if frame.shape != first.shape:
                raise ValueError(f"the size changes from {first.shape[:2]} to {frame.shape[:2]}")
            if not np.shares_memory(frame, frames[index]):
                frames[index] = frame
    except _DECODING_ERRORS as error:
        raise DataError(f"{where}: an image cannot be read: {error}") from None
    return frames


def _decode_exactly(image: bytes) -> Array:
    try:
        with PIL.Image.open(io.BytesIO(image), formats=["PNG", "JPEG", "TIFF"]) as opened:
            _check_size(*opened.size)
            # Pillow cuts a picture of several channels to 8 bits.
            if len(opened.getbands()) > 1 and _bits_per_channel(opened, image) > 8:
                import imagecodecs

                is_png = opened.format == "PNG"
                return np.asarray(
                    imagecodecs.png_decode(image) if is_png else imagecodecs.tiff_decode(image)
                )
            return np.array(opened.convert("RGB") if opened.mode == "P" else opened)
    except (SyntaxError, RuntimeError, PIL.Image.DecompressionBombError) as error:
        raise ValueError(f"an image cannot be read: {error}") from None


def _bits_per_channel(opened: Any, image: bytes) -> int:
    if opened.format == "TIFF":
        return int(np.max(opened.tag_v2.get(_TIFF_BITS_TAG, 8)))
    return image[_PNG_BITS_OFFSET] if opened.format == "PNG" else 8


def _decode(image: bytes, out: Frames | None = None) -> Frames:
    """A JPEG picture of the size of `out` is written there."""
    if image.startswith(b"\xff\xd8"):
        _check_size(*(size := simplejpeg.decode_jpeg_header(image)[:2]))
        fits = out is not None and out.shape[:2] == size
        return np.asarray(simplejpeg.decode_jpeg(image, buffer=out if fits else None))
    if not image.startswith(b"\x89PNG"):
        raise ValueError("it is neither JPEG nor PNG")
    with PIL.Image.open(io.BytesIO(image), formats=["PNG"]) as opened:
        _check_size(*opened.size)
        if opened.mode == "I;16":  # which `convert` would clip at 255
            return np.dstack([(np.asarray(opened) >> 8).astype(np.uint8)] * 3)
        return np.asarray(opened.convert("RGB"))


def _check_size(*sides: int) -> None:
    if max(sides) > MAX_IMAGE_SIDE:
        raise ValueError(f"a side of {max(sides)} is above the limit of {MAX_IMAGE_SIDE}")
