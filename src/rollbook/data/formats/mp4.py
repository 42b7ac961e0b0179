"""Write one camera's frames to an mp4 file."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from rollbook.core.episode import Frames
from rollbook.data.images import encode_jpegs, interleaved

CLIP_FPS = 20
_CLIP_CRF = 21
_POSTER_QUALITY = 80


class VideoWriter:
    """Encodes H.264 on one thread, which keeps the bytes the same on every run."""

    def __init__(
        self,
        path: Path,
        size: tuple[int, int],
        fps: float,
        crf: int,
        keyframe_interval: int,
        *,
        is_hasty: bool = False,
    ) -> None:
        """If it `is_hasty`, encoding and decoding take half the time, and the file is larger."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.count = path, 0
        self._rate = Fraction(fps).limit_denominator(1001)
        self._container = av.open(str(path), "w", format="mp4")
        options = {"crf": str(crf), "g": str(keyframe_interval), "bf": "0", "preset": "veryfast"}
        # With AVX-512, x264's bytes otherwise depend on what its memory held before.
        options["x264-params"] = "cpu-independent=1"
        if is_hasty:
            options |= {"preset": "ultrafast", "subq": "1"}
        self._stream: Any = self._container.add_stream("libx264", self._rate, options)
        self._stream.height, self._stream.width = size
        self._stream.pix_fmt = pixel_format(size)
        self._stream.thread_count, self._converter = 1, VideoReformatter()

    def add(self, frames: Frames) -> None:
        """Append frames, (N, H, W, 3)."""
        for picture in frames:
            self.add_frame(picture)

    def add_frame(self, picture: Frames) -> Any:
        """Append one frame, (H, W, 3). Give it as the encoder got it, as an `av.VideoFrame`."""
        frame = av.VideoFrame.from_ndarray(interleaved(picture[None])[0], format="rgb24")
        frame = self._converter.reformat(frame, format=self._stream.pix_fmt, threads=1)
        frame.pts, frame.time_base = self.count, 1 / self._rate
        self._container.mux(self._stream.encode(frame))
        self.count += 1
        return frame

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


def video_info(size: tuple[int, int], fps: float) -> dict[str, Any]:
    """Describe a `VideoWriter`'s file, as LeRobot's `info.json` does."""
    values = {"height": size[0], "width": size[1], "channels": 3, "codec": "h264"}
    values |= {"pix_fmt": pixel_format(size), "fps": fps, "is_depth_map": False}
    return {f"video.{key}": value for key, value in values.items()} | {"has_audio": False}
