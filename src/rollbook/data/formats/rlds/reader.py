"""Read any RLDS folder by its `features.json`."""

import functools
import math
import os
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.dataset import Dataset, plain_name
from rollbook.core.documents import read_json
from rollbook.core.episode import Array, Episode, Flags, Frames
from rollbook.core.errors import DataError
from rollbook.core.feature import TEXT, Feature, Features
from rollbook.core.images import decode_images
from rollbook.data.formats.rlds.example import Values, decode_example
from rollbook.data.formats.rlds.spec import Field, read_fields
from rollbook.data.formats.rlds.tfrecord import Record, find_records, read_record

_OBSERVATION = "steps/observation"
_INSTRUCTIONS = (
    "steps/language_instruction",
    f"{_OBSERVATION}/natural_language_instruction",
    f"{_OBSERVATION}/language_instruction",
    f"{_OBSERVATION}/instruction",
    "episode_metadata/language_instruction",
    "language_instruction",
)
_SHARD_NAME = re.compile(r".+-(?P<split>[^-]+)\.tfrecord-(?P<index>\d+)-of-(?P<count>\d+)")
_MAIN_CAMERAS = ("rgb", "image")


class _Keys(NamedTuple):
    """Which stored keys fill which part of an `Episode`."""

    observations: dict[str, str]
    cameras: dict[str, str]
    action: list[str]  # a nested action is joined in this order
    instructions: list[str]
    single: dict[str, str]


class RldsFolder(Dataset):
    """One version of a TFDS dataset: all its splits, `train` first."""

    format = "rlds"

    def __init__(self, path: Path) -> None:
        self.path = path
        self._fields = read_fields(path / "features.json")
        self._keys = keys = _assign(self._fields)
        self.cameras = tuple(keys.cameras)
        used = {*keys.action, *keys.instructions, "steps/discount", "episode_metadata/episode_id"}
        used.update(*(part.values() for part in (keys.observations, keys.cameras, keys.single)))
        self.left_out = [key for key in self._fields if key not in used]
        info_file = path / "dataset_info.json"
        info = read_json(info_file, DataError) if info_file.exists() else {}
        try:
            by_split = _find_shards(path, info)
            self.name = plain_name(info.get("name") or path.resolve().parent.name)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise DataError(f"{info_file} is not usable: {error!r}") from None
        self._records = [record for records in by_split.values() for record in records]
        self.splits = [plain_name(split) for split, records in by_split.items() for _ in records]
        # Where each image lies in its shard, (rows, 2), noted when its record is checked.
        self._spans: dict[int, dict[str, Array]] = {}

    def __len__(self) -> int:
        return len(self._records)

    @functools.cached_property
    def features(self) -> Features:
        """What `features.json` states. A picture whose size it leaves open is read."""
        keys, fields = self._keys, self._fields
        found = {
            n: Feature("vector", fields[k].dtype, fields[k].shape)
            for n, k in keys.observations.items()
        }
        parts = {"action": keys.action} | {
            n: [k] for n, k in keys.single.items() if n == "expert_action"
        }
        for name, joined in parts.items():
            if width := sum(math.prod(fields[key].shape) for key in joined):
                found[name] = Feature("vector", np.float32, (width,))
        if "reward" in keys.single:
            found["reward"] = Feature("vector", np.float32)
        for name, key in keys.cameras.items():
            size = fields[key].shape[:2]
            if len(size) < 2 or min(size) < 1:
                size = self._frames(0, name, slice(0, 1)).shape[1:3]
            found[name] = Feature.image(name, *size)
        return found | {"instruction": TEXT}

    def _record(self, index: int) -> Episode:
        record = self._records[index]
        payload = read_record(record)
        stored = decode_example(payload, str(record))
        rows = {key: self._rows(stored, key, record) for key in self._read_keys()}
        count = _count_steps(rows, record)
        self._spans[index] = {
            camera: _find_spans(payload, rows[key], record.offset)
            for camera, key in self._keys.cameras.items()
        }
        single = {name: rows[key] for name, key in self._keys.single.items()}
        first = {name: values[0] for name, values in single.items() if len(values)}
        flags = Flags._make(
            single.get(name, np.arange(count) == place).astype(bool).reshape(count)
            for name, place in zip(Flags._fields, (0, count - 1, -1), strict=True)
        )
        # By the specification, the action and reward of the step with `is_last` mean nothing.
        has_final = count > 1 and bool(flags.is_last[-1] and first.get("has_final", True))
        acted = count - has_final
        parts = [rows[key].reshape(count, -1) for key in self._keys.action]
        floats = {
            name: single[name][:acted].astype(np.float32).reshape(acted, -1)
            for name in ("expert_action", "reward")
            if name in single
        }
        return Episode(
            observations={name: rows[key] for name, key in self._keys.observations.items()},
            action=np.hstack([np.zeros((count, 0)), *parts])[:acted].astype(np.float32),
            has_final=has_final,
            instruction=next(filter(None, (_text(rows[k]) for k in self._keys.instructions)), ""),
            task=_text(single.get("task", [])),
            expert_action=floats.get("expert_action"),
            reward=floats["reward"][:, 0] if "reward" in floats else None,
            success=bool(first["success"]) if "success" in first else None,
            seed=int(first["seed"]) if "seed" in first else None,
            flags=flags,
        )

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        if index not in self._spans:
            self._record(index)
        record = self._records[index]
        with record.path.open("rb", buffering=0) as file:
            spans = self._spans[index][camera][rows].tolist()
            images = [os.pread(file.fileno(), size, offset) for offset, size in spans]
        return decode_images(images, f"{record}, {camera}")

    def _read_keys(self) -> list[str]:
        keys = self._keys
        named = (keys.observations, keys.cameras, keys.single)
        return [*keys.action, *keys.instructions, *(key for part in named for key in part.values())]

    def _rows(self, stored: dict[str, Any], key: str, record: Record) -> Any:
        field = self._fields[key]
        if key not in stored:
            raise DataError(f"{record} lacks {key}, which features.json lists")
        values: Values = stored[key]()
        is_bytes = field.kind != "numbers" or field.encoding != "none"
        try:
            if len(values) and isinstance(values, list) != is_bytes:
                raise ValueError("it holds another type")
            return field.numbers(values) if field.kind == "numbers" else list(values)
        except (ValueError, OverflowError, zlib.error) as error:
            raise DataError(f"{record}: {key} does not fit features.json: {error}") from None


