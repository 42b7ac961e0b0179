"""Write a LeRobot folder, one episode at a time. It has no place for a final observation."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rollbook.core.documents import write_json
from rollbook.core.episode import Array, Episode
from rollbook.core.feature import Feature
from rollbook.core.lazy import rows_per_piece
from rollbook.core.parts import observation_features
from rollbook.data.formats.blocks import Place
from rollbook.data.formats.columns import Column
from rollbook.data.formats.lerobot import files, gr00t, layout
from rollbook.data.formats.lerobot.cameras import Camera
from rollbook.data.formats.lerobot.declaration import DEFAULT_CRF
from rollbook.data.formats.lerobot.statistics import FieldStatistics, summarise_histogram
from rollbook.data.formats.merging import TIMESTAMP
from rollbook.data.formats.mp4 import video_info
from rollbook.data.formats.notes import NOTES_FILE, as_rate, is_taken
from rollbook.data.formats.notes import place as place_columns
from rollbook.data.formats.stream import EpisodeStream
from rollbook.data.images import as_rgb_file, encode_pngs

_EPISODES_PATH = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_LISTED_AT_ONCE = 100
_LIST_COLUMNS = ("episode_index", "tasks", "length", "dataset_from_index", "dataset_to_index")
_AXES = ["height", "width", "channels"]
_FPS_IF_UNKNOWN = 10
# Of an episode: which of its block's tables holds its rows, and their statistics by key.
_Rows = tuple[int, dict[str, Any]]


def export_lerobot(
    episodes: EpisodeStream,
    out: Path,
    *,
    video_crf: int,
    fps: float | None,
    expose_privileged: bool = False,
) -> dict[str, Any]:
    """Write the episodes to `out` as LeRobot v3.0, and give the rate that it states."""
    episodes.is_for_mixing = True
    if (fps := as_rate(fps) or episodes.merge.fps) is None:
        fps = _FPS_IF_UNKNOWN
        episodes.warn(f"the data states no rate, so this states {fps} fps; --fps sets another")
    if True in episodes.merge.endings and not episodes.is_collected:
        episodes.left_out.append("the final observation")
    writer = Writer(out, episodes, fps, video_crf, expose_privileged=expose_privileged)
    for places in episodes.blocks():
        (writer.add_cameras if episodes.work.span else writer.add)(places)
    if episodes.work.span is None:
        writer.finish()
        episodes.statistics.write(out / "meta")
    return {"fps": fps}


class Writer:
    """Writes the tables, videos and `meta/`. Images and videos that are compressed are copied."""

    def __init__(
        self, out: Path, stream: EpisodeStream, fps: float, crf: int, *, expose_privileged: bool
    ) -> None:
        self._out, self._stream, self._fps = out, stream, fps
        self._keeps_times = stream.merge.is_on_grid and fps == stream.merge.fps
        reserved = [
            key for key in layout.INDEX_COLUMNS if key != TIMESTAMP or not self._keeps_times
        ]
        columns = stream.step_columns(with_instruction=False)
        self._known = {} if expose_privileged else _known_dimensions(stream, columns)
        self._steps = place_columns(columns, self._key_of, reserved)
        self._robot_parts = [
            Column(layout.OBSERVATION + column.name, column.name, column.role, part)
            for column in self._steps
            if (part := _part_of(column.feature, self._known.get(column.name)))
        ]
        has_success = stream.merge.single_values.get(".success") is not None
        self._whole = stream.episode_columns(
            "task", with_split=stream.has_splits, reserved=_LIST_COLUMNS, separator="."
        )
        usual = (TIMESTAMP, layout.DONE, *([layout.SUCCESS] if has_success else []))
        self._derived = [key for key in usual if not is_taken(key, self._steps)]
        self._derived += [column.key for column in self._robot_parts]
        self._storage = {column.key: self._choose_storage(column, crf) for column in self._steps}
        self._storage |= {column.key: "numbers" for column in self._robot_parts}
        videos = (key for key, storage in self._storage.items() if storage in ("encode", "copy"))
        self._videos = {key: files.VideoFiles(out, key, fps, crf, stream.work) for key in videos}
        self._cameras = {
            key: Camera(stream, name, self._videos[key] if self._storage[key] == "encode" else None)
            for key, name, role, *_ in self._steps
            if role == "camera"
        }
        self._tables, self._list = (
            files.TableFiles(out, template) for template in (layout.DATA_PATH, _EPISODES_PATH)
        )
        self._entries: list[dict[str, Any]] = []
        self._list_schema: pa.Schema | None = None
        self._statistics, self._frames = FieldStatistics(), 0
        self._splits: list[str] = []
        self._tasks: dict[str, int] = {}
        self._features: dict[str, Any] = {}

    def add_cameras(self, places: Sequence[Place]) -> None:
        """Do the costly work on a block, for another job to take over, unless that is done."""
        work = self._stream.work
        cameras = [each for each in self._cameras.values() if each.key_of(places) not in work]
        for camera in cameras:
            camera.begin(places)
        for place in places if cameras else ():
            episode = self._read(place, cameras)
            for camera in cameras:
                camera.add(episode)
        for camera in cameras:
            camera.end()

    def add(self, places: Sequence[Place]) -> None:
        """Append a block of episodes. Its tables are linked if an earlier export had the same."""
        work, cameras, tables = self._stream.work, self._cameras.values(), self._tables
        before = places[0].position, self._frames, list(self._tasks)
        key = self._stream.key_of(places, self._storage, self._known, self._fps, *before)
        found, first, written = work.find(key), tables.number, list[_Rows]()
        for camera in cameras:
            camera.begin(places)
        for place in places:
            known = found.value[len(written)] if found else None
            written.append(self._add_episode(self._read(place, cameras), first, known))
        for camera in cameras:
            camera.end()
        tables.close()
        if found:
            for name in found.files:
                work.link(found, name, self._out / tables.name_of(tables.number))
                tables.number += 1
        work.keep(key, written, map(tables.name_of, range(first, tables.number)))

    def _read(self, place: Place, cameras: Iterable[Camera]) -> Episode:
        return self._stream.read(place, [each.name for each in cameras if each.needs_frames])

    def _add_episode(self, episode: Episode, first: int, known: _Rows | None) -> _Rows:
        """List an episode, whose block starts in table `first`. Write its rows unless `known`."""
        file, figures = known or (self._tables.number - first, {})
        count, texts = len(episode), episode.step_instructions[: len(episode)]
        entry: dict[str, Any] = {
            "episode_index": len(self._splits),
            "tasks": list(dict.fromkeys(texts)),
            "length": count,
            **{f"data/{k}": v for k, v in files.place_of(first + file).items()},
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + count,
            **{f"meta/episodes/{k}": v for k, v in files.place_of(self._list.number).items()},
            **{column.key: column.of(episode) for column in self._whole},
        }
        counters = self._counters(episode, texts)
        table: dict[str, Array] = {}
        stats = {}
        for column, rows in self._fields(episode):
            key, storage = column.key, self._storage[column.key]
            if storage == "copy":
                dataset, index = self._stream.source
                entry |= self._videos[key].copy(dataset.clip(index, column.name), count)
            elif storage != "encode":
                table[key] = rows
            if column.role == "camera":
                stats[key], clip = self._cameras[key].add(episode)
                entry |= clip
            elif rows.dtype != object:
                stats[key] = self._statistics.add_numbers(key, rows, figures.get(key))
            self._features[key] = self._features.get(key) or self._describe(column)
        for key, rows in counters.items():
            table[key], stats[key] = rows, self._statistics.add_numbers(key, rows, figures.get(key))
            self._features[key] = {"dtype": rows.dtype.name, "shape": [1], "names": None}
        for key, own in stats.items():
            entry |= {f"stats/{key}/{k}": v for k, v in (own | {"count": [count]}).items()}
        if not known:
            self._add_rows(episode, table)
        self._entries.append(entry)
        if len(self._entries) == _LISTED_AT_ONCE:
            self._flush_entries()
        self._splits.append(self._stream.split if self._stream.has_splits else "train")
        self._frames += count
        return file, {key: own for key, own in stats.items() if key not in self._cameras}

    def finish(self) -> None:
        """Close all files, and write the rest of `meta/`."""
        self._flush_entries()
        self._list.close()
        meta = self._out / "meta"
        tasks = pd.DataFrame(
            {"task_index": self._tasks.values()}, index=pd.Index(list(self._tasks), name="task")
        )
        tasks.to_parquet(meta / "tasks.parquet")
        stats = self._statistics.overall()
        stats |= {key: summarise_histogram(each.histogram) for key, each in self._cameras.items()}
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
        self._write_other_files(meta)
        self._stream.notes(self._steps, self._whole, self._derived).write(meta)

    def _fields(self, episode: Episode) -> Iterator[tuple[Column, Array]]:
        """Yield each column with the episode's rows, without the final observation."""
        for column in self._steps:
            rows = column.of(episode)[: len(episode)]
            yield column, self._task_indices(rows) if self._storage[column.key] == "tasks" else rows
        for column in self._robot_parts:
            yield column, column.of(episode)[: len(episode), self._known[column.name]]

    def _task_indices(self, texts: Array) -> Array:
        """Give each text's index in the table of tasks, adding those that are new."""
        indices = [self._tasks.setdefault(text, len(self._tasks)) for text in texts.flat]
        return np.array(indices, np.int64).reshape(texts.shape)

    def _add_rows(self, episode: Episode, table: dict[str, Array]) -> None:
        """Append an episode's rows to the tables, a piece of the widest column at a time."""
        copied = {
            column.key: self._stream.iter_images(column.name, episode)
            for column in self._steps
            if self._storage[column.key] == "images"
        }
        step = min(rows_per_piece(rows.shape[1:], rows.dtype) for rows in table.values())
        for start in range(0, len(episode), step):
            stop, columns = min(start + step, len(episode)), {}
            for key, rows in table.items():
                cells: Array | list[bytes]
                if key in copied:
                    cells = [as_rgb_file(file, key) for file in islice(copied[key], stop - start)]
                elif self._storage.get(key) == "png":
                    cells = encode_pngs(rows[start:stop])
                else:
                    cells = rows[start:stop]
                columns[key] = files.as_column(cells)
            self._tables.add(pa.table(columns), ends_episode=stop == len(episode))

    def _write_other_files(self, meta: Path) -> None:
        """Write the JSON files that the source had in `meta/`, such as GR00T's `modality.json`."""
        keys = {column.name: column.key for column in self._steps} | {"actions": "action"}
        for name, content in self._stream.merge.metadata.items():
            stem = name.removesuffix(".json")
            is_reserved = stem in layout.OWN_FILES or name == NOTES_FILE
            is_stale = "stats" in stem or "statistics" in stem
            if not re.fullmatch(r"[\w-]{1,100}\.json", name) or is_reserved or is_stale:
                continue
            written = content
            if name == gr00t.MODALITY_FILE:
                written, removed = gr00t.updated_modality(
                    content, self._features, lambda key: keys.get(layout.field_name(key), "")
                )
                if removed:
                    self._stream.warn(f"{name} loses {', '.join(removed)}, which the data lacks")
            (meta / name).write_text(json.dumps(written, indent=2, default=str) + "\n", "utf-8")
        if gr00t.MODALITY_FILE in self._stream.merge.single_values:
            self._stream.warn(
                f"the episodes differ in their {gr00t.MODALITY_FILE}, so it is not written"
            )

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
            "task_index": self._task_indices(texts),
        }

    def _flush_entries(self) -> None:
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
        if column.name in self._known:
            return layout.PRIVILEGED + column.name
        if column.name == TIMESTAMP and column.role == "extra" and not self._keeps_times:
            return "recorded_timestamp"  # LeRobot finds a row's picture by its even time
        prefix = layout.OBSERVATION if column.role == "observation" else ""
        return layout.PER_ACTION.get(column.name) or prefix + column.name.replace("/", ".")

    def _choose_storage(self, column: Column, crf: int) -> str:
        encoding = self._stream.encoding(column.name) or ""
        is_asked = column.role == "camera" and crf != DEFAULT_CRF
        if encoding.startswith("video") and self._fps == self._stream.merge.fps and not is_asked:
            return "copy"
        if column.role == "camera":
            return (
                "images"
                if encoding == "images" and not (is_asked or self._stream.is_collected)
                else "encode"
            )
        if column.feature.kind == "text" and gr00t.is_annotation(
            column.key, self._stream.merge.metadata
        ):
            return "tasks"
        return "png" if _is_depth_image(column) else "numbers"

    def _describe(self, column: Column) -> dict[str, Any]:
        feature, storage = column.feature, self._storage[column.key]
        shape = list(feature.shape) or [1]
        if storage == "tasks":
            return {"dtype": "int64", "shape": shape, "names": None}
        if storage == "numbers":
            dtype = "string" if feature.kind == "text" else feature.dtype.name
            return {"dtype": dtype, "shape": shape, "names": feature.names}
        stated: dict[str, Any] = {"dtype": "image" if storage in ("images", "png") else "video"}
        stated |= {"shape": shape, "names": _AXES}
        if storage == "copy":
            stated["info"] = self._stream.source[0].video_info(column.name)
        elif storage == "encode":
            stated["info"] = video_info((shape[0], shape[1]), self._fps)
        elif storage == "png":
            stated["info"] = {"is_depth_map": True} | (
                {"depth_unit": feature.unit} if feature.unit else {}
            )
        return stated


def _known_dimensions(stream: EpisodeStream, columns: Sequence[Column]) -> dict[str, list[int]]:
    """Give the dimensions that a real robot knows, of each observation that also has others."""
    known = {}
    with_parts = {
        name: feature
        for dataset in stream.datasets
        for name, feature in observation_features(dataset.lazy_episode(0, cameras=())).items()
        if feature.part_dimensions
    }
    for column in columns:
        if column.role == "observation" and len(column.feature.shape) == 1:
            feature = with_parts.get(column.name, column.feature)
            if len(feature.robot_dimensions) < feature.shape[0]:
                known[column.name] = feature.robot_dimensions
    return known


def _part_of(feature: Feature, dimensions: list[int] | None) -> Feature | None:
    if not dimensions:
        return None
    names = feature.names and tuple(feature.names[index] for index in dimensions)
    return Feature("vector", feature.dtype, (len(dimensions),), unit=feature.unit, names=names)


def _is_depth_image(column: Column) -> bool:
    feature = column.feature
    is_depth = column.role == "observation" and feature.kind == "depth"
    return is_depth and feature.dtype == np.uint16 and feature.shape[2:] == (1,)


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
