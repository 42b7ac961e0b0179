"""A camera's frames as one H.264 video for each episode, with a summary of each frame as drawn.

A summary is a row of bytes: the frame's CRC-32C, and then the mean of each square in its planes of
brightness and colour. The codec keeps those means, so they tell whether a video shows what was
drawn. The CRCs tell which frames were drawn alike, which the codec blurs.
"""

import math
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from PIL import Image

from rollbook.core.episode import Array, Frames
from rollbook.core.errors import DataError
from rollbook.data.formats.mp4 import VideoWriter
from rollbook.data.formats.store.layout import KEYFRAME_INTERVAL, VIDEO_CRF
from rollbook.data.formats.videos import count_frames, read_video
from rollbook.data.images import interleaved

CODEC_ERROR = 10  # levels of 255 by which a square's mean may differ from what was drawn
_CRC_BYTES = 4
_LEAST_SIDE, _SQUARES_A_SIDE = 16, 16  # smaller squares than the codec's blocks have noisy means


class EpisodeVideo:
    """One camera's video of one episode while it is written."""

    def __init__(self, path: Path, size: tuple[int, int], fps: float) -> None:
        self._writer = VideoWriter(path, size, fps, VIDEO_CRF, KEYFRAME_INTERVAL, "superfast")

    def add(self, frames: Frames) -> Array:
        """Encode frames, (N, H, W, 3), and give their summaries."""
        summaries = []
        for picture in interleaved(frames):
            crc = google_crc32c.value(picture.tobytes()).to_bytes(_CRC_BYTES, "little")
            means = _means(self._writer.add_frame(picture))
            summaries.append(np.concatenate([np.frombuffer(crc, np.uint8), means]))
        return np.stack(summaries)

    def close(self) -> None:
        """End the file."""
        self._writer.close()


def read_proven(path: Path, rows: range, fps: float, summaries: Array) -> Frames:
    """Decode some rows, and refuse any that is not what was drawn. `summaries` covers all rows."""
    if (count := count_frames(path)) != len(summaries):
        raise DataError(f"{path} has {count} frames, and {len(summaries)} were drawn")

    def prove(number: int, frame: Any) -> None:
        found, drawn = _means(frame), summaries[rows[number], _CRC_BYTES:]
        if found.shape != drawn.shape:
            raise DataError(f"{path} has frames of another size or format than were drawn")
        if (error := np.abs(found.astype(int) - drawn).max()) > CODEC_ERROR:
            raise DataError(
                f"{path}, step {rows[number]}: the picture is not the one that was drawn; a part "
                f"of it is {error} levels off, and the codec's error is at most {CODEC_ERROR}"
            )

    return read_video(path, np.array(rows) / fps, fps, inspect=prove)


def changed_frames(summaries: Array) -> list[int]:
    """List the frames that were drawn otherwise than the one before, and the first."""
    differs = np.diff(summaries[:, :_CRC_BYTES], axis=0).any(axis=1)
    return [0, *(1 + np.flatnonzero(differs)).tolist()]


def _means(frame: Any) -> Array:
    """Average the whole squares of an `av.VideoFrame`, with its planes one below the other."""
    planes = frame.to_ndarray().reshape(-1, frame.width)
    side = min(max(_LEAST_SIDE, math.ceil(frame.width / _SQUARES_A_SIDE)), *planes.shape)
    height, width = (length // side * side for length in planes.shape)
    return np.asarray(Image.fromarray(planes).reduce(side, (0, 0, width, height))).ravel()
