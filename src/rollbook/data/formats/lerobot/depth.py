"""LeRobot keeps depth in a video as 12-bit codes, spaced evenly or by the logarithm."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollbook.core.episode import Array

_TOP_CODE = 4095


def video_info(feature: Mapping[str, Any]) -> dict[str, Any]:
    """Give what an entry of `info.json` says of its pictures' encoding."""
    return dict(feature.get("info") or feature.get("video_info") or {})


def is_depth(feature: Mapping[str, Any]) -> bool:
    """Tell whether an entry of `info.json` is marked as depth."""
    about = video_info(feature)
    return bool(about.get("is_depth_map") or about.get("video.is_depth_map"))


def unit_of(feature: Mapping[str, Any]) -> str | None:
    """Give the unit of a field's decoded depth, if `info.json` lets it be known."""
    about = video_info(feature)
    unit = about.get("depth_unit", "mm" if is_quantised(about) else None)
    return str(unit) if unit else None


def pixel_format(stored: str, bits: int, about: Mapping[str, Any]) -> str:
    """Choose the pixel format in which to decode a video of numbers, as its writer's reader does.

    The video has the pixel format `stored`, with `bits` in each channel, and the `info` `about`.
    """
    if is_quantised(about):
        return "gray12le"
    if stored.startswith("gray"):
        return stored
    if bits <= 8:
        return "rgb24"
    # BEHAVIOR-1K hands 16-bit grey to a 10-bit YUV encoder, and converts it back.
    return "gray16le" if stored.startswith("yuv") else "rgb48le"


def is_quantised(about: Mapping[str, Any]) -> bool:
    """Tell whether a video's `info` says what its codes stand for."""
    return "video.depth_max" in about


def decode_depth(codes: Array, about: Mapping[str, Any]) -> Array:
    """Give whole millimetres as uint16, or metres as float32 if that was the camera's unit."""
    near, far = float(about["video.depth_min"]), float(about["video.depth_max"])
    share = codes / _TOP_CODE
    if about.get("video.use_log", True):
        shift = float(about["video.shift"])
        if not 0 < near + shift < far + shift:
            raise ValueError("depth_min, depth_max and shift make no logarithmic scale")
        metres = (near + shift) * ((far + shift) / (near + shift)) ** share - shift
    else:
        metres = near + (far - near) * share
    if about.get("depth_unit", "mm") == "m":
        return np.asarray(metres, np.float32)
    return np.asarray(np.rint(1000 * metres).clip(0, 2**16 - 1), np.uint16)
