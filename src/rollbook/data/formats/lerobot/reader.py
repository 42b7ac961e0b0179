"""Read a LeRobot folder, from v2.0 to v3.0."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.dataset import MAX_IMAGE_SIDE
from rollbook.core.documents import read_json
from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.errors import DataError, shorten
from rollbook.core.feature import Feature
from rollbook.core.names import plain_name
from rollbook.data.fields import Fields
from rollbook.data.findings import Finding
from rollbook.data.formats.columns import Column, StepRole
from rollbook.data.formats.kinds import guess
from rollbook.data.formats.lerobot import depth, faults, gr00t, layout
from rollbook.data.formats.lerobot.index import Index, read_lines
from rollbook.data.formats.lerobot.pictures import Pictures
from rollbook.data.formats.lerobot.tables import Tables, as_rows, leaf_type
from rollbook.data.formats.notes import NOTES_FILE, Notes, as_rate, read_notes
from rollbook.data.formats.reading import (
    ColumnDataset,
    StatedStatistics,
    StepValues,
    blaming,
    first_readable,
    is_wide,
)
from rollbook.data.formats.statistics import STATISTICS_FILE
from rollbook.data.formats.videos import Clip, why_absent
from rollbook.data.images import is_image_file

_COUNTERS = ("episode_index", "frame_index", "index")
_OWN_INFO = ("codebase_version", "robot_type", "fps", "splits", "features", "chunks_size")
_STATES = ("state", "states", "qpos", "qvel", "proprio")  # as openpi and others name them


class LeRobotFolder(ColumnDataset):
    """A dataset as `LeRobotDataset` saves it, with its images in videos or in the tables."""

    checks = ("indices", "video_length", "shared_video", "tasks", "version", "absent_cameras")
    fps: float

    def __init__(self, path: Path, fields: Fields | None = None) -> None:
        self.path, self.name = path, plain_name(path.resolve().name)
        self._tables, self.left_out = Tables(), []
        notes = read_notes(path / "meta")
        if not notes and (path / "meta" / STATISTICS_FILE).exists():
            notes = Notes(derived=("timestamp", layout.DONE, layout.SUCCESS))
        self._noted = {column.key: column for column in notes.steps} if notes else {}
        self._wide_keys: set[str] = set()  # pictures and other columns that are read by themselves
        self._task_keys = {"task_index"}  # columns of indices into the table of tasks
        with blaming(path / "meta/info.json") as file:
            self._info = info = read_json(file, DataError, MAX_BYTES)
            self._stated: dict[str, Any] = dict(info["features"])
            if (fps := as_rate(info["fps"])) is None:
                raise ValueError(f"fps is {shorten(info['fps'])}")
            self.fps, self.robot_type = fps, info.get("robot_type") and str(info["robot_type"])
            self._index = Index(path, info, self._tables)
            self._media = Pictures(path, self._stated, fps, self._index, self._tables)
            self.damage = self._find_damage()
            if not len(self):
                raise DataError(self.damage[0])
            self._memberships = self._index.splits()
            self.splits = self._read_splits()
            self._types = first_readable(self._read_types, len(self))
            self._read_other_files()
            self._absent = self._media.absent_videos()
            found = [column for key in self._stated if (column := self._column(key))]
        self.left_out += [key for key in self._types if key not in self._stated and key[:2] != "__"]
        self._adopt(found, notes, fields)

    def __len__(self) -> int:
        return len(self._index.rows)

    def encoding(self, camera: str) -> str | None:
        """Name a camera's compression. A video's includes its codec, which copies must share."""
        if (about := self.video_info(camera)) is None:
            return super().encoding(camera)
        is_changed = camera in self._cameras and self._swaps_channels(0, self._cameras[camera])
        if is_changed or not self._media.is_copyable(self._key_of(camera)):
            return None
        keys = ("codec", "pix_fmt", "depth_min", "depth_max", "shift", "use_log")
        return f"video {[about.get(f'video.{key}') for key in keys]}"

    def video_info(self, name: str) -> dict[str, Any] | None:
        """Give what `info.json` says of a field's video, if it is one."""
        key = self._key_of(name)
        return depth.video_info(self._stated[key]) if self._media.is_video(key) else None

    def clip(self, index: int, name: str) -> Clip:
        """Tell where an episode's video of a field lies, from its first row's picture on."""
        key = self._key_of(name)
        start = float(self._media.timing(index, key).times[0])
        return self._index.clip(index, key)._replace(start=start)

    def faults(self, index: int, episode: Episode) -> Iterator[Finding]:
        """Check the version, the counters, the tasks, the splits and each video's place."""
        if index == 0:
            yield from faults.check_info(self._index, self._absent)
        with self._table(index) as table:
            counters = {
                key: as_rows(table[key], ()) for key in _COUNTERS if key in table.schema.names
            }
            has_tasks = self._index.tasks and "task_index" in table.schema.names
            texts = self._texts("task_index", as_rows(table["task_index"], ())) if has_tasks else ()
        yield from faults.check_indices(self._index, index, counters)
        yield from faults.check_tasks(self._index, index, texts)
        if self._memberships:
            yield from faults.check_splits(index, self._memberships[index])
        with blaming(self.path / "meta", index):
            for key, name in self._videos.items():
                if cause := why_absent(self._index.clip(index, key).path):
                    raise DataError(cause)
                timing = self._media.timing(index, key)
                yield from faults.check_length(self._index, index, key, name, self.fps, timing)
            yield from self._overlaps.get(index, ())

    def stated_statistics(self, index: int | None) -> StatedStatistics:
        """Give `stats.json`, or in v2.1 an episode's line of `episodes_stats.jsonl`."""
        file = self.path / "meta/stats.json"
        with blaming(file):
            if index is not None:
                stated = self._episode_statistics.get(self._index.rows[index]["episode_index"], {})
            else:
                stated = read_json(file, DataError, MAX_BYTES) if file.is_file() else {}
            summarised = [
                column for column in self.columns if column.key in stated and not column.is_encoded
            ]
            # An action in parts has its figures under those.
            is_whole = sum(column.role == "action" for column in self.columns) == 1
            return {
                column.role if column.role in layout.PER_ACTION else column.name: dict(
                    stated[column.key]
                )
                for column in summarised
                if (column.role != "action" or is_whole) and "timestamp" not in column.key
            }

    def _values(self, index: int) -> StepValues:
        length = self._index.rows[index]["length"]
        with self._table(index) as table:
            narrow = (column for column in self.columns if column.key not in self._wide_keys)
            values = {column.key: self._narrow_rows(table, column) for column in narrow}
        for column in self.columns:
            if column.key in self._wide_keys:
                values[column.key] = self._all_rows(index, column, (length, *column.feature.shape))
        return values, length, False

    def _narrow_rows(self, table: pa.Table, column: Column) -> Array:
        rows = as_rows(table[column.key], column.feature.shape)
        return self._texts(column.key, rows) if column.key in self._task_keys else rows

    def _observed_rows(self, index: int, column: Column, rows: slice) -> Array:
        if column.key not in self._wide_keys:
            with self._table(index) as table:
                return self._narrow_rows(table, column)[rows]
        if self._media.is_video(column.key) or _holds_files(self._types[column.key]):
            return self._media.numbers(index, column.key, rows)
        return self._numbers(index, column.key, rows)

    def _numbers(self, index: int, key: str, rows: slice) -> Array:
        """Read some rows of one column of numbers."""
        with self._index.reading(index, rows) as place:
            column = self._tables.wide_rows(place.path, key, place.start, place.stop)
            return as_rows(column, tuple(self._stated[key]["shape"]))

    def _pictures(self, index: int, column: Column, rows: slice) -> Array | list[bytes]:
        if column.is_encoded:
            return self._media.colours(index, column.key, rows)
        return self._numbers(index, column.key, rows)

    def _stored_as(self, index: int, column: Column) -> object:
        if self._media.is_video(column.key):
            return self._media.stored_as(index, column.key, self.file_digests)
        count = self._index.rows[index]["length"]
        return self._digests_of_images(index, column, count) if column.is_encoded else None

    def _first_frames(self, camera: str) -> Frames:
        try:
            return super()._first_frames(camera)
        except DataError:
            # The tables can be read without the videos, whose size `info.json` then gives.
            key = self._cameras[camera].key
            with blaming(self.path / "meta/info.json"):
                size = self._media.stated_size(key) if self._media.is_video(key) else None
            if size is None or not 0 < min(size) <= max(size) <= MAX_IMAGE_SIDE:
                raise
            return np.zeros((1, *size, 3), np.uint8)

    def _about(self, index: int) -> dict[str, Any]:
        about: dict[str, Any] = {"instruction": next(iter(self._index.listed_tasks(index)), "")}
        if layout.SUCCESS in self._narrow_keys:
            with self._table(index) as table:
                marks = as_rows(table[layout.SUCCESS], tuple(self._stated[layout.SUCCESS]["shape"]))
            about |= {} if layout.SUCCESS in self._noted else {"success": bool(marks.any())}
        return about | self._index.about(index)

    def _texts(self, key: str, numbers: Array) -> Array:
        """Look a column's indices up in the table of tasks."""
        tasks, listed = self._index.tasks, numbers.ravel().tolist()
        if tasks and (unknown := set(listed) - tasks.keys()):
            raise ValueError(f"{key} {min(unknown)} is not in meta/tasks")
        # Without that table, the texts in the list of episodes count.
        return np.array([tasks.get(number, "") for number in listed], object).reshape(numbers.shape)

    @contextmanager
    def _table(self, index: int) -> Iterator[pa.Table]:
        """Yield an episode's narrow columns, and name their file in any error from reading them."""
        with self._index.reading(index) as place:
            yield self._tables.rows(place.path, self._narrow_keys, place.start, place.stop)

    @functools.cached_property
    def _narrow_keys(self) -> tuple[str, ...]:
        skipped = {*self.left_out, *self._wide_keys}
        return tuple(key for key in self._types if key in self._stated and key not in skipped)

    @functools.cached_property
    def _videos(self) -> dict[str, str]:
        """The name of each field that is stored as videos, by its key."""
        names = {column.key: column.name for column in (*self._cameras.values(), *self.columns)}
        keys = (key for key in self._stated if self._media.is_video(key))
        return {key: names.get(key, key) for key in keys if key not in self._absent}

    @functools.cached_property
    def _overlaps(self) -> dict[int | None, list[Finding]]:
        found: dict[int | None, list[Finding]] = {}
        for key, name in self._videos.items():
            for finding in faults.find_overlaps(self._index, key, name, self.fps):
                found.setdefault(finding.episode, []).append(finding)
        return found

    @functools.cached_property
    def _episode_statistics(self) -> dict[int, Any]:
        file = self.path / "meta/episodes_stats.jsonl"
        keys = {column.key for column in self.columns}
        lines = read_lines(file, []) if file.is_file() else ()
        return {
            e["episode_index"]: {k: e["stats"][k] for k in keys & e["stats"].keys()} for e in lines
        }

    def _key_of(self, name: str) -> str:
        return next((c.key for c in (*self._cameras.values(), *self.columns) if c.name == name), "")

    def _column(self, key: str) -> Column | None:
        """Describe one of the features of `info.json`. None for one that episodes do not hold."""
        stated, name = self._stated[key], layout.field_name(key)
        if key in _COUNTERS:
            return None
        if key == "task_index":
            return Column(key, "instruction", "instruction", Feature("text", str))
        if stated["dtype"] != "video" and key not in self._types:
            raise ValueError(f"it lists {key}, which the tables lack")
        if key in self._absent:
            column = None
        elif stated["dtype"] in ("video", "image") or self._starts_with_image(key):
            column = self._picture_column(key, name)
        else:
            column = self._plain_column(key, name)
        if column is None:
            self.left_out = [*self.left_out, key]
        elif is_wide(column):
            self._wide_keys.add(key)
        return column

    def _plain_column(self, key: str, name: str) -> Column | None:
        stated, kind = self._stated[key], leaf_type(self._types[key])
        shape = tuple(stated.get("shape") or ())
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            is_single = kind == self._types[key] or pa.types.is_dictionary(self._types[key])
            return Column(key, key, "extra", Feature("text", str, () if is_single else shape))
        is_number = (
            pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
        )
        if not is_number or None in shape:  # None: its width differs between episodes
            return None
        if key == "timestamp":
            return Column(key, key, "extra", Feature("vector", kind.to_pandas_dtype(), unit="s"))
        if pa.types.is_integer(kind) and self._indexes_tasks(key):
            self._task_keys.add(key)
            return Column(key, key, "extra", Feature("text", str, () if shape == (1,) else shape))
        feature = guess(name, kind.to_pandas_dtype(), shape, lambda: self._sample(key))
        role: StepRole = "observation" if name != key or key in _STATES else "extra"
        feature = replace(feature, names=_names(stated.get("names"), shape))
        return Column(key, name, "camera" if feature.kind == "image" else role, feature)

    def _picture_column(self, key: str, name: str) -> Column | None:
        if (feature := self._media.describe(key, name)) is None:
            return None
        role: StepRole = "camera" if feature.kind == "image" else "observation"
        return Column(key, name, role, feature, is_encoded=True)

    def _sample(self, key: str, rows: slice = slice(0, 16)) -> Array:
        """Read the first rows of a column of numbers. NaN if they cannot be read."""
        with suppress(DataError):
            return self._numbers(0, key, rows)
        return np.full(1, np.nan)

    def _starts_with_image(self, key: str) -> bool:
        """Tell whether a column of bytes, whatever `info.json` calls it, holds image files."""
        if _holds_files(self._types[key]):
            with suppress(DataError), blaming(self.path):
                return is_image_file(bytes(self._media.colours(0, key, slice(0, 1))[0]))
        return False

    def _indexes_tasks(self, key: str) -> bool:
        """Tell whether a column of whole numbers is one of GR00T's annotations."""
        if key in self._noted:
            return self._noted[key].feature.kind == "text"
        if not gr00t.is_annotation(key, self.metadata):
            return False
        return set(self._sample(key, slice(None)).ravel().tolist()) <= self._index.tasks.keys()

    def _read_types(self, index: int) -> dict[str, pa.DataType]:
        """Read the columns' types from an episode's table, since `info.json` is often wrong."""
        with self._index.reading(index) as place:
            schema = self._tables.footer(place.path)[0].schema.to_arrow_schema()
        return dict(zip(schema.names, schema.types, strict=True))

    def _find_damage(self) -> list[str]:
        info, listed = self._info, self._index.rows[: self._index.listed]
        frames = sum(row["length"] for row in listed)
        if (len(listed), frames) == (info["total_episodes"], info["total_frames"]) and frames:
            return self._index.faults
        return [
            *self._index.faults,
            f"{self.path}: meta/episodes lists {len(listed)} episodes of {frames} frames, and "
            f"info.json gives {info['total_episodes']} of {info['total_frames']}",
        ]

    def _read_splits(self) -> list[str] | None:
        """Give each episode's split. One in two counts as `train`, so it is never held out."""
        if all(isinstance(row.get("split"), str) for row in self._index.rows):
            self._memberships = None
            return [row["split"] for row in self._index.rows]
        if self._memberships is None:
            return None
        return [
            names[0] if names and "train" not in names else "train" for names in self._memberships
        ]

    def _read_other_files(self) -> None:
        self.metadata = {
            key: value
            for key, value in self._info.items()
            if key not in _OWN_INFO
            and not key.startswith("total_")
            and not key.endswith(("_path", "_mb"))
        }
        for file in sorted((self.path / "meta").glob("[!.]*.*")):
            if file.stem in layout.OWN_FILES or file.name in (NOTES_FILE, STATISTICS_FILE):
                continue
            if file.suffix == ".json":
                self.metadata = {**self.metadata, file.name: read_json(file, DataError)}
            elif file.suffix in (".jsonl", ".parquet"):
                self.left_out = [*self.left_out, f"meta/{file.name}"]


def _holds_files(kind: pa.DataType) -> bool:
    """Tell whether a column's cells are bytes, bare or as Hugging Face's `Image` keeps them."""
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _names(names: Any, shape: tuple[int, ...]) -> tuple[str, ...] | None:
    """Read a list, groups of lists such as `{"motors": [...]}`, or names with their places."""
    if isinstance(names, dict) and all(isinstance(place, int) for place in names.values()):
        names = sorted(names, key=names.__getitem__)
    elif isinstance(names, dict) and all(isinstance(part, list) for part in names.values()):
        is_alone = len(names) == 1
        names = [n if is_alone else f"{group}.{n}" for group, part in names.items() for n in part]
    if isinstance(names, list) and len(names) == 1 and isinstance(names[0], list):
        (names,) = names
    return (
        tuple(map(str, names)) if isinstance(names, list) and (len(names),) == shape[:1] else None
    )
