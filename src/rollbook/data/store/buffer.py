"""Read zarr buffers that others wrote: `data/<any key>` and `meta/episode_ends`.

That is Diffusion Policy's layout, and the legacy collector's.
"""

import math
import zipfile
from pathlib import Path
from typing import Any, cast

import numpy as np

from rollbook.core.dataset import MAX_EPISODES, Dataset, plain_name
from rollbook.core.documents import read_json
from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.errors import DataError
from rollbook.core.feature import PER_ACTION, TEXT, Feature
from rollbook.core.registry import TASKS
from rollbook.data.store.arrays import (
    MAX_CHUNK_BYTES,
    Folder,
    NotNumbersError,
    StoredArray,
    channels_last,
    read_observed,
)
from rollbook.data.store.layout import stated_schema

_ENDS = "meta/episode_ends"
_ALIASES = {"actions": "action", "rewards": "reward"}
_PER_EPISODE = ("success", "truncated", "seed", "instruction", "task", "split")
_CHANNELS = (1, 3)
_LEAST_IMAGE_SIDE = 8
# Lowest and highest value of float images, in the order in which they are tried.
_FLOAT_RANGES = ((0, 1), (-1, 1), (0, 255))


class Buffer(Dataset):
    """A folder or a zip file in zarr format 2."""

    format = "zarr"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = plain_name(path.resolve().name.removesuffix(".zip").removesuffix(".zarr"))
        self._root = root = _root_of(path)
        self._attributes = _attributes_of(root)
        if task := TASKS.find(str(self._attributes.get("env_name", ""))):
            self.task, self.fps, self.name = task.name, task.fps, plain_name(task.name)
        self._bounds = self._read_bounds()
        self.left_out: list[str] = []
        self._steps = self._open_group("data", int(self._bounds[-1]))
        self._final = self._open_group("final", len(self))
        self._meta = {
            key: array.read(0, len(self))
            for key, array in self._open_group("meta", len(self), only=_PER_EPISODE).items()
        }
        if "split" in self._meta:
            names = (self._text("splits", index) for index in self._meta["split"].tolist())
            self.splits = [plain_name(name or "train") for name in names]
        self._observed = [k for k in self._steps if k not in PER_ACTION]
        if not all(key in self._final for key in self._observed):
            self._final = {}
        stated = {plain_name(k): f for k, f in (stated_schema(self._attributes) or {}).items()}
        known = {**(task.features if task else {}), **stated}
        images = [k for k in self._observed if self._is_image(k, stated.get(k))]
        order = [*(key for key in self._steps if key not in images), *self._in_stated_order(images)]
        self.features = {key: self._describe(key, key in images, known.get(key)) for key in order}
        self.features |= {"instruction": TEXT}
        self._float_ranges: dict[str, tuple[int, int]] = {}

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def _record(self, index: int) -> Episode:
        start, stop = map(int, self._bounds[index : index + 2])
        per_action = {
            key: array.read(start, stop).astype(np.float32).reshape(stop - start, -1)
            for key, array in self._steps.items()
            if key not in self._observed
        }
        meta = {key: values[index].item() for key, values in self._meta.items()}
        return Episode(
            observations={
                key: self._read(key, index, slice(None))
                for key in self._observed
                if key not in self.cameras
            },
            action=per_action.get("action", np.zeros((stop - start, 0), np.float32)),
            has_final=bool(self._final),
            instruction=self._text("instructions", meta.get("instruction")) or self._description(),
            task=self._text("tasks", meta.get("task")) or self.task,
            expert_action=per_action.get("expert_action"),
            reward=per_action["reward"][:, 0] if "reward" in per_action else None,
            success=bool(meta["success"]) if "success" in meta else None,
            truncated=bool(meta["truncated"]) if "truncated" in meta else None,
            seed=int(meta["seed"]) if "seed" in meta else None,
        )

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        frames = self._read(camera, index, rows)
        if frames.dtype != np.uint8:
            frames = self._to_bytes(frames, camera, index)
        if frames.shape[3] not in _CHANNELS:
            frames = channels_last(frames)
        return frames.repeat(3, axis=3) if frames.shape[3] == 1 else frames

    def _read(self, key: str, index: int, rows: slice) -> Array:
        return read_observed(self._steps[key], self._final.get(key), self._bounds, index, rows)

    def _to_bytes(self, frames: Array, camera: str, index: int) -> Frames:
        """Scale float images by the range that the first episode lies in."""
        if camera not in self._float_ranges:
            first = self._read(camera, 0, slice(0, 64))
            fitting = (each for each in _FLOAT_RANGES if _lies_in(first, *each))
            self._float_ranges[camera] = next(fitting, _FLOAT_RANGES[-1])
        low, high = self._float_ranges[camera]
        if not _lies_in(frames, low, high):
            raise DataError(
                f"{self.path}, episode {index}: the float image {camera} runs from "
                f"{frames.min()} to {frames.max()}; expected {low} to {high}"
            )
        levels = (frames.astype(np.float32) - low) * (255 / (high - low))
        return np.asarray(np.rint(levels).clip(0, 255), np.uint8)

    def _read_bounds(self) -> Array:
        ends = StoredArray(self._root, _ENDS)
        if len(ends.shape) != 1 or not 0 < ends.shape[0] <= MAX_EPISODES:
            raise DataError(
                f"{self.path}: {_ENDS} has the shape {ends.shape}; "
                f"expected 1 to {MAX_EPISODES} numbers"
            )
        bounds = np.concatenate([[0], ends.read(0, ends.shape[0]).astype(np.int64)])
        if (np.diff(bounds) < 1).any():
            raise DataError(
                f"{self.path}, episode {np.diff(bounds).argmin()}: {_ENDS} does not rise"
            )
        return bounds

    def _open_group(
        self, group: str, rows: int, only: tuple[str, ...] | None = None
    ) -> dict[str, StoredArray]:
        arrays = {}
        for name in _array_names(self._root / group):
            key = plain_name(name)
            key = _ALIASES.get(key, key)
            if f"{group}/{name}" == _ENDS:
                continue
            try:
                if key in arrays or (only is not None and key not in only):
                    raise NotNumbersError
                array = StoredArray(self._root, f"{group}/{name}", may_be_sparse=True)
                if only is not None and array.shape != (rows,):
                    raise NotNumbersError
            except NotNumbersError:
                self.left_out.append(f"{group}/{name}")
                continue
            if array.shape[0] != rows:
                raise DataError(
                    f"{self.path}: {array.name} has {array.shape[0]} rows, "
                    f"and {_ENDS} calls for {rows}"
                )
            arrays[key] = array
        if group == "data" and not arrays:
            raise DataError(f"{self.path} has no arrays of numbers under data/")
        return arrays

    def _describe(self, key: str, is_image: bool, known: Feature | None) -> Feature:
        """Describe a field as it is read."""
        dtype, (_, *row) = self._steps[key].dtype, self._steps[key].shape
        if is_image:
            return Feature.image(key, *(row[:2] if row[2] in _CHANNELS else row[1:]))
        if key in PER_ACTION:
            dtype, row = np.dtype(np.float32), [] if key == "reward" else [math.prod(row)]
        found = Feature("vector", dtype, tuple(row))
        return known if known and known.kind != "image" and str(known) == str(found) else found

    def _is_image(self, key: str, stated: Feature | None) -> bool:
        """Go by the shape, for lack of a schema, unless rollbook wrote the buffer."""
        array = self._steps[key]
        if stated:
            return stated.kind == "image" and array.shape[1:] == stated.shape
        if len(array.shape) != 4 or not (array.dtype == np.uint8 or array.dtype.kind == "f"):
            return False
        channels, *sides = sorted(array.shape[1:])
        is_colour = channels == 3 or (channels == 1 and array.dtype == np.uint8)  # else depth
        return is_colour and channels in array.shape[1::2] and min(sides) >= _LEAST_IMAGE_SIDE

    def _in_stated_order(self, cameras: list[str]) -> tuple[str, ...]:
        def position(camera: str) -> int:
            try:
                return int(self._attributes["cameras"][camera]["index"])
            except (LookupError, TypeError, ValueError):
                return len(cameras)

        return tuple(sorted(cameras, key=position))

    def _text(self, table: str, index: object) -> str:
        texts = self._attributes.get(table)
        is_listed = isinstance(texts, list) and isinstance(index, int) and 0 <= index < len(texts)
        return str(self._attributes[table][index]) if is_listed else ""

    def _description(self) -> str:
        description = self._attributes.get("description")
        return description if isinstance(description, str) else ""


