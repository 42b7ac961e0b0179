"""The pictures in ROS's and Foxglove's image messages."""

import base64
import struct
from collections.abc import Mapping
from typing import Any

import av
import numpy as np

from rollbook.core.dataset import MAX_IMAGE_SIDE
from rollbook.core.episode import Array
from rollbook.core.errors import shorten
from rollbook.data.images import decode_images, decode_numbers

_PNG, _JPEG = b"\x89PNG", b"\xff\xd8"
# By encoding: the type of a value, the channels, and FFmpeg's name for one that must be converted.
_RAW: dict[str, tuple[str, int, str | None]] = {
    "rgb8": ("u1", 3, None),
    "rgba8": ("u1", 4, None),
    "bgr8": ("u1", 3, "bgr24"),
    "8uc3": ("u1", 3, "bgr24"),  # what cv_bridge calls an OpenCV picture
    "bgra8": ("u1", 4, "bgra"),
    "mono8": ("u1", 1, None),
    "8uc1": ("u1", 1, None),
    "mono16": ("u2", 1, None),
    "16uc1": ("u2", 1, None),
    "32fc1": ("f4", 1, None),
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, "uyvy422")),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, "yuyv422")),
    **{f"bayer_{o}8": ("u1", 1, f"bayer_{o}8") for o in ("rggb", "bggr", "gbrg", "grbg")},
}
_DEPTH_HEADER = struct.Struct("<iff")  # of `compressedDepth`: a format, and two constants


def is_picture(message: Any) -> bool:
    """Tell whether a decoded message is a raw or a compressed image."""
    keys = set(message) if isinstance(message, dict) else set()
    return {"data", "format"} <= keys or {"data", "encoding", "width", "height"} <= keys


def colour_file(message: Mapping[str, Any]) -> bytes | None:
    """Give the JPEG or 8-bit PNG that a message holds, if any viewer would show it rightly."""
    if "encoding" in message or "compressed rgb" in message["format"].lower():
        return None
    data = _data(message)
    is_8_bit_png = data.startswith(_PNG) and data[24:25] != b"\x10"
    return data if is_8_bit_png or data.startswith(_JPEG) else None


def picture_of(message: Mapping[str, Any]) -> Array:
    """Decode colour to uint8 (H, W, 3), or with alpha (H, W, 4), and depth to (H, W)."""
    if "encoding" in message:
        return _raw(message)
    data, words = _data(message), message["format"].lower()
    if file := colour_file(message):
        return np.asarray(decode_images([file], "a message")[0])
    if "compressed rgb" in words:  # RGB was handed to OpenCV, which takes it for BGR
        return np.asarray(decode_images([data], "a message")[0, ..., ::-1])
    if data.startswith(_PNG) and data[25:26] == b"\0":  # 16-bit grey
        return np.asarray(decode_numbers([data], np.uint16)[0])
    if "compresseddepth" not in words or not data.startswith(_PNG, _DEPTH_HEADER.size):
        raise ValueError(
            f"its pictures are {shorten(words)}; expected raw ones, JPEG, 8-bit PNG or PNG depth"
        )
    levels: Array = decode_numbers([data[_DEPTH_HEADER.size :]], np.uint16)[0]
    if not words.startswith("32fc1"):
        return levels
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)  # metres are kept as their inverse
    with np.errstate(divide="ignore"):
        return np.where(levels, scale / (levels - np.float32(offset)), np.nan).astype(np.float32)


def _raw(message: Mapping[str, Any]) -> Array:
    if (encoding := message["encoding"].lower()) not in _RAW:
        raise ValueError(f"its pictures are {shorten(encoding)}; expected one of {', '.join(_RAW)}")
    kind, channels, conversion = _RAW[encoding]
    dtype = np.dtype(kind).newbyteorder(">" if message.get("is_bigendian") else "<")
    height, width, data = message["height"], message["width"], _data(message)
    if not 0 < min(height, width) <= max(height, width) <= MAX_IMAGE_SIDE:
        raise ValueError(f"a picture is {height}x{width}; a side may be 1 to {MAX_IMAGE_SIDE}")
    used = width * channels * dtype.itemsize
    step = message.get("step") or used  # rows may be padded
    if step < used or len(data) != height * step:
        raise ValueError(f"a {height}x{width} {encoding} picture has {len(data)} bytes")
    rows = np.frombuffer(data, np.uint8).reshape(height, step)[:, :used]
    picture = rows.copy().view(dtype).astype(kind, copy=False).reshape(height, width, channels)
    if conversion is not None:
        if (channels < 3 and width % 2) or (channels == 1 and height % 2):
            raise ValueError(f"a {encoding} picture cannot be {height}x{width}")
        return _converted(picture, conversion)
    if channels > 1:
        return picture
    return picture.repeat(3, axis=2) if kind == "u1" else picture[..., 0]


def _converted(picture: Array, pixel_format: str) -> Array:
    """Convert (H, W, channels) to RGB, or to RGBA if it has four channels."""
    height, width, channels = picture.shape
    frame = av.VideoFrame(width, height, pixel_format)
    rows = np.zeros((height, frame.planes[0].line_size), np.uint8)
    rows[:, : width * channels] = picture.reshape(height, -1)
    frame.planes[0].update(rows.tobytes())
    return np.array(frame.to_ndarray(format="rgba" if channels == 4 else "rgb24"))


def _data(message: Mapping[str, Any]) -> bytes:
    data = message["data"]
    if isinstance(data, str):  # in JSON
        return base64.b64decode(data)
    return data if isinstance(data, bytes) else bytes(list(data))
