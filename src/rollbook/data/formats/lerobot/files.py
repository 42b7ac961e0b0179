"""The numbered files of a LeRobot folder while they are written."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rollbook.artifacts.kept_work import KeptWork
from rollbook.core.digests import digest_of_file
from rollbook.core.episode import Array, Frames
from rollbook.data.formats.lerobot import layout
from rollbook.data.formats.mp4 import VideoWriter
from rollbook.data.formats.videos import Clip

FILES_PER_CHUNK = 1000
DATA_MB, VIDEO_MB = 100, 200
# LeRobot matches frames to float32 times within 0.1 ms, which fails in much longer videos.
MAX_SECONDS = 400
_KEYFRAME_INTERVAL = 2  # as LeRobot has it: training reads frames at random
# A parquet writer keeps each group's footer in memory, and a reader decodes a whole group.
_GROUP_BYTES, _GROUP_EPISODES = 10**6, 100
_GROUPS_PER_FILE = 100


def place_of(number: int) -> dict[str, int]:
    """Give the chunk and the file that a file's number stands for."""
    return dict(zip(("chunk_index", "file_index"), divmod(number, FILES_PER_CHUNK), strict=True))


class TableFiles:
    """Parquet files, each filled to its size before the next."""

    def __init__(self, root: Path, template: str) -> None:
        self._root, self._template = root, template
        self.number = self._bytes = self._groups = 0  # of the file that gets the next rows
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0
        self._writer: pq.ParquetWriter | None = None

    def add(self, table: pa.Table, *, ends_episode: bool = True) -> None:
        """Append rows. A file ends only where an episode does."""
        self._waiting.append(table)
        self._waiting_bytes += table.nbytes
        if self._waiting_bytes >= _GROUP_BYTES or len(self._waiting) >= _GROUP_EPISODES:
            self._write_group()
        if ends_episode:
            self._close_if_full()

    def name_of(self, number: int) -> str:
        """Give a file's path within the dataset."""
        return self._template.format(**place_of(number))

    def flush(self) -> None:
        """Write the buffered rows as one row group."""
        self._write_group()
        self._close_if_full()

    def _write_group(self) -> None:
        if not self._waiting:
            return
        table = pa.concat_tables(self._waiting)
        if self._writer is None:
            path = self._root / self.name_of(self.number)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._writer = pq.ParquetWriter(path, table.schema)
        self._writer.write_table(table)
        self._bytes, self._groups = self._bytes + self._waiting_bytes, self._groups + 1
        self._waiting, self._waiting_bytes = [], 0

    def _close_if_full(self) -> None:
        if self._bytes > DATA_MB * 10**6 or self._groups >= _GROUPS_PER_FILE:
            self.close()

    def close(self) -> None:
        """End the file."""
        self._write_group()
        if self._writer is not None:
            self._writer.close()
            self._writer, self.number, self._bytes, self._groups = None, self.number + 1, 0, 0


class VideoFiles:
    """One field's videos: encoded, with episodes end to end, or copied whole."""

    def __init__(self, root: Path, key: str, fps: float, crf: int, work: KeptWork) -> None:
        self._root, self._key, self._fps, self._crf, self._work = root, key, fps, crf, work
        self.settings = fps, crf  # all that decides the bytes of encoded frames
        self.paths: list[Path] = []
        self._writer: VideoWriter | None = None
        self._copies: dict[Path, int] = {}

    def encode(self, frames: Frames) -> tuple[tuple[int, float, float], Iterator[Frames]]:
        """Append an episode's frames.

        Returns its file's number with its start and end there, and an iterator that encodes each
        frame and then yields it, so that the caller can look at frames that are read only once.
        """
        video = self._writer
        if (
            video is None
            or video.count + len(frames) > MAX_SECONDS * self._fps
            or (video.path.exists() and video.path.stat().st_size > VIDEO_MB * 10**6)
        ):
            self.close_files(len(self.paths))
            size = frames.shape[1], frames.shape[2]
            video = self._writer = VideoWriter(
                self.next_path(), size, self._fps, self._crf, _KEYFRAME_INTERVAL
            )

        def encoded() -> Iterator[Frames]:
            for frame in frames:
                video.add_frame(frame)
                yield frame

        start, stop = video.count / self._fps, (video.count + len(frames)) / self._fps
        return (len(self.paths) - 1, start, stop), encoded()

    def copy(self, clip: Clip, count: int) -> dict[str, Any]:
        """Copy the video that holds an episode's `count` frames. Give its columns in the list."""
        if clip.path not in self._copies:
            work, self._copies[clip.path] = self._work, len(self.paths)
            key, copy = (
                work.key("copy", digest_of_file(clip.path)) if work else "",
                self.next_path(),
            )
            if found := work.find(key):
                work.link(found, found.files[0], copy)
            else:
                shutil.copyfile(clip.path, copy)
            work.keep(key, None, [copy.relative_to(self._root).as_posix()])
        return self.columns(self._copies[clip.path], clip.start, clip.start + count / self._fps)

    def close_files(self, first: int) -> list[str]:
        """End the file, and give the paths within the dataset of those from number `first` on."""
        if self._writer is not None:
            self._writer.close()
            self._writer = None
        return [path.relative_to(self._root).as_posix() for path in self.paths[first:]]

    def next_path(self) -> Path:
        """Add a file, which the caller fills."""
        place = place_of(len(self.paths))
        path = layout.fill_path(self._root, layout.VIDEO_PATH, video_key=self._key, **place)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.paths.append(path)
        return path

    def columns(self, number: int, start: float, stop: float) -> dict[str, Any]:
        """Give the columns in the list of an episode that lies in a file from `start` to `stop`."""
        values = {**place_of(number), "from_timestamp": float(start), "to_timestamp": float(stop)}
        return {f"videos/{self._key}/{name}": value for name, value in values.items()}


def as_column(rows: Array | list[bytes]) -> pa.Array:
    """Make a column. LeRobot stores a row of one number as that number."""
    if isinstance(rows, list):
        cells = [{"bytes": file, "path": None} for file in rows]
        return pa.array(cells, pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    column = pa.array(rows.ravel(), pa.string() if rows.dtype == object else None)
    for size in reversed(rows.shape[1:] if rows.shape[1:] != (1,) else ()):
        offsets = pa.array(np.arange(0, len(column) + 1, size, dtype=np.int32))
        column = pa.ListArray.from_arrays(offsets, column)
    return column
