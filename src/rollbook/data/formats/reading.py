"""`ColumnDataset`: the base of the readers that build episodes from a file's named columns."""

import functools
import hashlib
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.errors import DataError, UsageError
from rollbook.core.feature import PER_ACTION, TEXT, Feature, Features
from rollbook.core.lazy import fits_one_piece, lazy_rows
from rollbook.core.names import Aliased
from rollbook.core.provenance import PROVENANCE_KEY, Provenance
from rollbook.data.fields import Fields
from rollbook.data.findings import Finding
from rollbook.data.formats import kinds
from rollbook.data.formats.columns import (
    LABELS,
    Column,
    by_convention,
    from_json,
    joined,
    plain,
    with_unique_names,
    with_user_roles,
)
from rollbook.data.formats.notes import Notes, as_rate
from rollbook.data.formats.refusals import pointer_message
from rollbook.data.images import decode_images, decode_numbers
from rollbook.data.tidying import as_array

StatedStatistics = Mapping[str, Mapping[str, Any]]  # by field, then `mean`, `std`, `min` and `max`
Result = TypeVar("Result")
StepValues = tuple[dict[str, Array], int, bool]  # rows by key, the number of actions, `has_final`
MOST_CONSTANT_VALUES = 10**5  # in an array that is read as one value of an episode or a dataset
_IMAGES_AT_ONCE = 64
_SAMPLE = slice(0, 16)
_WIDE = 1024  # numbers in a row, from which a column of several axes is read by the row
# What libraries raise for a damaged file. pyarrow's and h5py's errors extend these.
_FAULTS = (OSError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RuntimeError)


