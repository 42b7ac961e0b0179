"""Write a LeRobot folder, one episode at a time. It has no place for a final observation."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rollbook.core.documents import write_json
from rollbook.core.episode import Array, Episode
from rollbook.core.images import encode_pngs
from rollbook.data.export.config import ExportConfig
from rollbook.data.export.episodes import EpisodeStream
from rollbook.data.export.merging import TIMESTAMP
from rollbook.data.formats.columns import LABELS, Column
from rollbook.data.formats.lerobot import files, layout
from rollbook.data.formats.lerobot.statistics import Statistics
from rollbook.data.formats.notes import is_taken, place

_EPISODES_PATH = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_LISTED_AT_ONCE = 100
_LIST_COLUMNS = ("episode_index", "tasks", "length", "dataset_from_index", "dataset_to_index")
_AXES = ["height", "width", "channels"]


class Writer:
    """Pictures that are compressed already are copied: images into the tables, videos whole."""

    def __init__(self, out: Path, stream: EpisodeStream, fps: float, crf: int) -> None:
        self._out, self._stream, self._fps = out, stream, fps
        self._keeps_times = stream.merge.is_on_grid and fps == stream.merge.fps
        reserved = layout.INDEX_COLUMNS[self._keeps_times :]
        self._steps = place(stream.step_columns(with_instruction=False), self._key_of, reserved)
        self._has_success = stream.merge.single_values.get(".success") is not None
        whole = stream.episode_columns("task", *["split"] * stream.has_splits)
        free = {*LABELS, *_LIST_COLUMNS} - {each.name for each in whole if each.role == "label"}
        self._whole = place(whole, lambda each: each.name.replace("/", "."), free)
        usual = (TIMESTAMP, layout.DONE, *[layout.SUCCESS] * self._has_success)
        self._derived = [key for key in usual if not is_taken(key, self._steps)]
        self._ways = {each.key: self._way(each, crf) for each in self._steps}
        videos = (key for key, way in self._ways.items() if way in ("encode", "copy"))
        self._videos = {key: files.VideoFiles(out, key, fps, crf) for key in videos}
        self._tables, self._list = (
            files.TableFiles(out, each) for each in (layout.DATA_PATH, _EPISODES_PATH)
        )
        self._entries: list[dict[str, Any]] = []
        self._list_schema: pa.Schema | None = None
        self._statistics, self._frames = Statistics(), 0
        self._splits: list[str] = []
        self._tasks: dict[str, int] = {}
        self._features: dict[str, Any] = {}

    def add(self, episode: Episode) -> None:
        """Append an episode."""
        count, texts = len(episode), episode.step_instructions[: len(episode)]
        entry: dict[str, Any] = {
            "episode_index": len(self._splits),
            "tasks": list(dict.fromkeys(texts)),
            "length": count,
            **{f"data/{k}": v for k, v in files.place_of(self._tables.number).items()},
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + count,
            **{f"meta/episodes/{k}": v for k, v in files.place_of(self._list.number).items()},
            **{each.key: each.of(episode) for each in self._whole},
        }
        table: dict[str, Array | list[bytes]] = {}
        stats = {}
        for each in self._steps:
            rows, way = each.of(episode)[:count], self._ways[each.key]
            if way == "encode":
                entry |= self._videos[each.key].encode(rows)
            elif way == "copy":
                dataset, index = self._stream.source
                entry |= self._videos[each.key].copy(dataset.clip(index, each.name), count)
            elif way == "images":
                table[each.key] = self._stream.images(each.name, episode)[:count]
            else:
                table[each.key] = encode_pngs(rows) if way == "png" else rows
            if rows.dtype != object:
                add = (
                    self._statistics.add_frames
                    if each.role == "camera"
                    else self._statistics.add_numbers
                )
                stats[each.key] = add(each.key, rows)
            self._features[each.key] = self._features.get(each.key) or self._describe(each)
        for key, rows in self._counters(episode, texts).items():
            table[key], stats[key] = rows, self._statistics.add_numbers(key, rows)
            self._features[key] = {"dtype": rows.dtype.name, "shape": [1], "names": None}
        for key, figures in stats.items():
            entry |= {f"stats/{key}/{k}": v for k, v in (figures | {"count": [count]}).items()}
        self._tables.add(pa.table({key: files.as_column(rows) for key, rows in table.items()}))
        self._entries.append(entry)
        if len(self._entries) == _LISTED_AT_ONCE:
            self._list_entries()
        self._splits.append(self._stream.split if self._stream.has_splits else "train")
        self._frames += count

    def finish(self) -> None:
        """Close all files, and write the rest of `meta/`."""
        self._list_entries()
        self._tables.close()
        self._list.close()
        for each in self._videos.values():
            each.close()
        meta = self._out / "meta"
        tasks = pd.DataFrame(
            {"task_index": self._tasks.values()}, index=pd.Index(list(self._tasks), name="task")
        )
        tasks.to_parquet(meta / "tasks.parquet")
        stats = self._statistics.overall()
        write_json(
            meta / "stats.json", {k: v | {"count": [self._frames]} for k, v in stats.items()}
        )
        info = {
            "codebase_version": layout.VERSION,
            "robot_type": self._stream.merge.robot_type,
            "total_episodes": len(self._splits),
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "chunks_size": files.FILES_PER_CHUNK,
            "data_files_size_in_mb": files.DATA_MB,
            "video_files_size_in_mb": files.VIDEO_MB,
            "fps": self._fps,
            "splits": _ranges(self._splits),
            "data_path": layout.DATA_PATH,
            "video_path": layout.VIDEO_PATH if self._videos else None,
            "features": self._features,
        }
        write_json(meta / "info.json", info, sort_keys=False)  # the cameras' order matters
        self._stream.notes(self._steps, self._whole, self._derived).write(meta)

    def _counters(self, episode: Episode, texts: Array) -> dict[str, Array]:
        step = np.arange(len(episode))
        derived = {
            layout.DONE: step == step[-1],
            layout.SUCCESS: (step == step[-1]) & bool(episode.success),
            TIMESTAMP: (step / self._fps).astype(np.float32),
        }
        return {key: rows for key, rows in derived.items() if key in self._derived} | {
            "frame_index": step,
            "episode_index": np.full(len(step), len(self._splits)),
            "index": self._frames + step,
            "task_index": np.array([self._tasks.setdefault(t, len(self._tasks)) for t in texts]),
        }

    def _list_entries(self) -> None:
        if not self._entries:
            return
        columns = {key: [entry[key] for entry in self._entries] for key in self._entries[0]}
        table = pa.table(
            {
                key: files.as_column(np.stack(values))
                if isinstance(values[0], np.ndarray)
                else _floats_for_gaps(values)
                for key, values in columns.items()
            }
        )
        self._list_schema = self._list_schema or table.schema
        self._list.add(table.cast(self._list_schema))
        self._list.flush()
        self._entries = []

    def _key_of(self, column: Column) -> str:
        if column.role == "camera" and column.name == f"{layout.OBSERVATION}image":
            return column.name  # LeRobot's key for an only camera
        if column.role == "camera" or _is_depth_image(column):
            return layout.IMAGES + column.name.replace("/", ".")
        if column.name == TIMESTAMP and column.role == "extra" and not self._keeps_times:
            return "recorded_timestamp"  # LeRobot finds a row's picture by its even time
        prefix = layout.OBSERVATION if column.role == "observation" else ""
        return layout.PER_ACTION.get(column.name) or prefix + column.name.replace("/", ".")

    def _way(self, column: Column, crf: int) -> str:
        encoding = self._stream.encoding(column.name) or ""
        is_asked = column.role == "camera" and crf != ExportConfig().video_crf
        if encoding.startswith("video") and self._fps == self._stream.merge.fps and not is_asked:
            return "copy"
        if column.role == "camera":
            return (
                "images"
                if encoding == "images" and not (is_asked or self._stream.is_collected)
                else "encode"
            )
        return "png" if _is_depth_image(column) else "numbers"

    def _describe(self, column: Column) -> dict[str, Any]:
        feature, way = column.feature, self._ways[column.key]
        shape = list(feature.shape) or [1]
        if way == "numbers":
            dtype = "string" if feature.kind == "text" else feature.dtype.name
            return {"dtype": dtype, "shape": shape, "names": feature.names}
        stated: dict[str, Any] = {"dtype": "image" if way in ("images", "png") else "video"}
        stated |= {"shape": shape, "names": _AXES}
        if way == "copy":
            stated["info"] = self._stream.source[0].video_info(column.name)
        elif way == "encode":
            stated["info"] = self._videos[column.key].describe((shape[0], shape[1]))
        elif way == "png":
            stated["info"] = {"is_depth_map": True} | (
                {"depth_unit": feature.unit} if feature.unit else {}
            )
        return stated


def _is_depth_image(column: Column) -> bool:
    feature = column.feature
    return (column.role, feature.kind, feature.dtype, feature.shape[2:]) == (
        "observation",
        "depth",
        np.uint16,
        (1,),
    )


def _floats_for_gaps(values: list[Any]) -> pa.Array:
    """Make a column. One of nothing but gaps, as statistics of NaN are, holds floats."""
    column = pa.array(values)
    depth = str(column.type).count("list<")
    if "null" not in str(column.type):
        return column
    kind = pa.float64()
    for _ in range(depth):
        kind = pa.list_(kind)
    return column.cast(kind)


def _ranges(splits: list[str]) -> dict[str, str]:
    """State the splits as LeRobot does, if each is one run of episodes. Else all are `train`."""
    ranges, start = {}, 0
    for name, members in groupby(splits):
        if name in ranges:
            return {"train": f"0:{len(splits)}"}
        ranges[name] = f"{start}:{(start := start + len(list(members)))}"
    return ranges
