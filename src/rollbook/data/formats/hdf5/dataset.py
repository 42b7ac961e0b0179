"""Read the episodes of one or more files, in whichever `Layout` they have."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.display import printable
from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.errors import DataError
from rollbook.core.lazy import is_lazy
from rollbook.data.fields import Fields
from rollbook.data.findings import Finding
from rollbook.data.formats.columns import LABELS, Column, plain, to_json
from rollbook.data.formats.hdf5 import files, instructions
from rollbook.data.formats.hdf5.finding import companions
from rollbook.data.formats.hdf5.layout import Arrays, GroupLayout, Layout
from rollbook.data.formats.hdf5.survey import Survey, follows
from rollbook.data.formats.reading import ColumnDataset, StepValues, blaming
from rollbook.data.images import decode_numbers

_SURVEYED, _MOST_TRIED = 8, 20  # episodes


class LayoutDataset(ColumnDataset):
    """The base of the HDF5 and Minari readers, which pass layouts to `_adopt_layouts`."""

    checks = ("lengths",)

    def _adopt_layouts(self, layouts: Sequence[Layout], fields: Fields | None) -> None:
        """Take the episodes of `layouts` in order. The first that can be read sets the fields."""
        self._layouts = layouts
        self._starts = [0, *itertools.accumulate(map(len, layouts))]
        self._latest: tuple[int, Arrays, int] = (-1, {}, 0)
        self._optional: set[str] = set()  # the extras that an episode may lack
        self._read_descriptions()
        first, self._survey = self._survey_episodes()
        with self._blaming(first):
            found = self._survey.columns()
            attributes = self._single_values(first)
        unread = dict.fromkeys(name for layout in layouts for name in layout.left_out)
        self.left_out = [*self._survey.left_out, *unread]
        self._pictorial = {
            c.key for c in found if c.feature.kind in ("image", "depth", "segmentation")
        }
        self._instruction_places: Sequence[str] = instructions.PLACES
        place, stated = fields and fields.instruction, {**self.metadata, **attributes}
        if fields and place and instructions.instruction_in(stated, [place]):
            self._instruction_places = [place]
            fields = fields.model_copy(update={"instruction": None})
        self._adopt(found, layouts[0].notes, fields)
        needed = {column.key for column in self.columns if column.role != "extra"}
        self._optional = {column.key for column in self.columns} & self._survey.optional - needed

    def __len__(self) -> int:
        return self._starts[-1]

    def episode_name(self, index: int) -> str:
        """Name an episode's group, and its file if there are several."""
        layout, number = self._place(index)
        group = layout.episode_name(number) if isinstance(layout, GroupLayout) else ""
        file = layout.path.name if len(self._layouts) > 1 else ""
        return printable("/".join(filter(None, (file, group))))

    def files_beside(self) -> Sequence[Path]:
        """List the JSON files outside its `path` that hold its labels."""
        return list(companions(self.path))

    def encoding(self, camera: str) -> str | None:
        """Give `images` if a camera's files can be copied, which upside-down ones cannot."""
        is_turned = any(layout.is_upside_down for layout in self._layouts)
        has_both_orders = len({layout.has_bgr_images for layout in self._layouts}) > 1
        return None if is_turned or has_both_orders else super().encoding(camera)

    def faults(self, index: int, episode: Episode) -> Iterator[Finding]:
        """Find arrays whose rows are not the steps, and what the layout itself finds."""
        layout, number = self._place(index)
        with blaming(layout.path, index):
            arrays, steps = self._arrays(index)
            for key in filter(arrays.__contains__, self._survey.misfits):
                if (rows := arrays[key].shape[0]) not in (steps, steps + self._survey.has_final):
                    message = f"{key} has {rows} rows for {steps} steps"
                    yield Finding("lengths", "error", message, index, field=key)
            for key in sorted(self._irregular_keys(arrays, steps)):
                found = f"has the shape {arrays[key].shape}" if key in arrays else "is missing"
                message = f"{key} {found}, and in other episodes it has a row for each step"
                yield Finding("lengths", "warning", message, index, field=key)
            yield from layout.faults(number, index)

    def _values(self, index: int) -> StepValues:
        with self._blaming(index):
            arrays, steps = self._arrays(index)
            self._check_arrays(index, arrays, steps)
            irregular = self._irregular_keys(arrays, steps)
            values = {}
            for column in (column for column in self.columns if column.key not in irregular):
                row = column.feature.shape if column.is_encoded else arrays[column.key].shape[1:]
                shape = (self._count_rows(arrays, column), *row)
                values[column.key] = self._all_rows(index, column, shape)
            for key, later in self._survey.next_keys.items():
                is_short = key in values and not is_lazy(values[key])
                if is_short and not follows(arrays[key], arrays[later]):
                    raise ValueError(f"{later} is not {key} a step later, as it was at first")
        return values, steps, self._survey.has_final

    def _observed_rows(self, index: int, column: Column, rows: slice) -> Array:
        with self._blaming(index):
            stored = self._pictures(index, column, rows)
            numbers = decode_numbers(stored) if isinstance(stored, list) else stored
        if not (self._place(index)[0].is_upside_down and column.key in self._pictorial):
            return numbers
        has_channels_first = numbers.ndim == 4 and numbers.shape[1] in (1, 3)
        return np.flip(numbers, 2 if has_channels_first else 1).copy()

    def _pictures(self, index: int, column: Column, rows: slice) -> Array | list[bytes]:
        """Read a column's rows as they are stored, and the final observation from `next_obs`."""
        with self._blaming(index):
            arrays = self._arrays_of(index, column)
            array, later = arrays[column.key], self._survey.next_keys.get(column.key)
            start, stop, _ = rows.indices(self._count_rows(arrays, column))
            count = array.shape[0]
            parts = [files.read(array, slice(start, min(stop, count)))]
            if later and start <= count < stop:
                parts.append(files.read(arrays[later], slice(count - 1, count)))
            if column.is_encoded:
                return [file for part in parts for file in files.as_files(part)]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        frames = super()._frames(index, camera, rows)
        return frames[:, ::-1].copy() if self._place(index)[0].is_upside_down else frames

    def _stored_as(self, index: int, column: Column) -> object:
        layout, number = self._place(index)
        how = [layout.is_upside_down, self._survey.next_keys.get(column.key)]
        # A single file of many episodes changes whenever one is added.
        if layout.path.is_file() and (len(self._layouts) > 1 or len(layout) == 1):
            return [how, self.file_digests.of(layout.path), number, column.key]
        if not column.is_encoded:
            return None
        count = self._count_rows(self._arrays_of(index, column), column)
        return [how, self._digests_of_images(index, column, count)]

    def _is_bgr(self, index: int, column: Column) -> bool:
        return column.is_encoded and self._place(index)[0].has_bgr_images

    def _about(self, index: int) -> dict[str, Any]:
        with self._blaming(index):
            about = self._single_values(index)
        if self.has_notes and self._instruction_places is instructions.PLACES:
            return about
        places = self._instruction_places
        text = instructions.instruction_in(about, places)
        if plain(stated := about.get("instruction", text)) not in (text, [text], ""):
            about["stated_instruction"] = stated
        return about | {"instruction": text or instructions.instruction_in(self.metadata, places)}

    def _blaming(self, index: int) -> AbstractContextManager[Path]:
        return blaming(self._place(index)[0].path, index)

    def _place(self, index: int) -> tuple[Layout, int]:
        """Give an episode's file, and its number there."""
        file = bisect.bisect_right(self._starts, index) - 1
        return self._layouts[file], index - self._starts[file]

    def _arrays(self, index: int) -> tuple[Arrays, int]:
        """Give an episode's arrays, and the number of its steps."""
        latest, arrays, steps = self._latest  # one read, since another thread may replace it
        if latest != index:
            layout, number = self._place(index)
            if not (steps := layout.steps(arrays := layout.arrays(number))):
                raise ValueError("it has no steps")
            self._latest = index, arrays, steps
        return arrays, steps

    def _arrays_of(self, index: int, column: Column) -> Arrays:
        """Give only the arrays that hold a column, which is quicker than listing all."""
        latest, arrays, _ = self._latest
        if latest == index:
            return arrays
        layout, number = self._place(index)
        keys = filter(None, (column.key, self._survey.next_keys.get(column.key)))
        return {key: layout.array(number, key) for key in keys}

    def _count_rows(self, arrays: Arrays, column: Column) -> int:
        stored = arrays[column.key].shape[0]
        if column.key in self._survey.next_keys:
            return stored + 1
        return stored if self._survey.has_final else stored - self._survey.surplus[column.key]

    def _check_arrays(self, index: int, arrays: Arrays, steps: int) -> None:
        """Refuse an episode whose arrays do not fit those of the first, or its own steps."""
        survey, more = self._survey, arrays.keys() - self._survey.keys
        observed = self._place(index)[0].observed(arrays)
        for key in sorted(more):
            if key in observed or not files.is_small(arrays[key]):
                raise ValueError(f"it has {key}, which the first episode lacks")
        keys = [column.key for column in (*self._cameras.values(), *self.columns)]
        irregular = self._irregular_keys(arrays, steps)
        for key in (key for key in (*keys, *survey.next_keys.values()) if key not in irregular):
            (rows,) = (arrays[key].shape or (0,))[:1]
            if key in survey.observed or key in survey.next_keys.values():
                is_right = rows - steps == survey.surplus[key]
            else:
                is_right = rows in (steps, steps + survey.has_final)
            if not is_right:
                raise ValueError(f"{key} has {rows} rows for {steps} steps")

    def _irregular_keys(self, arrays: Arrays, steps: int) -> set[str]:
        """Name the optional fields that an episode lacks, or has with another number of rows."""
        counts = ((steps,), (steps + self._survey.has_final,))
        return {
            key
            for key in self._optional
            if key not in arrays or (arrays[key].shape or ())[:1] not in counts
        }

    def _single_values(self, index: int) -> dict[str, Any]:
        """Gather an episode's single values from its file, small arrays and attributes."""
        (layout, number), (arrays, steps) = self._place(index), self._arrays(index)
        about = {key: layout.metadata[key] for key in layout.metadata.keys() - self.metadata.keys()}
        about = dict(sorted(about.items()))
        if len(self._layouts) > 1:
            about |= {"file": layout.path.name, "task": layout.task}
        constants = {*self._survey.constants, *(arrays.keys() - self._survey.keys)}
        constants |= self._irregular_keys(arrays, steps)
        stored = {key: files.read(array) for key, array in arrays.items() if key in constants}
        attributes = layout.attributes(number)
        # An attribute that a layout derived from an array, such as `success`, stands for it.
        return (
            about
            | attributes
            | {k: v for k, v in stored.items() if not (k in attributes and k in LABELS)}
        )

    def _read_descriptions(self) -> None:
        """Keep as the dataset's the values that all files share, and join the splits."""
        first, *others = layouts = self._layouts
        self.metadata = {
            key: plain(value)
            for key, value in first.metadata.items()
            if all(to_json(other.metadata.get(key)) == to_json(value) for other in others)
        }
        for name in ("task", "fps", "robot_type"):
            if all(getattr(other, name) == getattr(first, name) for other in others):
                setattr(self, name, getattr(first, name))
        if any(layout.splits for layout in layouts):
            self.splits = [
                s for layout in layouts for s in layout.splits or ["train"] * len(layout)
            ]

    def _survey_episodes(self) -> tuple[int, Survey]:
        """Give the index of the first episode that can be read, and the survey from there on."""
        found: dict[int, tuple[Arrays, int]] = {}
        failure = None
        for index in range(min(len(self), _MOST_TRIED)):
            try:
                with self._blaming(index):
                    found[index] = self._arrays(index)
            except DataError as error:
                failure = failure or error
            if len(found) == _SURVEYED:
                break
        if not found:
            raise failure or DataError(f"{self.path} has no episodes")
        layout, _ = self._place(first := min(found))
        with blaming(layout.path, first):
            return first, Survey(layout, [*found.values()])
