"""One camera's frames in an mp4 file."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from rollbook.core.dataset import MAX_IMAGE_SIDE
from rollbook.core.episode import Array, Frames
from rollbook.core.errors import DataError
from rollbook.core.images import encode_jpegs, interleaved

CLIP_FPS = 20
_CLIP_CRF = 21
_POSTER_QUALITY = 80
_MOST_OPEN = 8
_open: list[tuple[object, ExitStack, Any]] = []  # the last used is last
_lock = threading.Lock()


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
        self._stream.thread_count, self._converter = 1, VideoReformatter()

    def add(self, frames: Frames) -> None:
        """Append frames, (N, H, W, 3)."""
        for picture in frames:
            frame = av.VideoFrame.from_ndarray(interleaved(picture[None])[0], format="rgb24")
            frame = self._converter.reformat(frame, format=self._stream.pix_fmt, threads=1)
            frame.pts, frame.time_base = self.count, 1 / self._rate
            self._container.mux(self._stream.encode(frame))
            self.count += 1

    def close(self) -> None:
        """Write what the encoder still holds."""
        self._container.mux(self._stream.encode())
        self._container.close()


def write_clip(path: Path, frames: Iterable[Frames], *, with_last: bool = False) -> None:
    """Write frames, each (H, W, 3), for a browser to play, and `with_last` that one as a .jpg."""
    # H.264 as browsers play it needs even sides.
    even = (np.pad(f, ((0, len(f) % 2), (0, f.shape[1] % 2), (0, 0)), "edge") for f in frames)
    first = next(even)
    video = VideoWriter(path, (len(first), first.shape[1]), CLIP_FPS, _CLIP_CRF, CLIP_FPS)
    for frame in chain([first], even):
        video.add(frame[None])
    video.close()
    if with_last:
        path.with_suffix(".jpg").write_bytes(encode_jpegs(frame[None], _POSTER_QUALITY)[0])


def pixel_format(size: tuple[int, int]) -> str:
    """Choose the format that every player reads, unless a side is odd, which it cannot hold."""
    return "yuv444p" if size[0] % 2 or size[1] % 2 else "yuv420p"


def read_video(
    path: Path, start: float, count: int, fps: float, pixels: str | None = "rgb24"
) -> Array:
    """Decode `count` frames from `start` seconds on. Without `pixels`, grey stays as it is."""
    frames, done = None, 0
    with _opened(path) as (container, stream, converter):
        if pixels is None and not stream.format.name.startswith("gray"):
            pixels = "rgb24"
        container.seek(int((start + 0.25 / fps) / (stream.time_base or 1)), stream=stream)
        for frame in container.decode(stream):
            place = round((frame.time - start) * fps)
            if place == done:
                picture = converter.reformat(frame, format=pixels, threads=1).to_ndarray()
                frames = (
                    np.empty((count, *picture.shape), picture.dtype) if frames is None else frames
                )
                frames[done], done = picture, done + 1
            if place > done or done == count:
                break
    if frames is None or done < count:
        raise DataError(f"{path} has no frame at {start + done / fps:.3f} s")
    return frames


def count_frames(path: Path) -> int:
    """Count a video's frames without decoding them."""
    with _opened(path) as (container, stream, _):
        container.seek(0)
        return int(stream.frames or sum(bool(packet.size) for packet in container.demux(stream)))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any, Any]]:
    """Lend a video. The last few stay open, since opening one takes longer than a frame does."""
    try:
        status = path.stat()
        name = (path, status.st_ino, status.st_size, status.st_mtime_ns, os.getpid())
        with _lock:
            place = next((n for n, (each, *_) in enumerate(_open) if each == name), None)
            _, files, video = (name, ExitStack(), None) if place is None else _open.pop(place)
        with files:  # which closes it after any error
            yield (video := video or _start(path, files))
            with _lock:
                _open.append((name, files.pop_all(), video))
                if len(_open) > _MOST_OPEN:
                    _open.pop(0)[1].close()
    except (av.FFmpegError, OSError, ValueError, IndexError, TypeError, AttributeError) as error:
        raise DataError(f"{path} cannot be read as a video: {error}") from None


def _start(path: Path, files: ExitStack) -> tuple[Any, Any, Any]:
    # As mp4 and nothing else: FFmpeg would follow a playlist to wherever it points.
    container = files.enter_context(
        av.open(files.enter_context(path.open("rb", buffering=0)), "r", format="mp4")
    )
    stream = container.streams.video[0]
    if max(stream.width, stream.height) > MAX_IMAGE_SIDE:
        raise ValueError(f"a side is above the limit of {MAX_IMAGE_SIDE}")
    stream.thread_count = 1
    return container, stream, VideoReformatter()
