"""Read any RLDS folder by its `features.json`."""

import functools
import os
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.documents import read_json
from rollbook.core.episode import Array, Episode, Flags
from rollbook.core.errors import DataError
from rollbook.core.feature import Feature
from rollbook.core.images import decode_numbers
from rollbook.core.names import plain_name
from rollbook.data.checks.findings import Finding
from rollbook.data.fields import Fields
from rollbook.data.formats.columns import Column, StepRole, as_array
from rollbook.data.formats.kinds import guess
from rollbook.data.formats.notes import Notes, read_notes
from rollbook.data.formats.reading import ColumnDataset, blaming
from rollbook.data.formats.rlds.example import Values, decode_example
from rollbook.data.formats.rlds.shards import find_shards, split_names
from rollbook.data.formats.rlds.spec import read_fields
from rollbook.data.formats.rlds.tfrecord import Record, read_record

_STEPS, _OBSERVATION, _METADATA = "steps/", "steps/observation", "episode_metadata/"
_INSTRUCTIONS = (
    "steps/language_instruction",
    f"{_OBSERVATION}/natural_language_instruction",
    f"{_OBSERVATION}/language_instruction",
    f"{_OBSERVATION}/instruction",
)
_MAIN_CAMERAS = ("rgb", "image")
_HAS_FINAL = f"{_METADATA}has_final"  # which only rollbook writes
_DERIVED_WITHOUT_NOTES = ("steps/discount", _INSTRUCTIONS[-1], "episode_id")
_MOST_BYTES_SCANNED = 2 * 10**8
_KEPT_INFO = ("description", "citation", "redistributionInfo", "location")


