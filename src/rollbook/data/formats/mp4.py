"""One camera's frames in an mp4 file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np

from rollbook.core.dataset import MAX_IMAGE_SIDE
from rollbook.core.episode import Array, Frames
from rollbook.core.errors import DataError
from rollbook.core.images import encode_jpegs

CLIP_FPS = 20
_CLIP_CRF = 24
_POSTER_QUALITY = 80


class VideoWriter:
    """Encodes H.264 on one thread, which keeps the bytes the same on every run."""

    def __init__(
        self, path: Path, size: tuple[int, int], fps: float, crf: int, keyframe_interval: int
    ) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.count = path, 0
        self._rate = Fraction(fps).limit_denominator(1001)
        self._container = av.open(str(path), "w", format="mp4")
        options = {"crf": str(crf), "g": str(keyframe_interval), "bf": "0", "preset": "veryfast"}
        # With AVX-512, x264's bytes otherwise depend on what its memory held before.
        options["x264-params"] = "cpu-independent=1"
        self._stream: Any = self._container.add_stream("libx264", self._rate, options)
        self._stream.height, self._stream.width = size
        self._stream.pix_fmt = pixel_format(size)
        self._stream.thread_count = 1

    def add(self, frames: Frames) -> None:
        """Append frames, (N, H, W, 3)."""
        for picture in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts, frame.time_base = self.count, 1 / self._rate
            self._container.mux(self._stream.encode(frame))
            self.count += 1

    def close(self) -> None:
        """Write what the encoder still holds."""
        self._container.mux(self._stream.encode())
        self._container.close()


def write_clip(path: Path, frames: Iterable[Frames]) -> None:
    """Write frames, each (H, W, 3), for a browser to play, and the last as a .jpg to show first."""
    # H.264 as browsers play it needs even sides.
    even = (np.pad(f, ((0, len(f) % 2), (0, f.shape[1] % 2), (0, 0)), "edge") for f in frames)
    first = next(even)
    video = VideoWriter(path, (len(first), first.shape[1]), CLIP_FPS, _CLIP_CRF, 2 * CLIP_FPS)
    for frame in chain([first], even):
        video.add(frame[None])
    video.close()
    path.with_suffix(".jpg").write_bytes(encode_jpegs(frame[None], _POSTER_QUALITY)[0])


def pixel_format(size: tuple[int, int]) -> str:
    """Choose the format that every player reads, unless a side is odd, which it cannot hold."""
    return "yuv444p" if size[0] % 2 or size[1] % 2 else "yuv420p"


def read_video(
    path: Path, start: float, count: int, fps: float, pixels: str | None = "rgb24"
) -> Array:
    """Decode `count` frames from `start` seconds on. Without `pixels`, grey stays as it is."""
    frames: list[Array] = []
    with _opened(path) as (container, stream):
        if pixels is None and not stream.format.name.startswith("gray"):
            pixels = "rgb24"
        container.seek(int((start + 0.25 / fps) / (stream.time_base or 1)), stream=stream)
        for frame in container.decode(stream):
            place = round((frame.time - start) * fps)
            if place == len(frames):
                frames.append(frame.to_ndarray(format=pixels))
            if place > len(frames) or len(frames) == count:
                break
    if len(frames) < count:
        raise DataError(f"{path} has no frame at {start + len(frames) / fps:.3f} s")
    return np.stack(frames)


def count_frames(path: Path) -> int:
    """Count a video's frames without decoding them."""
    with _opened(path) as (container, stream):
        return int(stream.frames or sum(bool(packet.size) for packet in container.demux(stream)))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    try:
        # As mp4 and nothing else: FFmpeg would follow a playlist to wherever it points.
        with path.open("rb") as file, av.open(file, "r", format="mp4") as container:
            stream = container.streams.video[0]
            if max(stream.width, stream.height) > MAX_IMAGE_SIDE:
                raise ValueError(f"a side is above the limit of {MAX_IMAGE_SIDE}")
            stream.thread_count = 1
            yield container, stream
    except (av.FFmpegError, OSError, ValueError, IndexError, TypeError, AttributeError) as error:
        raise DataError(f"{path} cannot be read as a video: {error}") from None
