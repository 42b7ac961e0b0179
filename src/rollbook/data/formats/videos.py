"""Read the frames of an mp4 file by their times."""

import functools
import hashlib
import math
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from rollbook.core.dataset import MAX_IMAGE_SIDE
from rollbook.core.digests import cached
from rollbook.core.episode import Array
from rollbook.core.errors import DataError
from rollbook.data.formats.refusals import pointer_message

_PACKET = np.dtype([("time", "<f8"), ("is_key", "?"), ("digest", "S12")])  # time in seconds
_MOST_OPEN = 8
_MOST_SKIPPED = 4  # frames that are decoded and dropped, where the other way is to seek
_LONGEST_DECODED_GAP = 2.0  # seconds, between two frames of one request


class Clip(NamedTuple):
    """An episode's part of a video."""

    path: Path
    start: float  # seconds
    stop: float | None  # None: the file's end


class _Video:
    """An open video, which remembers where its decoder stands."""

    def __init__(self, path: Path, files: ExitStack) -> None:
        # As mp4 and nothing else: FFmpeg would follow a playlist to wherever it points.
        file = files.enter_context(path.open("rb", buffering=0))
        self.container: Any = files.enter_context(av.open(file, "r", format="mp4"))
        self.stream = self.container.streams.video[0]
        if max(self.stream.width, self.stream.height) > MAX_IMAGE_SIDE:
            raise ValueError(f"a side is above the limit of {MAX_IMAGE_SIDE}")
        self.stream.thread_count = 1
        self.converter = VideoReformatter()
        self._frames: Iterator[Any] = iter(())
        self._frame: Any = None  # the last that was decoded

    def frame_at(self, time: float, tolerance: float, reach: float) -> Any:
        """Give the frame within `tolerance` of `time`, or None. It seeks if that is beyond `reach`.

        All three are in seconds.
        """
        if self._frame is None or not -tolerance <= time - self._frame.time <= reach:
            self._seek(time, tolerance)
        while self._frame is not None and self._frame.time < time - tolerance:
            self._frame = next(self._frames, None)
        is_near = self._frame is not None and self._frame.time <= time + tolerance
        return self._frame if is_near else None

    def packet_times(self) -> Array:
        """List the time of each frame, without decoding any."""
        self._frame = None
        self.container.seek(0)
        packets = self.container.demux(self.stream)
        ticks = [packet.pts for packet in packets if packet.size and not packet.is_discard]
        return np.asarray(np.sort(ticks) * float(self.stream.time_base or math.nan))

    def list_packets(self) -> Array:
        """Describe each packet, in the order of decoding, as a `_PACKET`."""
        self._frame, context = None, self.stream.codec_context
        self.container.seek(0)
        setup = f"{context.name} {self.stream.average_rate}".encode() + (context.extradata or b"")
        tick = float(self.stream.time_base or math.nan)
        rows = [
            (packet.pts * tick, packet.is_keyframe, hashlib.sha256(setup + bytes(packet)).digest())
            for packet in self.container.demux(self.stream)
            if packet.size
        ]
        return np.array(rows, _PACKET)

    def _seek(self, time: float, tolerance: float) -> None:
        # Where frames are stored out of order, a seek can land on the keyframe after the target.
        for target in (time + tolerance / 2, time - 1, 0):
            ticks = int(max(target, 0) / (self.stream.time_base or 1))
            self.container.seek(ticks, stream=self.stream)
            self._frames = self.container.decode(self.stream)
            self._frame = next(self._frames, None)
            if self._frame is not None and self._frame.time <= time + tolerance:
                return


_open: list[tuple[object, ExitStack, _Video]] = []  # the last used is last
_lock = threading.Lock()


def read_video(path: Path, times: Array, fps: float, pixels: str = "rgb24") -> Array:
    """Decode the frame at each of `times`, in seconds, to FFmpeg's pixel format `pixels`.

    A frame must lie within half a step of each time, at `fps` steps a second.
    """
    frames = np.empty(0)
    with _opened(path) as video:
        rate = max(float(video.stream.average_rate or 0), fps)
        tolerance, reach = 0.501 / rate, _MOST_SKIPPED / rate
        for number, time in enumerate(times.tolist()):
            if (frame := video.frame_at(time, tolerance, reach)) is None:
                raise DataError(f"{path} has no frame at {time:.3f} s")
            picture = video.converter.reformat(frame, format=pixels, threads=1).to_ndarray()
            if not number:
                frames = np.empty((len(times), *picture.shape), picture.dtype)
            frames[number], reach = picture, _LONGEST_DECODED_GAP
    return frames


def stored_format(path: Path) -> tuple[str, int]:
    """Give the name of a video's pixel format, and its bits in each channel."""
    with _opened(path) as video:
        return video.stream.format.name, video.stream.format.components[0].bits


def count_frames(path: Path) -> int:
    """Count a video's frames without decoding them."""
    with _opened(path) as video:
        return int(video.stream.frames or len(video.packet_times()))


def frame_times(path: Path) -> Array:
    """List the times of a video's frames, in seconds."""
    with _explaining(path):
        return _frame_times(path, _version_of(path))


def packets_for(path: Path, digest: str, times: Array, fps: float) -> list[Array]:
    """Name the packets that the frames at `times` are decoded from, wherever in a file they lie.

    Gives their digests, and in microseconds from the first: their own times, and `times`.
    `digest` is that of the file.
    """
    packets, slack = _packets(path, digest), 0.501 / fps
    starts = np.flatnonzero(packets["is_key"] & (packets["time"] <= times.min() + slack / 50))
    shown = np.flatnonzero(packets["time"] <= times.max() + slack)
    if not len(needed := packets[max(starts, default=0) : shown.max(initial=-1) + 1]):
        raise DataError(f"{path} has no frame at {times.min():.3f} s")
    offsets = (np.rint((each - needed["time"][0]) * 1e6) + 0 for each in (needed["time"], times))
    return [needed["digest"], *offsets]


@functools.lru_cache(_MOST_OPEN)
def _packets(path: Path, digest: str) -> Array:
    def list_packets() -> bytes:
        with _opened(path) as video:
            return video.list_packets().tobytes()

    return np.frombuffer(cached(["packets", digest], list_packets), _PACKET)


def why_absent(path: Path) -> str | None:
    """Explain that a video was not downloaded. None if it is there."""
    if message := pointer_message(path):
        return message
    if path.exists():
        return None
    return (
        f"the video {path} is missing; download the dataset's videos too, "
        "or read only its tables, as with `cameras=[]`"
    )


@functools.lru_cache(_MOST_OPEN)
def _frame_times(path: Path, version: object) -> Array:
    with _opened(path) as video:
        return video.packet_times()


def _version_of(path: Path) -> object:
    status = path.stat()
    return path, status.st_ino, status.st_size, status.st_mtime_ns, os.getpid()


@contextmanager
def _opened(path: Path) -> Iterator[_Video]:
    """Yield an open video. The last few stay open, since opening takes longer than decoding."""
    with _explaining(path):
        version = _version_of(path)
        with _lock:
            place = next((n for n, entry in enumerate(_open) if entry[0] == version), None)
            _, files, video = (version, ExitStack(), None) if place is None else _open.pop(place)
        with files:  # which closes it after any error
            yield (video := video or _Video(path, files))
            with _lock:
                _open.append((version, files.pop_all(), video))
                if len(_open) > _MOST_OPEN:
                    _open.pop(0)[1].close()


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError, ValueError, IndexError, TypeError, AttributeError) as error:
        raise DataError(why_absent(path) or f"{path} cannot be read as a video: {error}") from None
