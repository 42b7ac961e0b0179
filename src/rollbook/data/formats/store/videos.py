"""A camera's frames as one H.264 video for each episode, with a summary of each frame as drawn.

A summary is a row of bytes: the frame's CRC-32C, and then the mean of each square in its planes of
brightness and colour. The codec keeps those means, so they tell whether a video shows what was
drawn. The CRCs tell which frames were drawn alike, which the codec blurs.
"""

import math
from pathlib import Path

import google_crc32c
import numpy as np
from PIL import Image

from rollbook.core.episode import Array, Frames
from rollbook.core.errors import DataError
from rollbook.core.lazy import rows_per_piece
from rollbook.data.formats.mp4 import VideoWriter, pixel_format
from rollbook.data.formats.store.layout import KEYFRAME_INTERVAL, VIDEO_CRF
from rollbook.data.formats.videos import count_frames, read_video
from rollbook.data.images import interleaved

CODEC_ERROR = 10  # levels of 255 by which a square's mean may differ from what was drawn
_CRC_BYTES = 4
_LEAST_SIDE, _SQUARES_A_SIDE = 16, 16  # smaller squares than the codec's blocks have noisy means


class EpisodeVideo:
    """One camera's video of one episode while it is written."""

    def __init__(self, path: Path, size: tuple[int, int], fps: float) -> None:
        self._writer = VideoWriter(path, size, fps, VIDEO_CRF, KEYFRAME_INTERVAL, is_hasty=True)

    def add(self, frames: Frames) -> Array:
        """Encode frames, (N, H, W, 3), and give their summaries."""
        summaries = []
        for picture in interleaved(frames):
            crc = google_crc32c.value(picture.tobytes()).to_bytes(_CRC_BYTES, "little")
            means = _means(self._writer.add_frame(picture).to_ndarray())
            summaries.append(np.concatenate([np.frombuffer(crc, np.uint8), means]))
        return np.stack(summaries)

    def close(self) -> None:
        """End the file."""
        self._writer.close()


def prove_video(
    path: Path, size: tuple[int, int], fps: float, summaries: Array
) -> tuple[list[int], list[int]]:
    """Refuse a video unless it shows the frames that were drawn, which have these `summaries`.

    Lists the frames of a single colour, and those that were drawn otherwise than the one before.
    """
    if (count := count_frames(path)) != len(summaries):
        raise DataError(f"{path} has {count} frames, and {len(summaries)} were drawn")
    blank, step = [], rows_per_piece((*size, 3), np.uint8)
    for start in range(0, count, step):
        rows = np.arange(count)[start : start + step]
        for row, planes in zip(
            rows, read_video(path, rows / fps, fps, pixel_format(size)), strict=True
        ):
            found, drawn = _means(planes), summaries[row, _CRC_BYTES:]
            if found.shape != drawn.shape or planes.shape[-1] != size[1]:
                raise DataError(f"{path} has frames of another size than were drawn")
            if (error := np.abs(found.astype(int) - drawn).max()) > CODEC_ERROR:
                raise DataError(
                    f"{path}, step {row}: the picture is not the one that was drawn; a part of it "
                    f"is {error} levels off, and the codec's error is at most {CODEC_ERROR}"
                )
            if not np.ptp(planes.reshape(-1, size[1])[: size[0]]):  # of one brightness
                blank.append(int(row))
    differs = np.diff(summaries[:, :_CRC_BYTES], axis=0).any(axis=1)
    return blank, [0, *(1 + np.flatnonzero(differs)).tolist()]


def _means(planes: Array) -> Array:
    """Average the whole squares of a frame as it is stored, with its planes one below the other."""
    planes = planes.reshape(-1, planes.shape[-1])
    side = min(max(_LEAST_SIDE, math.ceil(planes.shape[1] / _SQUARES_A_SIDE)), *planes.shape)
    height, width = (length // side * side for length in planes.shape)
    return np.asarray(Image.fromarray(planes).reduce(side, (0, 0, width, height))).ravel()