def _assign(fields: dict[str, Field]) -> _Keys:
    def under(prefix: str, kind: str) -> list[str]:
        found = (key for key in fields if f"{key}/".startswith(f"{prefix}/"))
        return sorted(key for key in found if fields[key].kind == kind)

    def named(keys: list[str]) -> dict[str, str]:
        return {plain_name(key.removeprefix(_OBSERVATION) or "state"): key for key in keys}

    instructions = [
        key
        for key in _INSTRUCTIONS
        if key in fields and (fields[key].kind == "text" or fields[key].dtype == "int32")
    ]
    cameras = named(under(_OBSERVATION, "image"))
    single = {
        **{name: f"steps/{name}" for name in ("expert_action", "reward", *Flags._fields)},
        **{name: f"episode_metadata/{name}" for name in ("success", "seed", "task", "has_final")},
    }
    return _Keys(
        named([key for key in under(_OBSERVATION, "numbers") if key not in instructions]),
        dict(sorted(cameras.items(), key=lambda item: item[0] not in _MAIN_CAMERAS)),
        under("steps/action", "numbers"),
        instructions,
        {
            name: key
            for name, key in single.items()
            if key in fields
            and fields[key].kind == ("text" if name == "task" else "numbers")
            and (name == "expert_action" or np.prod(fields[key].shape) == 1)
        },
    )


def _find_shards(path: Path, info: dict[str, Any]) -> dict[str, list[Record]]:
    """List each split's records, and hold them against what the names and the info promise."""
    shards: dict[str, list[tuple[Path, int]]] = {
        split["name"]: [] for split in info.get("splits", [])
    }
    for file in sorted(path.iterdir()):
        if (match := _SHARD_NAME.fullmatch(file.name)) and not file.name.startswith("."):
            shards.setdefault(match["split"], []).append((file, int(match["count"])))
    promised = {split["name"]: split.get("shardLengths", []) for split in info.get("splits", [])}
    by_split = {}
    for split in sorted(shards, key=lambda name: (name != "train", name)):
        lengths = [int(length) for length in promised.get(split, [])]
        expected = len(lengths) or (shards[split][0][1] if shards[split] else 0)
        if len(shards[split]) != expected:
            raise DataError(
                f"{path}: the split {split} has {len(shards[split])} .tfrecord shards of {expected}"
            )
        records = [find_records(file) for file, _ in shards[split]]
        for (file, _), found, length in zip(shards[split], records, lengths, strict=False):
            if len(found) != length:
                raise DataError(
                    f"{file}, record {min(len(found), length)}: the shard has {len(found)} "
                    f"records, and dataset_info.json gives it {length}"
                )
        by_split[split] = [record for found in records for record in found]
    if not any(by_split.values()):
        raise DataError(f"{path} has no episodes in .tfrecord shards")
    return by_split


def _count_steps(rows: dict[str, Any], record: Record) -> int:
    counts = {key: len(values) for key, values in rows.items() if key.startswith("steps/")}
    fewest, most = min(counts.values(), default=0), max(counts.values(), default=0)
    if not most:
        raise DataError(f"{record} has no steps")
    if fewest != most:
        short = min(counts, key=counts.__getitem__)
        raise DataError(f"{record}: {short} has {fewest} steps, and other fields have {most}")
    return most


def _find_spans(payload: bytes, images: list[bytes], offset: int) -> Array:
    """Find images in the bytes that they were parsed from. Any equal bytes serve as well."""
    spans, position = [], 0
    for image in images:
        # Searching for its tail is quicker than for the whole, and JPEG's head is in every image.
        skipped = max(len(image) - 64, 0)
        found = payload.find(image[skipped:], position + skipped) - skipped
        position = found if found >= 0 and payload.startswith(image, found) else payload.find(image)
        spans.append((offset + position, len(image)))
    return np.array(spans, np.int64)


def _text(rows: Any) -> str:
    """Give the first text that is not empty. Numbers are UTF-8 bytes, padded with zeros."""
    texts = (row if isinstance(row, bytes) else bytes(row.astype(np.uint8)) for row in rows)
    return next(filter(None, (text.rstrip(b"\0").decode(errors="replace") for text in texts)), "")
