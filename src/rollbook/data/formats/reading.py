"""What the readers of outside formats share: making episodes of columns."""

import functools
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.errors import DataError, UsageError
from rollbook.core.feature import TEXT, Feature, Features
from rollbook.core.lazy import fits_one_piece, lazy_rows
from rollbook.core.names import Aliased
from rollbook.data.fields import Fields
from rollbook.data.findings import Finding
from rollbook.data.formats import kinds
from rollbook.data.formats.columns import (
    LABELS,
    OWN_NAMES,
    Column,
    as_said,
    by_convention,
    from_json,
    joined,
    named_apart,
    plain,
)
from rollbook.data.formats.notes import Notes, as_rate
from rollbook.data.formats.refusals import pointer_message
from rollbook.data.images import decode_images, decode_numbers
from rollbook.data.tidying import as_array

Statistics = Mapping[str, Mapping[str, Any]]  # by field, then `mean`, `std`, `min` and `max`
_SAMPLE = slice(0, 16)
# What libraries raise for a damaged file. pyarrow's and h5py's errors extend these.
_FAULTS = (OSError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RuntimeError)


class ColumnDataset(Dataset):
    """A reader lists its columns, hands them to `_adopt`, and reads them when asked."""

    checks: tuple[str, ...] = ()  # that `faults` makes
    damage: Sequence[Finding] = ()  # what was found on opening; the rest can still be read

    @abstractmethod
    def _values(self, index: int, columns: Sequence[Column]) -> dict[str, Array]:
        """Read an episode's rows of these columns, by key, but for any extras that it lacks."""

    @abstractmethod
    def _pictures(self, index: int, column: Column, rows: slice) -> Array | list[bytes]:
        """Read some rows of a camera as they are stored."""

    @abstractmethod
    def _extent(self, index: int, values: Mapping[str, Array]) -> tuple[int, bool]:
        """Give the number of an episode's actions, and whether an observation follows the last."""

    def _about(self, index: int) -> dict[str, Any]:
        """Give an episode's single values by key."""
        return {}

    def _observed_rows(self, index: int, column: Column, rows: slice) -> Array:
        """Read some rows of an observation. A reader that can should read no more than those."""
        return self._record(index).observations[column.name][rows]

    def _is_bgr(self, index: int, column: Column) -> bool:
        """Tell whether the layout's writer stores this camera with red and blue swapped."""
        return False

    def faults(self, index: int, episode: Episode) -> Iterator[Finding]:
        """Find where the files contradict themselves in an episode."""
        return iter(())

    def stated_statistics(self, index: int | None) -> Statistics:
        """Give the figures that the files claim for an episode, or for all."""
        return {}

    def _adopt(self, found: Sequence[Column], notes: Notes | None, fields: Fields | None) -> None:
        """Settle each column's part: as the user says, or the notes, or else the usual names."""
        self.has_notes = bool(notes and notes.steps)
        self._notes = notes = notes or Notes()
        by_key = {each.key: each for each in found}
        noted = [each for each in notes.steps if _still_fits(each, by_key.get(each.key))]
        noted = [each._replace(is_encoded=by_key[each.key].is_encoded) for each in noted]
        known = {*notes.derived, *(each.key for each in noted)}
        columns = by_convention(noted, [each for each in found if each.key not in known])
        if fields:
            columns = as_said(columns, fields)
        columns = named_apart(columns)
        self.columns = [each for each in columns if each.role != "camera"]
        self._cameras = {each.name: each for each in columns if each.role == "camera"}
        self.cameras = tuple(self._cameras)
        self._channels = fields.channels if fields else None
        self._is_action_next = bool(fields and fields.action_row)
        self._translucent: dict[str, bool] = {}
        self._spans: dict[str, tuple[tuple[int, int], bool]] = {}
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
        """What the files state. A picture's size is read, since they give its axes in any order."""
        found: dict[str, Feature] = {}
        for each in self.columns:
            if each.role in ("observation", "extra"):
                found[each.name] = replace(each.feature, is_extra=each.role == "extra")
        for role in OWN_NAMES:
            if parts := [each for each in self.columns if each.role == role]:
                feature = parts[0].feature if len(parts) == 1 else joined(parts)
                shape = _row_shape(role, feature.shape)
                found[role] = replace(feature, kind="vector", shape=shape, is_extra=False)
        for name, each in self._cameras.items():
            size = self._first_frames(name).shape[1:3]
            found[name] = Feature.image(each.feature.camera or name, *size)
        return Aliased(found | {"instruction": found.get("instruction", TEXT)}, self.aliases)

    @property
    def losses(self) -> Sequence[str]:
        """The fields that are not read, and the cameras that lose fractions or transparency."""
        floats = (n for n, each in self._cameras.items() if each.feature.dtype.kind == "f")
        rounded = [name for name in floats if not self._span(name)[1]]
        return [
            *self.left_out,
            *(f"the fractions of the float image {name}" for name in rounded),
            *(f"the alpha channel of {name}" for name in self._cameras if self._uses_alpha(name)),
        ]

    def encoding(self, camera: str) -> str | None:
        """Tell whether `images` gives a camera's."""
        column = self._cameras.get(camera)
        is_copyable = column and column.is_encoded and not self._swaps_channels(0, column)
        return "images" if is_copyable else None

    def rows(self, index: int, name: str, start: int, stop: int) -> Array:
        """Read rows `start:stop` of a camera or an observation of episode `index`."""
        observed = {each.name: each for each in self.columns if each.role == "observation"}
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

    def images(self, index: int, camera: str, rows: slice = slice(None)) -> list[bytes]:
        """Give some `rows` of an episode's JPEG or PNG pictures, as they are stored."""
        return list(self._pictures(index, self._cameras[camera], rows))

    def _record(self, index: int) -> Episode:
        with blaming(self.path, index):
            values = self._values(index, self.columns)
            steps, has_final = self._extent(index, values)
            if self._is_action_next:
                values, steps, has_final = self._with_next_actions(values, steps, has_final)
            parts: dict[str, dict[str, Array]] = {each.role: {} for each in self.columns}
            for each in self.columns:
                if each.role == "extra" and each.key not in values:
                    continue
                rows = as_array(values[each.key])
                rows = rows[: steps if each.is_per_action else steps + has_final]
                if len(rows) < steps + (has_final and each.role == "observation"):
                    raise ValueError(f"{each.key} has {len(rows)} rows for {steps} steps")
                rows = _shaped(rows, each.feature)
                parts[each.role][each.key if each.role in OWN_NAMES else each.name] = rows
            labels, metadata = self._sort(self._about(index))
            own = {
                role: _join(role, [*parts[role].values()]) for role in OWN_NAMES if role in parts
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
    ) -> tuple[dict[str, Array], int, bool]:
        """Pair each observation with the action and reward of the next row.

        The first action has no observation, and the last observation becomes the final one.
        Returns the values, the number of actions, and that there is a final observation.
        """
        if has_final:
            raise UsageError(
                f"fields: {self.path} has an observation after its last action, "
                "so its actions are in place; leave out action_row"
            )
        if steps < 2:
            raise ValueError("it has one row, and action_row=next needs two")
        keys = {each.key for each in self.columns if each.is_per_action} & values.keys()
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
                span, is_exact = self._span(camera)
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
                first = kinds.to_bytes(first, self._span(camera)[0])
            self._translucent[camera] = kinds.has_alpha(first) and not kinds.is_opaque(first)
        return self._translucent[camera]

    def _span(self, camera: str) -> tuple[tuple[int, int], bool]:
        """Give the range of a float camera's first frames, and whether 8 bits hold them."""
        if camera not in self._spans:
            first = np.asarray(self._pictures(0, self._cameras[camera], _SAMPLE))
            span = kinds.float_range(first) or (0, 255)
            self._spans[camera] = span, kinds.is_whole_levels(first, span)
        return self._spans[camera]

    def _sort(self, about: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Part an episode's single values into its labels and its metadata."""
        noted = {each.key: each for each in self._notes.whole}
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
                for name, each in from_json(value).items():
                    is_label = name[1:] in LABELS and name[0] == "."
                    (labels if is_label else metadata)[name[is_label:]] = each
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


def is_read_in_pieces(column: Column, shape: tuple[int, ...]) -> bool:
    """Tell whether an episode's rows, of this `shape`, are pictures or clouds too many to hold."""
    is_field = column.role in ("observation", "extra") and column.feature.kind != "text"
    return is_field and len(shape) > 2 and not fits_one_piece(shape, column.feature.dtype)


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
    """Make one reward a number, and one action a row."""
    return (() if role == "reward" else (1,)) if math.prod(shape) == 1 else shape


def _join(role: str, parts: list[Array]) -> Array:
    rows = parts[0] if len(parts) == 1 else np.hstack([p.reshape(len(p), -1) for p in parts])
    return rows.reshape(len(rows), *_row_shape(role, rows.shape[1:]))


def _texts(candidates: list[Array]) -> list[str]:
    """Give the first that is not empty. Numbers are UTF-8 bytes, padded with zeros."""
    texts: list[str] = []
    for rows in candidates:
        if rows.dtype == object:
            texts = [str(each or "") for each in rows.reshape(len(rows), -1)[:, 0]]
        elif rows.ndim > 1 and ((rows >= 0) & (rows < 256)).all():
            spelt = (row.tobytes().rstrip(b"\0") for row in rows.astype(np.uint8))
            texts = [each.decode(errors="replace") for each in spelt]
        if any(texts):
            break
    return texts


def _as_label(name: str, value: Any) -> tuple[Any, bool]:
    """Give a label, if the value makes one, and whether that says all that the value does."""
    value = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
    if name in ("task", "instruction", "split"):
        return (value, True) if isinstance(value, str) else (None, value is None)
    if not isinstance(value, int | float) or not math.isfinite(value):
        return None, value is None
    label = int(value) if name == "seed" else bool(value)
    return (label, True) if label == value else (None, False)
