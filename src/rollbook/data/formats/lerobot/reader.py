"""Read a LeRobot v3 folder."""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rollbook.core.dataset import Dataset, plain_name
from rollbook.core.documents import read_json
from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.errors import DataError, shorten
from rollbook.core.feature import TEXT, Feature, Features
from rollbook.core.images import decode_images
from rollbook.data.formats.lerobot import layout
from rollbook.data.formats.mp4 import read_video

_NUMBERS = ("float", "int", "uint", "bool")


class LeRobotFolder(Dataset):
    """A dataset as `LeRobotDataset` saves it, with its images in videos or in the tables."""

    format = "lerobot"

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, plain_name(path.resolve().name)
        with _blaming(path / "meta/info.json") as info_file:
            self._info = info = read_json(info_file, DataError)
            if not str(info["codebase_version"]).startswith("v3."):
                raise DataError(
                    f"{path} is LeRobot {shorten(info['codebase_version'])}, and rollbook reads "
                    "v3; convert it with LeRobot's convert_dataset_v21_to_v30"
                )
            self._rate = float(info["fps"])
            self.fps = max(round(self._rate), 1)
            self._sort_features(info["features"])
        files = sorted(path.glob("meta/episodes/*/*.parquet"))
        self._episodes = [row for file in files for row in _read_episodes(file)]
        with _blaming(info_file):
            frames = sum(row["length"] for row in self._episodes)
            if (len(self), frames) != (info["total_episodes"], info["total_frames"]) or not frames:
                raise DataError(
                    f"{path}: meta/episodes lists {len(self)} episodes of {frames} frames, and "
                    f"info.json gives {info['total_episodes']} of {info['total_frames']}"
                )
            self.splits = _splits(info.get("splits") or {}, len(self))

    def __len__(self) -> int:
        return len(self._episodes)

    @functools.cached_property
    def features(self) -> Features:
        """What `info.json` states. It may give a picture's axes in any order, so one is read."""
        found = {
            name: self._vector(key, *self._numbers[key]) for name, key in self._observations.items()
        }
        for name, key in layout.PER_ACTION.items():
            if key in self._numbers:
                row = () if name == "reward" else (math.prod(self._numbers[key][1]),)
                found[name] = self._vector(key, "float32", row)
        for name in self.cameras:
            found[name] = Feature.image(name, *self._frames(0, name, slice(0, 1)).shape[1:3])
        return found | {"instruction": TEXT}

    def _vector(self, key: str, dtype: str, shape: tuple[int, ...]) -> Feature:
        names = self._info["features"][key].get("names")
        if isinstance(names, dict) and len(names) == 1:  # such as {"motors": [...]}
            (names,) = names.values()
        is_named = isinstance(names, list) and (len(names),) == shape
        with _blaming(self.path / "meta/info.json"):
            return Feature("vector", dtype, shape, names=tuple(names) if is_named else None)

    def _record(self, index: int) -> Episode:
        row = self._episodes[index]
        with self._table(index, [*self._numbers, "frame_index"]) as table:
            if table["frame_index"].to_pylist() != list(range(row["length"])):
                raise ValueError(f"its frames are not numbered 0 to {row['length'] - 1}")
            columns = {key: _rows(table[key], *kind) for key, kind in self._numbers.items()}
        floats = {
            name: columns[key].astype(np.float32).reshape(len(table), -1)
            for name, key in layout.PER_ACTION.items()
            if key in columns
        }
        return Episode(
            observations={name: columns[key] for name, key in self._observations.items()},
            action=floats.get("action", np.zeros((len(table), 0), np.float32)),
            has_final=False,
            instruction=str(next(iter(row.get("tasks") or []), "")),
            expert_action=floats.get("expert_action"),
            reward=floats["reward"][:, 0] if "reward" in floats else None,
            success=bool(columns[layout.SUCCESS].any()) if layout.SUCCESS in columns else None,
        )

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        key, row = self._cameras[camera], self._episodes[index]
        start, stop, _ = rows.indices(row["length"])
        if self._info["features"][key]["dtype"] == "image":
            with self._table(index, [key]) as table:
                images = [bytes(image["bytes"]) for image in table[key][start:stop].to_pylist()]
            return decode_images(images, f"{self.path}, episode {index}, {key}")
        with _blaming(self.path / "meta", index):
            path = self._file("video_path", row, f"videos/{key}", video_key=key)
            seconds = row[f"videos/{key}/from_timestamp"] + start / self._rate
        return read_video(path, seconds, stop - start, self._rate)

    def _sort_features(self, features: dict[str, Any]) -> None:
        known = {*layout.PER_ACTION.values(), layout.SUCCESS}
        self._cameras: dict[str, str] = {}
        self._observations: dict[str, str] = {}
        self._numbers: dict[str, tuple[str, tuple[int, ...]]] = {}
        left_out = []
        for key, feature in features.items():
            name = plain_name(key.removeprefix(layout.IMAGES).removeprefix(layout.OBSERVATION))
            is_observed = key.startswith(layout.OBSERVATION) and name not in self._observations
            if feature["dtype"] in ("video", "image") and name not in self._cameras:
                self._cameras[name] = key
            elif feature["dtype"].startswith(_NUMBERS) and (is_observed or key in known):
                self._numbers[key] = feature["dtype"], tuple(feature["shape"])
                if is_observed:
                    self._observations[name] = key
            elif key not in (*layout.INDEX_COLUMNS, layout.DONE):
                left_out.append(key)
        self.cameras, self.left_out = tuple(self._cameras), left_out

    def _file(self, template: str, row: dict[str, Any], prefix: str, **more: str) -> Path:
        place = {name: int(row[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}
        return layout.fill_path(self.path, self._info[template], **place, **more)

    @contextmanager
    def _table(self, index: int, columns: list[str]) -> Iterator[pa.Table]:
        """Yield an episode's rows, and name their file in any error from reading them."""
        row = self._episodes[index]
        with _blaming(self.path / "meta", index):
            path = self._file("data_path", row, "data")
        with _blaming(path, index), path.open("rb") as file:
            wanted = [("episode_index", "=", row["episode_index"])]
            table = pq.read_table(file, columns=columns, filters=wanted, use_threads=False)
            if len(table) != row["length"]:
                raise ValueError(
                    f"it has {len(table)} rows, and meta/episodes gives {row['length']}"
                )
            yield table


@contextmanager
def _blaming(path: Path, episode: int | None = None) -> Iterator[Path]:
    try:
        yield path
    except (
        pa.ArrowException,
        OSError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
    ) as error:
        where = path if episode is None else f"{path}, episode {episode}"
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise DataError(f"{where}: {cause}") from None


def _read_episodes(path: Path) -> list[dict[str, Any]]:
    with _blaming(path), pq.ParquetFile(path) as file:
        columns = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
        rows: list[dict[str, Any]] = file.read(columns, use_threads=False).to_pylist()
        if not all(row["length"] > 0 for row in rows):
            raise ValueError("an episode has no frames")
        return rows


def _splits(ranges: dict[str, str], count: int) -> list[str] | None:
    if set(ranges) <= {"train"}:  # which LeRobot writes for every dataset
        return None
    splits = np.full(count, "train", object)
    for name, text in ranges.items():
        splits[slice(*map(int, text.split(":")))] = plain_name(name)
    return list(splits)


def _rows(column: pa.ChunkedArray, dtype: str, shape: tuple[int, ...]) -> Array:
    values = column.combine_chunks()
    values = getattr(values, "storage", values)
    while hasattr(values.type, "value_type"):
        values = values.flatten()
    if len(values) != len(column) * math.prod(shape):
        raise ValueError(f"a column does not have the shape {shape} that info.json gives it")
    return np.array(values.to_numpy(zero_copy_only=False), dtype).reshape(len(column), *shape)
