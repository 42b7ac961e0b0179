"""Read a LeRobot folder, from v2.0 to v3.0."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rollbook.core.documents import read_json
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError, shorten
from rollbook.core.feature import Feature
from rollbook.core.images import decode_numbers
from rollbook.core.manifest import MAX_BYTES
from rollbook.core.names import plain_name
from rollbook.data.checks.findings import Finding
from rollbook.data.export.statistics import STATISTICS_FILE
from rollbook.data.fields import Fields
from rollbook.data.formats.columns import Column, StepRole
from rollbook.data.formats.kinds import guess
from rollbook.data.formats.lerobot import depth, faults, layout
from rollbook.data.formats.lerobot.index import Clip, Index, read_lines
from rollbook.data.formats.lerobot.tables import Tables, as_rows, leaf_type
from rollbook.data.formats.mp4 import read_video
from rollbook.data.formats.notes import NOTES_FILE, Notes, as_rate, read_notes
from rollbook.data.formats.reading import ColumnDataset, Statistics, blaming

_COUNTERS = ("episode_index", "frame_index", "index")
_OWN_FILES = ("info", "stats", "episodes", "episodes_stats", "tasks")
_OWN_INFO = ("codebase_version", "robot_type", "fps", "splits", "features", "chunks_size")
_STATES = ("state", "states", "qpos", "qvel", "proprio")  # as openpi and others name them


class LeRobotFolder(ColumnDataset):
    """A dataset as `LeRobotDataset` saves it, with its images in videos or in the tables."""

    format = "lerobot"
    checks = ("indices", "video_length", "shared_video")
    fps: float

    def __init__(self, path: Path, fields: Fields | None = None) -> None:
        self.path, self.name = path, plain_name(path.resolve().name)
        self._tables, self.left_out = Tables(), []
        notes = read_notes(path / "meta")
        if not notes and (path / "meta" / STATISTICS_FILE).exists():
            notes = Notes(derived=("timestamp", layout.DONE, layout.SUCCESS))
        with blaming(path / "meta/info.json") as file:
            self._info = info = read_json(file, DataError, MAX_BYTES)
            self._stated: dict[str, Any] = dict(info["features"])
            if (fps := as_rate(info["fps"])) is None:
                raise ValueError(f"fps is {shorten(info['fps'])}")
            self.fps, self.robot_type = fps, info.get("robot_type") and str(info["robot_type"])
            self._index = Index(path, info, self._tables)
            self.damage = [Finding("structure", "error", each) for each in self._find_damage()]
            if not len(self):
                raise DataError(self.damage[0].message)
            self.splits = self._read_splits(info.get("splits") or {})
            self._types = self._read_types()
            found = [each for key in self._stated if (each := self._column(key))]
            self._read_other_files()
        self.left_out += [key for key in self._types if key not in self._stated and key[:2] != "__"]
        self._adopt(found, notes, fields)

    def __len__(self) -> int:
        return len(self._index.rows)

    def encoding(self, camera: str) -> str | None:
        """Name a video's codec too, which all that are copied into one dataset must share."""
        if (about := self.video_info(camera)) is None:
            return super().encoding(camera)
        keys = ("codec", "pix_fmt", "depth_min", "depth_max", "shift", "use_log")
        return f"video {[about.get(f'video.{key}') for key in keys]}"

    def video_info(self, name: str) -> dict[str, Any] | None:
        """Give what `info.json` says of a field's video, if it is one."""
        stated = self._stated.get(self._key_of(name), {})
        about = stated.get("info") or stated.get("video_info") or {}
        return dict(about) if stated.get("dtype") == "video" else None

    def clip(self, index: int, name: str) -> Clip:
        """Tell where an episode's video of a field lies."""
        return self._index.clip(index, self._key_of(name))

    def faults(self, index: int, episode: Episode) -> Iterator[Finding]:
        """Check the counters, and each video's place."""
        with self._table(index, self._numeric_keys) as table:
            counters = {key: as_rows(table[key], ()) for key in _COUNTERS if key in self._types}
        yield from faults.check_indices(self._index, index, counters)
        with blaming(self.path / "meta", index):
            for key, name in self._videos.items():
                yield from faults.check_length(self._index, index, key, name, self.fps)
            yield from self._overlaps.get(index, ())

    def stated_statistics(self, index: int | None) -> Statistics:
        """Give `stats.json`, or in v2.1 an episode's line of `episodes_stats.jsonl`."""
        file = self.path / "meta/stats.json"
        with blaming(file):
            if index is not None:
                stated = self._episode_statistics.get(self._index.rows[index]["episode_index"], {})
            else:
                stated = read_json(file, DataError, MAX_BYTES) if file.is_file() else {}
            alone = [each for each in self.columns if each.key in stated and not each.is_encoded]
            names = {"action": "action", "reward": "reward", "expert_action": "expert_action"}
            # An action in parts has its figures under those.
            is_whole = sum(each.role == "action" for each in self.columns) == 1
            return {
                names.get(each.role, each.name): dict(stated[each.key])
                for each in alone
                if (each.role != "action" or is_whole) and "timestamp" not in each.key
            }

    def _values(self, index: int, columns: Sequence[Column]) -> dict[str, Array]:
        values = {}
        with self._table(index, self._numeric_keys) as table:
            for each in (each for each in columns if not each.is_encoded):
                values[each.key] = as_rows(table[each.key], each.feature.shape)
            if "task_index" in values:
                texts = self._texts(index, values["task_index"].tolist())
                values["task_index"] = np.array(texts, object)
        return values | {
            each.key: self._decoded(index, each.key) for each in columns if each.is_encoded
        }

    def _pictures(self, index: int, column: Column, rows: slice) -> Array | list[bytes]:
        if not column.is_encoded:
            return self._values(index, [column])[column.key][rows]
        return self._stored(index, column.key, rows, "rgb24")

    def _extent(self, index: int, values: Mapping[str, Array]) -> tuple[int, bool]:
        return self._index.rows[index]["length"], False

    def _about(self, index: int) -> dict[str, Any]:
        about = {"instruction": next(iter(self._index.rows[index].get("tasks") or []), "")}
        if layout.SUCCESS in self._numeric_keys:
            with self._table(index, self._numeric_keys) as table:
                marks = as_rows(table[layout.SUCCESS], tuple(self._stated[layout.SUCCESS]["shape"]))
            is_carried = any(each.key == layout.SUCCESS for each in self._notes.steps)
            about |= {} if is_carried else {"success": bool(marks.any())}
        return about | self._index.about(index)

    def _texts(self, index: int, numbers: list[int]) -> list[str]:
        if not self._index.tasks:
            return [""] * len(numbers)  # then the list's own `tasks` count
        if unknown := set(numbers) - self._index.tasks.keys():
            raise ValueError(f"task_index {min(unknown)} is not in meta/tasks")
        return [self._index.tasks[number] for number in numbers]

    def _stored(self, index: int, key: str, rows: slice, pixels: str | None) -> Array | list[bytes]:
        start, stop, _ = rows.indices(self._index.rows[index]["length"])
        if self._stated[key]["dtype"] != "video":
            with self._table(index, (key,)) as table:
                return [self._image(each) for each in table[key][start:stop].to_pylist()]
        with blaming(self.path / "meta", index):
            clip = self._index.clip(index, key)
        return read_video(clip.path, clip.start + start / self.fps, stop - start, self.fps, pixels)

    def _image(self, cell: Any) -> bytes:
        if isinstance(cell, bytes) or cell["bytes"] is not None:
            return cell if isinstance(cell, bytes) else bytes(cell["bytes"])
        return layout.fill_path(self.path, cell["path"]).read_bytes()

    def _decoded(self, index: int, key: str, rows: slice = slice(None)) -> Array:
        """Read pictures that are not colours."""
        stored, about = self._stored(index, key, rows, None), self._stated[key].get("info") or {}
        if isinstance(stored, list):
            return decode_numbers(stored)
        return depth.decode_depth(stored, about) if depth.is_quantised(about) else stored

    @contextmanager
    def _table(self, index: int, columns: tuple[str, ...]) -> Iterator[pa.Table]:
        """Yield an episode's rows, and name their file in any error from reading them."""
        with blaming(self._index.table(index), index) as path:
            start = self._index.start(index)
            yield self._tables.rows(path, columns, start, start + self._index.rows[index]["length"])

    @functools.cached_property
    def _numeric_keys(self) -> tuple[str, ...]:
        kept = (key for key in self._types if key in self._stated and key not in self.left_out)
        return tuple(key for key in kept if self._stated[key]["dtype"] not in ("image", "video"))

    @functools.cached_property
    def _videos(self) -> dict[str, str]:
        columns = (*self._cameras.values(), *self.columns)
        return {c.key: c.name for c in columns if self._stated[c.key]["dtype"] == "video"}

    @functools.cached_property
    def _overlaps(self) -> dict[int | None, list[Finding]]:
        found: dict[int | None, list[Finding]] = {}
        for key, name in self._videos.items():
            for each in faults.find_overlaps(self._index, key, name, self.fps):
                found.setdefault(each.episode, []).append(each)
        return found

    @functools.cached_property
    def _episode_statistics(self) -> dict[int, Any]:
        file, keys = self.path / "meta/episodes_stats.jsonl", {each.key for each in self.columns}
        lines = read_lines(file, []) if file.is_file() else ()
        return {
            e["episode_index"]: {k: e["stats"][k] for k in keys & e["stats"].keys()} for e in lines
        }

    def _key_of(self, name: str) -> str:
        return next((c.key for c in (*self._cameras.values(), *self.columns) if c.name == name), "")

    def _column(self, key: str) -> Column | None:
        stated = self._stated[key]
        name = key.removeprefix(layout.IMAGES).removeprefix(layout.OBSERVATION)
        shape, is_observed = tuple(stated.get("shape") or ()), name != key or key in _STATES
        if key in _COUNTERS:
            return None
        if key == "task_index":
            return Column(key, "instruction", "instruction", Feature("text", str))
        if stated["dtype"] in ("video", "image"):
            return self._picture_column(key, name)
        if key not in self._types:
            raise ValueError(f"it lists {key}, which the tables lack")
        kind = leaf_type(self._types[key])
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            is_single = kind == self._types[key] or pa.types.is_dictionary(self._types[key])
            return Column(key, key, "extra", Feature("text", str, () if is_single else shape))
        if not (
            pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
        ):
            self.left_out = [*self.left_out, key]
            return None
        if key == "timestamp":
            return Column(key, key, "extra", Feature("vector", kind.to_pandas_dtype(), unit="s"))
        feature = guess(name, kind.to_pandas_dtype(), shape, lambda: np.full(1, np.nan))
        role: StepRole = "observation" if is_observed else "extra"
        feature = replace(feature, names=_names(stated.get("names"), shape))
        return Column(key, name, "camera" if feature.kind == "image" else role, feature)

    def _picture_column(self, key: str, name: str) -> Column:
        stated, first = self._stated[key], None
        if depth.is_depth(stated) or stated["dtype"] == "image":
            for index in range(min(len(self), 3)):
                with suppress(DataError), blaming(self.path):
                    first = self._decoded(index, key, slice(0, 1))[0]
                    break
        if first is None and not depth.is_depth(stated):
            return Column(key, name, "camera", Feature("image", np.uint8), is_encoded=True)
        first = self._decoded(0, key, slice(0, 1))[0] if first is None else first
        kind = guess(name, first.dtype, first.shape, lambda: np.full(1, np.nan)).kind
        is_colour = first.dtype == np.uint8 and first.shape[2:] != (4,)
        if is_colour and kind in ("image", "vector") and not depth.is_depth(stated):
            return Column(key, name, "camera", Feature("image", np.uint8), is_encoded=True)
        if depth.is_depth(stated) or (kind == "vector" and first.dtype != np.uint8):
            kind = "depth"
        about = stated.get("info") or {}
        unit = about.get("depth_unit", "mm" if depth.is_quantised(about) else None)
        feature = Feature(kind, first.dtype, np.atleast_3d(first).shape, unit=unit and str(unit))
        return Column(key, name, "observation", feature, is_encoded=True)

    def _read_types(self) -> dict[str, pa.DataType]:
        """Take them from the first table that can be read: `info.json` is often wrong."""
        failure = None
        for index in range(len(self)):
            try:
                with blaming(self._index.table(index), index) as path:
                    schema = self._tables.footer(path)[0].schema.to_arrow_schema()
                return dict(zip(schema.names, schema.types, strict=True))
            except DataError as error:
                failure = failure or error
        raise failure or DataError(f"{self.path} has no episodes")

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

    def _read_splits(self, ranges: dict[str, str]) -> list[str] | None:
        if all(isinstance(row.get("split"), str) for row in self._index.rows):
            return [row["split"] for row in self._index.rows]
        if set(ranges) <= {"train"}:  # which LeRobot writes for every dataset
            return None
        splits = np.full(len(self), "train", object)
        for name, text in ranges.items():
            splits[slice(*map(int, text.split(":")))] = name
        return list(splits)

    def _read_other_files(self) -> None:
        self.metadata = {
            key: value
            for key, value in self._info.items()
            if key not in _OWN_INFO
            and not key.startswith("total_")
            and not key.endswith(("_path", "_mb"))
        }
        for file in sorted((self.path / "meta").glob("[!.]*.*")):
            if file.stem in _OWN_FILES or file.name in (NOTES_FILE, STATISTICS_FILE):
                continue
            if file.suffix == ".json":
                self.metadata = {**self.metadata, file.name: read_json(file, DataError)}
            elif file.suffix in (".jsonl", ".parquet"):
                self.left_out = [*self.left_out, f"meta/{file.name}"]


def _names(names: Any, shape: tuple[int, ...]) -> tuple[str, ...] | None:
    """Read a list, groups of lists such as `{"motors": [...]}`, or names with their places."""
    if isinstance(names, dict) and all(isinstance(each, int) for each in names.values()):
        names = sorted(names, key=names.__getitem__)
    elif isinstance(names, dict) and all(isinstance(each, list) for each in names.values()):
        is_alone = len(names) == 1
        names = [n if is_alone else f"{group}.{n}" for group, part in names.items() for n in part]
    if isinstance(names, list) and len(names) == 1 and isinstance(names[0], list):
        (names,) = names
    return (
        tuple(map(str, names)) if isinstance(names, list) and (len(names),) == shape[:1] else None
    )