class RldsFolder(ColumnDataset):
    """One version of a TFDS dataset: all its splits, `train` first."""

    format = "rlds"

    def __init__(self, path: Path, fields: Fields | None = None) -> None:
        self.path = path
        self._fields = read_fields(path / "features.json")
        self.left_out = [key for key, each in self._fields.items() if each.kind == "other"]
        self._stored = functools.lru_cache(1)(self._parse)
        notes, is_ours = read_notes(path), _HAS_FINAL in self._fields
        with blaming(path / "dataset_info.json") as file:
            info = read_json(file, DataError) if file.exists() else {}
            by_split, faults = find_shards(path, info)
            self.name = plain_name(info.get("name") or path.resolve().parent.name)
            self.metadata = {k: info[k] for k in _KEPT_INFO if info.get(k) and not is_ours}
        self.damage = [Finding("structure", "error", fault) for fault in faults]
        self._records, self.splits = _in_order(by_split, notes.order if notes else ())
        # Where each image lies in its shard, (rows, 2), noted when its record is checked.
        self._places: dict[int, dict[str, Array]] = {}
        found = [each for key in self._in_usual_order() for each in self._columns(key)]
        if is_ours and not notes:
            notes = Notes(derived=_DERIVED_WITHOUT_NOTES)
        self._adopt(found, notes, fields)
        stored = {each.name: each.key.rpartition("/")[2] for each in self._notes.steps}
        self.aliases = {name: key for name, key in stored.items() if not name.endswith(key)}

    def __len__(self) -> int:
        return len(self._records)

    def _record(self, index: int) -> Episode:
        episode = super()._record(index)
        step = np.arange(episode.rows)
        usual = zip(Flags._fields, (0, episode.rows - 1, -1), strict=True)
        flags = Flags._make(self._flag(index, name, step == place) for name, place in usual)
        self._stored.cache_clear()
        return replace(episode, flags=flags)

    def _values(self, index: int, columns: Sequence[Column]) -> dict[str, Array]:
        record, (payload, _) = self._records[index], self._stored(index)
        values = {each.key: self._rows(index, each.key) for each in columns}
        pictures = {c.key: self._rows(index, c.key) for c in self._cameras.values()}
        _check_steps(values | pictures, record)
        self._places[index] = {
            key: _find_spans(payload, rows, record.offset)
            for key, rows in pictures.items()
            if isinstance(rows, list)
        }
        for each in columns:
            if each.is_encoded:
                values[each.key] = decode_numbers(values[each.key], each.feature.dtype)
            elif isinstance(values[each.key], list):
                values[each.key] = np.array(values[each.key], object)
        return values | pictures

    def _pictures(self, index: int, column: Column, rows: slice) -> Array | list[bytes]:
        if not column.is_encoded:
            return np.asarray(self._rows(index, column.key)[rows])
        if index not in self._places:
            self._record(index)
        with self._records[index].path.open("rb", buffering=0) as file:
            spans = self._places[index][column.key][rows].tolist()
            return [os.pread(file.fileno(), size, offset) for offset, size in spans]

    def _extent(self, index: int, values: Mapping[str, Array]) -> tuple[int, bool]:
        count = len(next(iter(values.values())))
        has_final = count > 1 and bool(self._flag(index, "is_last", np.ones(count, bool))[-1])
        if has_final and _HAS_FINAL in self._fields:
            has_final = bool(self._rows(index, _HAS_FINAL)[0])
        elif has_final:
            has_final = self._ends_with_padding and not self._acts_at_last(index)
        return count - has_final, has_final

    def _about(self, index: int) -> dict[str, Any]:
        about: dict[str, Any] = {}
        for key, field in self._fields.items():
            if not key.startswith(_STEPS) and field.kind != "other" and key != _HAS_FINAL:
                rows, name = self._rows(index, key), key.removeprefix(_METADATA)
                if field.kind == "image":
                    rows = [np.frombuffer(each, np.uint8) for each in rows]
                about[key if name in about else name] = (
                    rows[0] if len(rows) == 1 else as_array(rows)
                )
        if isinstance(text := about.get("language_instruction"), bytes):
            about.setdefault("instruction", text)
        return about

    @functools.cached_property
    def _ends_with_padding(self) -> bool:
        """A last step's action and reward should mean nothing. Many datasets have real ones."""
        scanned = 0
        for index, record in enumerate(self._records):
            with suppress(DataError):
                if self._acts_at_last(index):
                    return False
            if (scanned := scanned + record.size) > _MOST_BYTES_SCANNED:
                break
        return any(each.is_per_action for each in self.columns)

    def _acts_at_last(self, index: int) -> bool:
        keys = (each.key for each in self.columns if each.is_per_action)
        return any(np.any(self._rows(index, key)[-1:]) for key in keys)

    def _flag(self, index: int, name: str, usual: Array) -> Array:
        if _STEPS + name not in self._fields:
            return usual
        with blaming(self.path, index):
            return np.asarray(self._rows(index, _STEPS + name), bool).reshape(len(usual))

    def _parse(self, index: int) -> tuple[bytes, dict[str, Any]]:
        payload = read_record(self._records[index])
        return payload, decode_example(payload, str(self._records[index]))

    def _rows(self, index: int, key: str) -> Any:
        field, record, (_, stored) = self._fields[key], self._records[index], self._stored(index)
        if key not in stored:
            raise DataError(f"{record} lacks {key}, which features.json lists")
        values: Values = stored[key]()
        is_bytes = field.kind != "numbers" or field.encoding != "none"
        try:
            if len(values) and isinstance(values, list) != is_bytes:
                raise ValueError("it holds another type")
            if field.kind == "text" and field.shape:
                return np.array(values, object).reshape(-1, *field.shape)
            return field.numbers(values) if field.kind == "numbers" else list(values)
        except (ValueError, OverflowError, zlib.error) as error:
            raise DataError(f"{record}: {key} does not fit features.json: {error}") from None

    def _in_usual_order(self) -> list[str]:
        def rank(key: str) -> tuple[int, bool, str]:
            place = _INSTRUCTIONS.index(key) if key in _INSTRUCTIONS else len(_INSTRUCTIONS)
            return place, key.removeprefix(f"{_OBSERVATION}/") not in _MAIN_CAMERAS, key

        structure = (f"{_STEPS}is_first", f"{_STEPS}is_last", *self.left_out)
        return sorted(
            (k for k in self._fields if k.startswith(_STEPS) and k not in structure), key=rank
        )

    def _columns(self, key: str) -> list[Column]:
        field, is_observed = self._fields[key], f"{key}/".startswith(f"{_OBSERVATION}/")
        name = key.removeprefix(_STEPS)
        if field.kind == "text":
            role: StepRole = "instruction" if key in _INSTRUCTIONS else "extra"
            column = Column(key, name, role, Feature("text", str, field.shape))
            is_first = key == next((each for each in _INSTRUCTIONS if each in self._fields), None)
            return [column, column._replace(role="extra")][: 1 + (role != "extra" and not is_first)]
        dtype, is_encoded = field.dtype or "uint8", field.kind == "image"
        if (
            is_encoded
            and dtype == "uint8"
            and field.shape[2:] != (4,)
            and not _is_map(name, field.shape)
        ):
            feature = Feature("image", dtype, field.shape)
        elif is_encoded:
            kind = guess(name, dtype, (2, 2), lambda: np.zeros(0)).kind
            shape = (
                field.shape if min(field.shape, default=0) > 0 else self._first_shape(key, dtype)
            )
            feature = Feature(
                "depth" if kind == "vector" and dtype != "uint8" else kind, dtype, shape
            )
        else:
            feature = guess(name, dtype, field.shape, lambda: self._rows(0, key))
        role = "camera" if feature.kind == "image" else "observation" if is_observed else "extra"
        column = Column(key, name, role, feature, is_encoded=is_encoded)
        if key in _INSTRUCTIONS and field.dtype == "int32":
            return [column._replace(role="instruction"), column._replace(role="extra")]
        observed = key.removeprefix(_OBSERVATION).removeprefix("/") or (
            "image" if role == "camera" else "state"
        )
        return [column._replace(name=observed) if is_observed else column]

    def _first_shape(self, key: str, dtype: str) -> tuple[int, ...]:
        with blaming(self.path, 0):
            return decode_numbers(self._rows(0, key)[:1], dtype).shape[1:]


def _is_map(name: str, shape: tuple[int, ...]) -> bool:
    return shape[2:] == (1,) and guess(name, "uint8", (2, 2), lambda: np.zeros(0)).kind != "vector"


def _in_order(
    by_split: dict[str, list[Record]], order: Sequence[str]
) -> tuple[list[Record], list[str]]:
    """Put the records back into the order of their source, if the notes tell it."""
    stored = [split for split, records in by_split.items() for _ in records]
    names = split_names(["train", "val", *order])
    if sorted(stored) != sorted(names[each] for each in order):
        return [record for records in by_split.values() for record in records], stored
    waiting = {split: iter(records) for split, records in by_split.items()}
    return [next(waiting[names[each]]) for each in order], list(order)


def _check_steps(rows: dict[str, Any], record: Record) -> None:
    counts = {key: len(values) for key, values in rows.items()}
    fewest, most = min(counts.values(), default=0), max(counts.values(), default=0)
    if not most:
        raise DataError(f"{record} has no steps")
    if fewest != most:
        short = min(counts, key=counts.__getitem__)
        raise DataError(f"{record}: {short} has {fewest} steps, and other fields have {most}")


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
