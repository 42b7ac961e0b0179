"""Write a LeRobot folder, one episode at a time. It has no place for a final observation."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from rollbook.core.documents import write_json
from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.feature import Features
from rollbook.core.statistics import RowSpool, summarise
from rollbook.data.formats.lerobot import layout
from rollbook.data.formats.mp4 import VideoWriter, pixel_format

_FILES_PER_CHUNK = 1000
_DATA_MB, _VIDEO_MB = 100, 200
# LeRobot matches frames to float32 times within 0.1 ms, which fails in much longer videos.
MAX_SECONDS = 400
_KEYFRAME_INTERVAL = 2  # as LeRobot has it: training reads frames at random
_PERCENTS = (1, 10, 50, 90, 99)


def write_lerobot(
    out: Path, episodes: Iterable[Episode], features: Features, *, fps: int, crf: int
) -> None:
    """Write `episodes`, which must all have the same `features`, to the folder `out`."""
    writer = _Writer(out, features, fps, crf)
    for episode in episodes:
        writer.add(episode)
        del episode  # or it would stay in memory while the next is read
    writer.finish()


class _Writer:
    def __init__(self, out: Path, features: Features, fps: int, crf: int) -> None:
        self._names = {
            layout.PER_ACTION.get(key, layout.OBSERVATION + key): feature.names
            for key, feature in features.items()
        }
        self._out, self._fps, self._crf = out, fps, crf
        self._episodes = self._frames = 0
        self._tasks: dict[str, int] = {}
        self._features: dict[str, Any] = {}
        self._spools: dict[str, RowSpool] = defaultdict(RowSpool)
        self._histograms: dict[str, Array] = {}
        # The table and the videos move on to their next file together.
        self._file = -1
        self._table: pq.ParquetWriter | None = None
        self._videos: dict[str, VideoWriter] = {}
        self._file_frames = self._file_bytes = 0
        self._index: pq.ParquetWriter | None = None

    def add(self, episode: Episode) -> None:
        count = len(episode)
        columns = self._columns(episode)
        table = pa.table({name: _arrow(rows) for name, rows in columns.items()})
        videos = {layout.IMAGES + name: frames[:count] for name, frames in episode.frames.items()}
        if self._table is None or self._is_full(count):
            self._next_file(table.schema, videos)
        place = dict(zip(("chunk_index", "file_index"), self._place(), strict=True))
        row: dict[str, Any] = {
            "episode_index": self._episodes,
            "tasks": [episode.instruction],
            "length": count,
            **{f"data/{key}": value for key, value in place.items()},
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + count,
            "meta/episodes/chunk_index": 0,
            "meta/episodes/file_index": 0,
        }
        stats = {}
        for name, rows in columns.items():
            self._spools[name].add(rows)
            stats[name] = summarise(rows.reshape(count, -1), _PERCENTS)
            shape = list(rows.shape[1:]) or [1]
            names = self._names.get(name)
            self._features[name] = {"dtype": rows.dtype.name, "shape": shape, "names": names}
        for name, frames in videos.items():
            self._videos[name].add(frames)
            histogram = _histogram(frames)
            self._histograms[name] = self._histograms.get(name, 0) + histogram
            stats[name] = _image_statistics(histogram)
            self._features[name] = _video_feature(frames, self._fps)
            times = {
                "from_timestamp": self._file_frames / self._fps,
                "to_timestamp": (self._file_frames + count) / self._fps,
            }
            row |= {f"videos/{name}/{key}": value for key, value in (place | times).items()}
        for name, figures in stats.items():
            row |= {f"stats/{name}/{k}": v for k, v in (figures | {"count": [count]}).items()}
        self._write(table, row)

    def finish(self) -> None:
        self._close_file()
        if self._index is not None:
            self._index.close()
        meta = self._out / "meta"
        tasks = pd.DataFrame({"task_index": self._tasks.values()}, index=list(self._tasks))
        tasks.to_parquet(meta / "tasks.parquet")
        stats = {name: spool.summary(_PERCENTS) for name, spool in self._spools.items()}
        stats |= {name: _image_statistics(counts) for name, counts in self._histograms.items()}
        write_json(
            meta / "stats.json", {k: v | {"count": [self._frames]} for k, v in stats.items()}
        )
        info = {
            "codebase_version": layout.VERSION,
            "robot_type": None,
            "total_episodes": self._episodes,
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "chunks_size": _FILES_PER_CHUNK,
            "data_files_size_in_mb": _DATA_MB,
            "video_files_size_in_mb": _VIDEO_MB,
            "fps": self._fps,
            "splits": {"train": f"0:{self._episodes}"},
            "data_path": layout.DATA_PATH,
            "video_path": layout.VIDEO_PATH if self._histograms else None,
            "features": self._features,
        }
        write_json(meta / "info.json", info, sort_keys=False)  # the cameras' order matters

    def _columns(self, episode: Episode) -> dict[str, Array]:
        count = len(episode)
        step = np.arange(count)
        columns = {layout.OBSERVATION + k: rows[:count] for k, rows in episode.observations.items()}
        columns |= {
            layout.PER_ACTION[k]: rows for k, rows in episode.per_action.items() if rows.size
        }
        columns[layout.DONE] = step == count - 1
        if episode.success is not None:
            columns[layout.SUCCESS] = columns[layout.DONE] & episode.success
        task = self._tasks.setdefault(episode.instruction, len(self._tasks))
        indices = (
            (step / self._fps).astype(np.float32),
            step,
            np.full(count, self._episodes),
            self._frames + step,
            np.full(count, task),
        )
        return columns | dict(zip(layout.INDEX_COLUMNS, indices, strict=True))

    def _write(self, table: pa.Table, row: dict[str, Any]) -> None:
        entry = pa.Table.from_pylist([row], schema=self._index.schema if self._index else None)
        if self._index is None:
            path = self._out / "meta/episodes/chunk-000/file-000.parquet"
            self._index = _parquet_writer(path, entry.schema)
        self._index.write_table(entry)
        if self._table is not None:
            self._table.write_table(table)
        self._episodes += 1
        self._frames += len(table)
        self._file_frames += len(table)
        self._file_bytes += table.nbytes

    def _is_full(self, more_frames: int) -> bool:
        paths = [video.path for video in self._videos.values() if video.path.exists()]
        return (
            self._file_frames + more_frames > MAX_SECONDS * self._fps
            or self._file_bytes > _DATA_MB * 10**6
            or any(path.stat().st_size > _VIDEO_MB * 10**6 for path in paths)
        )

    def _place(self) -> tuple[int, int]:
        return divmod(self._file, _FILES_PER_CHUNK)

    def _next_file(self, schema: pa.Schema, videos: dict[str, Frames]) -> None:
        self._close_file()
        self._file += 1
        self._file_frames = self._file_bytes = 0
        chunk, file = self._place()
        path = layout.fill_path(self._out, layout.DATA_PATH, chunk_index=chunk, file_index=file)
        self._table = _parquet_writer(path, schema)
        for name, frames in videos.items():
            path = layout.fill_path(
                self._out, layout.VIDEO_PATH, video_key=name, chunk_index=chunk, file_index=file
            )
            size = frames.shape[1], frames.shape[2]
            self._videos[name] = VideoWriter(path, size, self._fps, self._crf, _KEYFRAME_INTERVAL)

    def _close_file(self) -> None:
        for writer in (self._table, *self._videos.values()):
            if writer is not None:
                writer.close()


def _parquet_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    path.parent.mkdir(parents=True, exist_ok=True)
    return pq.ParquetWriter(path, schema)


def _arrow(rows: Array) -> pa.Array:
    """Make a column. LeRobot stores a row of one number as that number."""
    column = pa.array(rows.ravel())
    for size in reversed(rows.shape[1:] if rows.shape[1:] != (1,) else ()):
        offsets = pa.array(np.arange(0, len(column) + 1, size, dtype=np.int32))
        column = pa.ListArray.from_arrays(offsets, column)
    return column


def _video_feature(frames: Frames, fps: int) -> dict[str, Any]:
    _, height, width, channels = frames.shape
    info = {
        "height": height,
        "width": width,
        "channels": channels,
        "codec": "h264",
        "pix_fmt": pixel_format((height, width)),
        "fps": fps,
        "is_depth_map": False,
    }
    return {
        "dtype": "video",
        "shape": [height, width, channels],
        "names": ["height", "width", "channels"],
        "info": {f"video.{key}": value for key, value in info.items()} | {"has_audio": False},
    }


def _histogram(frames: Frames) -> Array:
    """Count each level of each channel, (3, 256)."""
    counts = np.zeros((3, 256), np.int64)
    for frame in frames:
        counts += np.array(Image.fromarray(frame).histogram()).reshape(3, 256)
    return counts


def _image_statistics(histogram: Array) -> dict[str, Any]:
    """Summarise each channel in [0, 1], shaped (3, 1, 1) as LeRobot broadcasts it."""
    levels, shares = np.arange(256) / 255, histogram / histogram.sum(axis=1, keepdims=True)
    mean = (shares * levels).sum(axis=1)
    figures = {
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)),
        "min": levels[(histogram > 0).argmax(axis=1)],
        "max": levels[histogram.cumsum(axis=1).argmax(axis=1)],
        **{
            f"q{p:02d}": levels[(shares.cumsum(axis=1) >= p / 100).argmax(axis=1)]
            for p in _PERCENTS
        },
    }
    return {name: values.reshape(3, 1, 1).tolist() for name, values in figures.items()}