def _lies_in(values: Array, low: int, high: int) -> bool:
    slack = 0.01 * (high - low)  # resizing overshoots a little
    return bool(low - slack <= values.min() and values.max() <= high + slack)


def _root_of(path: Path) -> Folder:
    if path.is_dir():
        if (path / "zarr.json").exists():
            raise DataError(f"{path} is in zarr format 3; write it with zarr_format=2")
        return path
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise DataError(f"{path} is not a whole zip file: {error}") from None
    if any(member.file_size > MAX_CHUNK_BYTES for member in archive.infolist()):
        raise DataError(f"{path} holds a file above the limit of {MAX_CHUNK_BYTES} bytes")
    # Zipping the folder itself, and not its content, puts everything one level down.
    headers = [name for name in archive.namelist() if name.endswith(f"{_ENDS}/.zarray")]
    if len(headers) != 1:
        raise DataError(f"{path} holds {len(headers)} arrays {_ENDS}; expected one")
    return zipfile.Path(archive, headers[0].removesuffix(f"{_ENDS}/.zarray"))


def _attributes_of(root: Folder) -> dict[str, Any]:
    file = root / ".zattrs"
    attributes = read_json(cast(Path, file), DataError) if file.is_file() else {}
    return attributes if isinstance(attributes, dict) else {}


def _array_names(group: Folder, depth: int = 4) -> list[str]:
    names = []
    children = group.iterdir() if depth and (group / ".zgroup").is_file() else ()
    for child in sorted((each for each in children if each.is_dir()), key=lambda each: each.name):
        if (child / ".zarray").is_file():
            names.append(child.name)
        else:
            names += [f"{child.name}/{name}" for name in _array_names(child, depth - 1)]
    return names
