"""Read any RLDS folder by its `features.json`."""

import functools
import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.documents import read_json
from rollbook.core.episode import Array, Episode, Flags
from rollbook.core.errors import DataError
from rollbook.core.feature import Feature
from rollbook.core.names import plain_name
from rollbook.data.fields import Fields
from rollbook.data.formats.columns import Column, StepRole
from rollbook.data.formats.kinds import guess, of_decoded
from rollbook.data.formats.notes import Notes, read_notes
from rollbook.data.formats.reading import ColumnDataset, StepValues, blaming, is_wide
from rollbook.data.formats.rlds.example import Values
from rollbook.data.formats.rlds.shards import find_shards, split_names
from rollbook.data.formats.rlds.spec import read_fields
from rollbook.data.formats.rlds.stored import RowPlaces, StoredExample
from rollbook.data.formats.rlds.tfrecord import Record
from rollbook.data.images import decode_numbers, is_image_file
from rollbook.data.tidying import as_array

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

    def __init__(self, path: Path, fields: Fields | None = None) -> None:
        self.path = path
        self._fields = read_fields(path / "features.json")
        self.left_out = [key for key, field in self._fields.items() if field.kind == "other"]
        self._stored = functools.lru_cache(1)(lambda index: StoredExample(self._records[index]))
        notes, is_ours = read_notes(path), _HAS_FINAL in self._fields
        with blaming(path / "dataset_info.json") as file:
            info = read_json(file, DataError) if file.exists() else {}
            by_split, self.damage = find_shards(path, info)
            self.name = plain_name(info.get("name") or path.resolve().parent.name)
            self.metadata = {k: info[k] for k in _KEPT_INFO if info.get(k) and not is_ours}
        self._records, self.splits = _in_order(by_split, notes.order if notes else ())
        # By episode and key, where the rows of pictures lie, so that the CRC is checked only once.
        self._places: dict[tuple[int, str], RowPlaces | None] = {}
        found = [column for key in self._in_usual_order() for column in self._columns(key)]
        if is_ours and not notes:
            notes = Notes(derived=_DERIVED_WITHOUT_NOTES)
        self._adopt(found, notes, fields)
        stored = {column.name: column.key.rpartition("/")[2] for column in self._notes.steps}
        self.aliases = {name: key for name, key in stored.items() if not name.endswith(key)}

    def __len__(self) -> int:
        return len(self._records)

    def _record(self, index: int) -> Episode:
        episode = super()._record(index)
        step = np.arange(episode.rows)
        usual = zip(Flags._fields, (0, episode.rows - 1, -1), strict=True)
        flags = Flags._make(self._flag(index, name, step == place) for name, place in usual)
        return replace(episode, flags=flags)

    def _values(self, index: int) -> StepValues:
        values = {}
        for column in self.columns:
            shape = (self._count(index, column), *column.feature.shape) if is_wide(column) else ()
            values[column.key] = self._all_rows(index, column, shape)
        counts = {key: len(rows) for key, rows in values.items()}
        counts |= {column.key: self._count(index, column) for column in self._cameras.values()}
        count = _common_count(counts, self._records[index])
        has_final = count > 1 and bool(self._flag(index, "is_last", np.ones(count, bool))[-1])
        if has_final and _HAS_FINAL in self._fields:
            has_final = bool(self._rows(index, _HAS_FINAL)[0])
        elif has_final:
            has_final = self._ends_with_padding and not self._acts_at_last(index)
        return values, count - has_final, has_final

    def _observed_rows(self, index: int, column: Column, rows: slice) -> Array:
        stored = self._pictures(index, column, rows)
        if column.is_encoded:
            return decode_numbers(list(stored), column.feature.dtype)
        return np.array(stored, object) if isinstance(stored, list) else stored

    def _pictures(self, index: int, column: Column, rows: slice) -> Any:
        if is_wide(column):
            return self._some_rows(index, column.key, rows)
        return self._rows(index, column.key)[rows]

    def _stored_as(self, index: int, column: Column) -> object:
        if not column.is_encoded:
            return None
        return self._digests_of_images(index, column, self._count(index, column))

    def _some_rows(self, index: int, key: str, rows: slice) -> Any:
        """Read some rows of a feature, and no others if they can be located."""
        if (places := self._places_of(index, key)) is None:
            return self._rows(index, key)[rows]
        with self._blaming_key(index, key):
            return self._as_rows(key, places.read(self._records[index], rows))

    def _count(self, index: int, column: Column) -> int:
        places = self._places_of(index, column.key)
        return len(places.spans if places else self._rows(index, column.key))

    def _places_of(self, index: int, key: str) -> RowPlaces | None:
        if (index, key) not in self._places:
            row_size = max(math.prod(self._fields[key].shape), 1)
            with self._blaming_key(index, key):
                self._places[index, key] = self._example(index, key).places(key, row_size)
        return self._places[index, key]

    def _about(self, index: int) -> dict[str, Any]:
        about: dict[str, Any] = {}
        for key, field in self._fields.items():
            if not key.startswith(_STEPS) and field.kind != "other" and key != _HAS_FINAL:
                rows, name = self._rows(index, key), key.removeprefix(_METADATA)
                if field.kind == "image":
                    rows = [np.frombuffer(file, np.uint8) for file in rows]
                about[key if name in about else name] = (
                    rows[0] if len(rows) == 1 else as_array(rows)
                )
        if isinstance(text := about.get("language_instruction"), bytes):
            about.setdefault("instruction", text)
        return about

    @functools.cached_property
    def _ends_with_padding(self) -> bool:
        """Whether last steps have zero action and reward, as RLDS says. Many do not."""
        scanned = 0
        for index, record in enumerate(self._records):
            with suppress(DataError):
                if self._acts_at_last(index):
                    return False
            if (scanned := scanned + record.size) > _MOST_BYTES_SCANNED:
                break
        return any(column.is_per_action for column in self.columns)

    def _acts_at_last(self, index: int) -> bool:
        keys = (column.key for column in self.columns if column.is_per_action)
        return any(np.any(self._rows(index, key)[-1:]) for key in keys)

    def _flag(self, index: int, name: str, usual: Array) -> Array:
        if _STEPS + name not in self._fields:
            return usual
        with blaming(self.path, index):
            return np.asarray(self._rows(index, _STEPS + name), bool).reshape(len(usual))

    def _example(self, index: int, key: str) -> StoredExample:
        """Open an episode's record, which must have the feature `key`."""
        if key not in (example := self._stored(index)):
            raise DataError(f"{self._records[index]} lacks {key}, which features.json lists")
        return example

    def _rows(self, index: int, key: str) -> Any:
        """Read all rows of a feature: numbers, or a list of texts or image files."""
        with self._blaming_key(index, key):
            return self._as_rows(key, self._example(index, key).values(key))

    def _as_rows(self, key: str, values: Values) -> Array | list[bytes]:
        field = self._fields[key]
        is_bytes = field.kind != "numbers" or field.encoding != "none"
        if len(values) and isinstance(values, list) != is_bytes:
            raise ValueError("it holds another type")
        if field.kind == "text" and field.shape:
            return np.array(values, object).reshape(-1, *field.shape)
        return field.numbers(values) if field.kind == "numbers" else list(values)

    @contextmanager
    def _blaming_key(self, index: int, key: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, OverflowError, zlib.error) as error:
            record = self._records[index]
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
        is_encoded = field.kind == "image" or self._holds_image_files(key)
        if field.kind == "text" and not is_encoded:
            role: StepRole = "instruction" if key in _INSTRUCTIONS else "extra"
            column = Column(key, name, role, Feature("text", str, field.shape))
            is_first = key == next(
                (place for place in _INSTRUCTIONS if place in self._fields), None
            )
            return (
                [column] if role == "extra" or is_first else [column, column._replace(role="extra")]
            )
        if is_encoded:
            feature = self._describe_pictures(key, name)
        else:
            feature = guess(name, field.dtype, field.shape, lambda: self._first_rows(key, 16))
        role = "camera" if feature.kind == "image" else "observation" if is_observed else "extra"
        column = Column(key, name, role, feature, is_encoded=is_encoded)
        if key in _INSTRUCTIONS and field.dtype == "int32":
            return [column._replace(role="instruction"), column._replace(role="extra")]
        observed = key.removeprefix(_OBSERVATION).removeprefix("/") or (
            "image" if role == "camera" else "state"
        )
        return [column._replace(name=observed) if is_observed else column]

    def _first_rows(self, key: str, count: int) -> Any:
        with blaming(self.path, 0):
            return self._some_rows(0, key, slice(count))

    def _holds_image_files(self, key: str) -> bool:
        """Tell whether a feature that TFDS calls text holds PNG or JPEG files."""
        field = self._fields[key]
        if field.kind == "text" and not field.shape and key not in _INSTRUCTIONS:
            with suppress(DataError):
                return any(map(is_image_file, self._first_rows(key, 1)))
        return False

    def _describe_pictures(self, key: str, name: str) -> Feature:
        """Describe an image field by `features.json`, or else by its first image."""
        field = self._fields[key]
        dtype = (field.dtype or "uint8") if field.kind == "image" else None
        if dtype == "uint8" and field.shape[2:] == (3,):
            return Feature("image", dtype, field.shape)
        if dtype and len(field.shape) == 3 and min(field.shape) > 0:
            described = of_decoded(name, np.zeros((1, 1, min(field.shape[2], 5)), dtype))
            return replace(described, shape=field.shape)
        with blaming(self.path, 0):
            return of_decoded(name, decode_numbers(self._first_rows(key, 1), dtype)[0])


def _in_order(
    by_split: dict[str, list[Record]], order: Sequence[str]
) -> tuple[list[Record], list[str]]:
    """Put the records back into the order of their source, if the notes tell it."""
    stored = [split for split, records in by_split.items() for _ in records]
    names = split_names(["train", "val", *order])
    if sorted(stored) != sorted(names[split] for split in order):
        return [record for records in by_split.values() for record in records], stored
    waiting = {split: iter(records) for split, records in by_split.items()}
    return [next(waiting[names[split]]) for split in order], list(order)


def _common_count(counts: dict[str, int], record: Record) -> int:
    """Give the number of rows that all fields of a record must have."""
    fewest, most = min(counts.values(), default=0), max(counts.values(), default=0)
    if not most:
        raise DataError(f"{record} has no steps")
    if fewest != most:
        short = min(counts, key=counts.__getitem__)
        raise DataError(f"{record}: {short} has {fewest} steps, and other fields have {most}")
    return most