class ColumnDataset(Dataset):
    """A subclass passes its columns to `_adopt`, and defines `_values` and `_pictures`."""

    checks: tuple[str, ...] = ()  # the names of the checks that `faults` runs

    @abstractmethod
    def _values(self, index: int) -> StepValues:
        """Read an episode's rows of all `columns`, except for any extras that it lacks."""

    @abstractmethod
    def _pictures(self, index: int, column: Column, rows: slice) -> Array | list[bytes]:
        """Read some rows of a camera as they are stored."""

    def _about(self, index: int) -> dict[str, Any]:
        """Give an episode's single values, such as its seed, by key."""
        return {}

    def _observed_rows(self, index: int, column: Column, rows: slice) -> Array:
        """Read some rows of a column that is no camera, decoded."""
        return np.asarray(self._pictures(index, column, rows))

    def _is_bgr(self, index: int, column: Column) -> bool:
        """Tell whether the layout's writer stores this camera with red and blue swapped."""
        return False

    def faults(self, index: int, episode: Episode) -> Iterator[Finding]:
        """Find where the files contradict themselves in an episode."""
        return iter(())

    def stated_statistics(self, index: int | None) -> StatedStatistics:
        """Give the statistics that the files state for an episode, or with None for all."""
        return {}

    def _adopt(self, found: Sequence[Column], notes: Notes | None, fields: Fields | None) -> None:
        """Settle each column's role: by the user's `fields`, else the notes, else by its name."""
        self.has_notes = bool(notes and notes.steps)
        self._notes = notes = notes or Notes()
        by_key = {column.key: column for column in found}
        noted = [column for column in notes.steps if _still_fits(column, by_key.get(column.key))]
        noted = [column._replace(is_encoded=by_key[column.key].is_encoded) for column in noted]
        known = {*notes.derived, *(column.key for column in noted)}
        columns = by_convention(noted, [column for column in found if column.key not in known])
        if fields:
            columns = with_user_roles(columns, fields)
        columns = with_unique_names(columns)
        self.columns = [column for column in columns if column.role != "camera"]
        self._cameras = {column.name: column for column in columns if column.role == "camera"}
        self.cameras = tuple(self._cameras)
        self._channels = fields.channels if fields else None
        self._is_action_next = bool(fields and fields.action_row)
        self._translucent: dict[str, bool] = {}
        self._float_ranges: dict[str, tuple[tuple[int, int], bool]] = {}
        self.is_rate_assumed = bool(self.has_notes and self.fps and not notes.fps)
        self.fps = self.fps or notes.fps
        if fields:
            self._adopt_rate(fields)
        self.robot_type = self.robot_type or notes.robot_type
        self.metadata = {**self.metadata, **(notes.metadata or {})}

    def _adopt_rate(self, fields: Fields) -> None:
        """Take the user's rate, unless the files state another."""
        if fields.clock or fields.latched:
            raise UsageError(
                f"fields: {self.path} has rows and no timed messages; leave out clock and latched"
            )
        if fields.rate and self.fps and fields.rate != self.fps:
            raise UsageError(
                f"fields: {self.path} has {self.fps:g} steps a second, and not {fields.rate:g}; "
                "to change that, use the transform `resample`"
            )
        self.fps = self.fps or as_rate(fields.rate)

    @functools.cached_property
    def features(self) -> Features:
        """The schema. Image sizes are read from a first frame, as files order axes in any way."""
        found: dict[str, Feature] = {}
        for column in self.columns:
            if column.role in ("observation", "extra"):
                found[column.name] = replace(column.feature, is_extra=column.role == "extra")
        for role in PER_ACTION:
            if parts := [column for column in self.columns if column.role == role]:
                feature = parts[0].feature if len(parts) == 1 else joined(parts)
                shape = _row_shape(role, feature.shape)
                found[role] = replace(feature, kind="vector", shape=shape, is_extra=False)
        for name, column in self._cameras.items():
            size = self._first_frames(name).shape[1:3]
            found[name] = Feature.image(column.feature.camera or name, *size)
        return Aliased(found | {"instruction": found.get("instruction", TEXT)}, self.aliases)

    @property
    def losses(self) -> Sequence[str]:
        """The fields that are not read, and the cameras that lose fractions or transparency."""
        floats = (n for n, column in self._cameras.items() if column.feature.dtype.kind == "f")
        rounded = [name for name in floats if not self._float_range(name)[1]]
        return [
            *self.left_out,
            *(f"the fractions of the float image {name}" for name in rounded),
            *(f"the alpha channel of {name}" for name in self._cameras if self._uses_alpha(name)),
        ]

    def encoding(self, camera: str) -> str | None:
        """Give `images` if the method of that name gives this camera's files unchanged."""
        column = self._cameras.get(camera)
        is_copyable = column and column.is_encoded and not self._swaps_channels(0, column)
        return "images" if is_copyable else None

    def stored_pictures(self, index: int, camera: str) -> object:
        """Name a camera's stored bytes, and how they become frames."""
        column = self._cameras[camera]
        is_plain = column.feature.dtype.kind != "f"  # the range of floats depends on other episodes
        with blaming(self.path, index):
            stored = self._stored_as(index, column) if is_plain else None
        if stored is None:
            return super().stored_pictures(index, camera)
        return [stored, self._swaps_channels(index, column), self._uses_alpha(camera)]

    def _stored_as(self, index: int, column: Column) -> object:
        """Name the bytes that hold an episode's pictures, or give None to have them decoded."""
        return None

    def _digests_of_images(self, index: int, column: Column, count: int) -> list[bytes]:
        """Hash each of an episode's `count` image files, reading a few at a time."""
        spans = (
            slice(at, min(at + _IMAGES_AT_ONCE, count)) for at in range(0, count, _IMAGES_AT_ONCE)
        )
        files = (file for span in spans for file in self._pictures(index, column, span))
        return [hashlib.sha256(file).digest() for file in files]

    @functools.cached_property
    def original_indices(self) -> Sequence[int]:
        """Each episode's index in the dataset that it first came from."""
        with blaming(self.path, 0):
            is_stated = not self.provenances and self._about(0).get(PROVENANCE_KEY)
        if not is_stated:
            return super().original_indices
        indices = []
        for index in range(len(self)):
            with blaming(self.path, index):
                text = plain(self._about(index).get(PROVENANCE_KEY, ""))
            where = f"{self.path}, episode {index}"
            indices.append(Provenance.from_text(text, where).index if text else index)
        return indices

    def rows(self, index: int, name: str, start: int, stop: int) -> Array:
        """Read rows `start:stop` of a camera or an observation of episode `index`."""
        observed = {column.name: column for column in self.columns if column.role == "observation"}
        if (column := Aliased(observed, self.aliases).get(name)) is None:
            return super().rows(index, name, start, stop)
        return _shaped(
            self._read_rows(range(len(self))[index], column, start, stop), column.feature
        )

    def _read_rows(self, index: int, column: Column, start: int, stop: int) -> Array:
        with blaming(self.path, index):
            return as_array(np.asarray(self._observed_rows(index, column, slice(start, stop))))

    def _lazy_rows(self, index: int, column: Column, shape: tuple[int, ...]) -> Array:
        """Give all rows of a column, of this `shape`, to be read through `_observed_rows` later."""

        def read(start: int, stop: int) -> Array:
            rows = self._read_rows(index, column, start, stop)
            return _shaped(rows, replace(column.feature, shape=shape[1:]))

        where = f"{self.path}, episode {index}, {column.key}"
        return lazy_rows(read, shape, column.feature.dtype, where)

    def _all_rows(self, index: int, column: Column, shape: tuple[int, ...]) -> Array:
        """Give all rows of a column of this `shape`. Long depth and the like are read lazily."""
        is_field = column.role in ("observation", "extra") and column.feature.kind != "text"
        if is_field and len(shape) > 2 and not fits_one_piece(shape, column.feature.dtype):
            return self._lazy_rows(index, column, shape)
        return self._observed_rows(index, column, slice(None))

    def images(self, index: int, camera: str, rows: slice = slice(None)) -> list[bytes]:
        """Give some `rows` of an episode's JPEG or PNG pictures, as they are stored."""
        return list(self._pictures(index, self._cameras[camera], rows))

    def _record(self, index: int) -> Episode:
        with blaming(self.path, index):
            values, steps, has_final = self._values(index)
            if self._is_action_next:
                values, steps, has_final = self._with_next_actions(values, steps, has_final)
            parts: dict[str, dict[str, Array]] = {column.role: {} for column in self.columns}
            for column in self.columns:
                if column.role == "extra" and column.key not in values:
                    continue
                rows = as_array(values[column.key])
                rows = rows[: steps if column.is_per_action else steps + has_final]
                if len(rows) < steps + (has_final and column.role == "observation"):
                    raise ValueError(f"{column.key} has {len(rows)} rows for {steps} steps")
                rows = _shaped(rows, column.feature)
                parts[column.role][column.key if column.role in PER_ACTION else column.name] = rows
            labels, metadata = self._labels_and_metadata(self._about(index))
            own = {
                role: _join(role, [*parts[role].values()]) for role in PER_ACTION if role in parts
            }
            texts = _texts([*parts.get("instruction", {}).values()])
        changes = len(set(texts)) > 1 or (bool(texts) and self._keeps_texts())
        stated = labels.pop("instruction", "")
        empty = {"action": np.zeros((steps, 0), np.float32), "task": self.task}
        given: dict[str, Any] = empty | own | labels
        return Episode(
            observations=Aliased(parts.get("observation", {}), self.aliases),
            has_final=has_final,
            instruction=next(filter(None, texts), stated),
            instructions=(texts + texts[-1:])[: steps + has_final] if changes else None,
            extras=parts.get("extra", {}),
            metadata=metadata,
            **given,
        )

    def _with_next_actions(
        self, values: Mapping[str, Array], steps: int, has_final: bool
    ) -> StepValues:
        """Pair each observation with the action and reward of the next row.

        The first action has no observation, and the last observation becomes the final one.
        """
        if has_final:
            raise UsageError(
                f"fields: {self.path} has an observation after its last action, "
                "so its actions are in place; leave out action_row"
            )
        if steps < 2:
            raise ValueError("it has one row, and action_row=next needs two")
        keys = {column.key for column in self.columns if column.is_per_action} & values.keys()
        moved = {key: values[key][1:] for key in keys}
        return {**values, **moved}, steps - 1, True

    def _keeps_texts(self) -> bool:
        """Whether an instruction for each step is kept even where it does not change."""
        return False

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        frames = self._stored_frames(index, camera, rows)
        if self._swaps_channels(index, self._cameras[camera]):
            frames = np.stack([frames[..., channel] for channel in (2, 1, 0)], axis=-1)
        return frames

    def _swaps_channels(self, index: int, column: Column) -> bool:
        return self._channels == "bgr" if self._channels else self._is_bgr(index, column)

    def _stored_frames(self, index: int, camera: str, rows: slice) -> Frames:
        """Read a camera's rows as uint8 (N, H, W, 3), with the channels in their stored order."""
        column, where = self._cameras[camera], f"{self.path}, episode {index}"
        with blaming(self.path, index):
            stored = self._pictures(index, column, rows)
            if isinstance(stored, list):
                return decode_images(stored, f"{where}, {camera}")
            if stored.ndim not in (3, 4) or stored.dtype.kind not in "biuf":
                raise ValueError(
                    f"{column.key} is {stored.dtype} {stored.shape[1:]}, and no picture"
                )
            if stored.dtype != np.uint8:
                span, is_exact = self._float_range(camera)
                if not kinds.lies_in(stored, span):
                    raise DataError(
                        f"{where}: the float image {camera} runs from {stored.min()} to "
                        f"{stored.max()}; expected {span[0]} to {span[1]}"
                    )
                if is_exact and not kinds.is_whole_levels(stored, span):
                    raise DataError(
                        f"{where}: 8 bits cannot hold the float image {camera}; "
                        f"read it as numbers with the fields observations={camera}"
                    )
                stored = kinds.to_bytes(stored, span)
            if kinds.has_alpha(stored) and not (
                kinds.is_opaque(stored) or self._uses_alpha(camera)
            ):
                raise DataError(
                    f"{where}: {camera} is transparent in places, and its first pictures are not; "
                    f"read it as numbers with the fields observations={camera}"
                )
        if (frames := kinds.as_frames(stored)).shape[3] != 3:
            raise UsageError(f"{self.path}: {camera} is {column.feature}, and cannot be a camera")
        return frames

    def _first_frames(self, camera: str) -> Frames:
        for index in range(min(len(self) - 1, 100)):  # the first may be the damaged one
            with suppress(DataError):
                return self._frames(index, camera, slice(0, 1))
        return self._frames(len(self) - 1, camera, slice(0, 1))

    def _uses_alpha(self, camera: str) -> bool:
        """Tell whether a camera's first pictures are RGBA, and transparent somewhere."""
        if camera not in self._translucent:
            column = self._cameras[camera]
            first: Array = np.empty(0)
            if column.feature.shape[2:] == (4,):
                with suppress(DataError), blaming(self.path, 0):
                    stored = self._pictures(0, column, _SAMPLE)
                    first = decode_numbers(stored) if isinstance(stored, list) else stored
            if first.size and first.dtype != np.uint8:
                first = kinds.to_bytes(first, self._float_range(camera)[0])
            self._translucent[camera] = kinds.has_alpha(first) and not kinds.is_opaque(first)
        return self._translucent[camera]

    def _float_range(self, camera: str) -> tuple[tuple[int, int], bool]:
        """Give the range of a float camera's first frames, and whether 8 bits hold them."""
        if camera not in self._float_ranges:
            first = np.asarray(self._pictures(0, self._cameras[camera], _SAMPLE))
            span = kinds.float_range(first) or (0, 255)
            self._float_ranges[camera] = span, kinds.is_whole_levels(first, span)
        return self._float_ranges[camera]

    def _labels_and_metadata(
        self, about: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Divide an episode's single values into its labels and its metadata."""
        noted = {column.key: column for column in self._notes.whole}
        labels: dict[str, Any] = {}
        metadata: dict[str, Any] = {}
        for key, stored in about.items():
            value, column = plain(stored), noted.get(key)
            if column is None and key in LABELS:
                label, is_all = _as_label(key, value)
                labels |= {} if label is None else {key: label}
                metadata |= {} if is_all else {key: value}
            elif column is None:
                metadata |= {} if key in self._notes.derived or value is None else {key: value}
            elif column.role == "packed":
                for name, item in from_json(value).items():
                    is_label = name[1:] in LABELS and name[0] == "."
                    (labels if is_label else metadata)[name[is_label:]] = item
            elif column.role == "label" and column.name in LABELS:
                labels[column.name] = _as_label(column.name, value)[0]
            else:
                is_numbers = column.feature.kind != "text" and column.feature.shape
                rows = np.reshape(value, column.feature.shape) if is_numbers else None
                metadata[column.name] = value if rows is None else rows.astype(column.feature.dtype)
        labels.pop("split", None)  # which the dataset gives
        return labels, metadata


@contextmanager
def blaming(path: Path, episode: int | None = None) -> Iterator[Path]:
    """Name the file in any error from reading it."""
    try:
        yield path
    except UsageError:
        raise
    except _FAULTS as error:
        if message := pointer_message(path):
            raise DataError(message) from None
        where = path if episode is None else f"{path}, episode {episode}"
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise DataError(f"{where}: {cause}") from None


def is_wide(column: Column) -> bool:
    """Tell whether a column holds images or the like, which are read a few rows at a time."""
    shape, is_text = column.feature.shape, column.feature.kind == "text"
    return column.is_encoded or (not is_text and len(shape) > 1 and math.prod(shape) >= _WIDE)


def first_readable(read: Callable[[int], Result], count: int) -> Result:
    """Give `read(index)` of the first readable of `count` episodes, or raise the first error."""
    errors = []
    for index in range(count):
        try:
            return read(index)
        except DataError as error:
            errors.append(error)
    raise errors[0]


def _shaped(rows: Array, feature: Feature) -> Array:
    """Give rows the feature's shape, unless they hold another number of values."""
    fits = math.prod(rows.shape[1:]) == math.prod(feature.shape)
    return rows.reshape(len(rows), *feature.shape) if fits else rows


def _still_fits(noted: Column, found: Column | None) -> bool:
    if found is None or noted.role == "camera" or found.is_encoded:
        return found is not None and (noted.role == "camera" or found.role != "camera")
    ours, theirs = noted.feature, found.feature
    return ours.dtype == theirs.dtype and math.prod(ours.shape) == math.prod(theirs.shape)


def _row_shape(role: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Make a reward of one value a scalar, and an action of one value a vector."""
    return (() if role == "reward" else (1,)) if math.prod(shape) == 1 else shape


def _join(role: str, parts: list[Array]) -> Array:
    rows = parts[0] if len(parts) == 1 else np.hstack([p.reshape(len(p), -1) for p in parts])
    return rows.reshape(len(rows), *_row_shape(role, rows.shape[1:]))


def _texts(candidates: list[Array]) -> list[str]:
    """Give the first of some instruction columns that is not empty. Numbers are UTF-8 bytes."""
    texts: list[str] = []
    for rows in candidates:
        if rows.dtype == object:
            texts = [str(text or "") for text in rows.reshape(len(rows), -1)[:, 0]]
        elif rows.ndim > 1 and ((rows >= 0) & (rows < 256)).all():
            encoded = (row.tobytes().rstrip(b"\0") for row in rows.astype(np.uint8))
            texts = [row.decode(errors="replace") for row in encoded]
        if any(texts):
            break
    return texts


def _as_label(name: str, value: Any) -> tuple[Any, bool]:
    """Convert a stored value to the label `name`, or None. Also tell whether that was exact."""
    value = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
    if name in ("task", "instruction", "split"):
        return (value, True) if isinstance(value, str) else (None, value is None)
    if not isinstance(value, int | float) or not math.isfinite(value):
        return None, value is None
    label = int(value) if name == "seed" else bool(value)
    return (label, True) if label == value else (None, False)
