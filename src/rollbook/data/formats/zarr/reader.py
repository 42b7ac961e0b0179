"""Read zarr buffers: `data/<any key>` and `meta/episode_ends`.

That is Diffusion Policy's layout, and UMI's, and the legacy collector's.
"""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.dataset import MAX_EPISODES
from rollbook.core.documents import read_json
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError
from rollbook.core.names import plain_name
from rollbook.core.registry import TASKS
from rollbook.data.fields import Fields
from rollbook.data.findings import Finding
from rollbook.data.formats.columns import Column, StepRole, plain
from rollbook.data.formats.kinds import guess
from rollbook.data.formats.notes import as_rate, read_notes
from rollbook.data.formats.reading import MOST_CONSTANT_VALUES, ColumnDataset, StepValues
from rollbook.data.formats.store.arrays import (
    MAX_CHUNK_BYTES,
    Folder,
    StoredArray,
    UnreadableError,
    read_observed,
)
from rollbook.data.formats.store.layout import read_attributes
from rollbook.data.formats.zarr.lost_chunks import check_chunks

_ENDS = "meta/episode_ends"
_ENDS_HEADERS = (f"{_ENDS}/.zarray", f"{_ENDS}/zarr.json")
_INSTRUCTIONS = ("instruction", "language_instruction")
_TABLES = {"instruction": "instructions", "task": "tasks", "split": "splits"}  # in the attributes
_OWN_ATTRIBUTES = (
    *("format_version", "kind", "cameras", "features", "labels", "image_layout", "fps"),
    *("description", *_TABLES.values()),
)
_DEEPEST = 8


class Buffer(ColumnDataset):
    """A folder or a zip file in zarr format 2 or 3."""

    checks = ("lost_chunks",)

    def __init__(self, path: Path, fields: Fields | None = None) -> None:
        self.path = path
        self.name = plain_name(path.resolve().name.removesuffix(".zip").removesuffix(".zarr"))
        self._root = root = _root_of(path)
        self._attributes = attributes = _attributes_of(root)
        if task := TASKS.find(str(attributes.get("env_name", ""))):
            self.task, self.fps, self.name = task.name, task.fps, plain_name(task.name)
        self.fps = as_rate(attributes.get("fps")) or self.fps
        self.metadata = {k: v for k, v in attributes.items() if k not in _OWN_ATTRIBUTES}
        self._bounds = self._read_bounds()
        self.left_out: list[str] = []
        self._steps, self._final, self._meta = self._open_arrays()
        if "split" in self._meta:
            self.splits = [str(self._about(i)["split"] or "train") for i in range(len(self))]
        known = task.features if task else {}
        found = [self._column(key, known.get(key)) for key in self._in_stated_order()]
        self._adopt(found, read_notes(cast(Path, root)), fields)
        observed = [c for c in self.columns if c.role == "observation"] + [*self._cameras.values()]
        self._has_final = bool(self._final) and all(
            column.key in self._final for column in observed
        )
        if not self._has_final:
            self.left_out += [array.name for array in self._final.values()]
            self._final = {}
        self._has_final |= not observed and self._notes.has_final is True

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def faults(self, index: int, episode: Episode) -> Iterator[Finding]:
        """Find chunks that are gone, which zarr would read as zeros."""
        start, stop = map(int, self._bounds[index : index + 2])
        for column in self.columns:
            yield from check_chunks(self._steps[column.key], start, stop, column, episode, index)

    def _values(self, index: int) -> StepValues:
        values, steps = {}, int(self._bounds[index + 1] - self._bounds[index])
        for column in self.columns:
            shape = (steps + (column.key in self._final), *self._steps[column.key].shape[1:])
            values[column.key] = self._all_rows(index, column, shape)
        return values, steps, self._has_final

    def _pictures(self, index: int, column: Column, rows: slice) -> Array:
        steps = self._steps[column.key]
        if steps.shape[0] < self._bounds[index + 1]:
            raise ValueError(f"{steps.name} ends before this episode does")
        return read_observed(steps, self._final.get(column.key), self._bounds, index, rows)

    def _stored_as(self, index: int, column: Column) -> object:
        start, stop = map(int, self._bounds[index : index + 2])
        steps = self._steps[column.key].row_digests(start, stop, self.file_digests)
        final = (
            self._final[column.key].read(index, index + 1) if column.key in self._final else None
        )
        return steps and [steps, final, self._steps[column.key].shape[1:]]

    def _about(self, index: int) -> dict[str, Any]:
        description = self._attributes.get("description")
        about = {key: plain(values[index]) for key, values in self._meta.items()}
        for key, table in _TABLES.items():
            texts, place = self._attributes.get(table), about.get(key)
            if isinstance(texts, list) and isinstance(place, int) and 0 <= place < len(texts):
                about[key] = str(texts[place])
        return {"instruction": description if isinstance(description, str) else ""} | about

    def _keeps_texts(self) -> bool:
        return True

    def _column(self, key: str, known: Any) -> Column:
        array = self._steps[key]
        feature = guess(
            key, array.dtype, array.shape[1:], lambda: array.read(0, min(array.shape[0], 16))
        )
        role: StepRole = "camera" if feature.kind == "image" else "observation"
        if feature.kind == "text":
            first = next((name for name in _INSTRUCTIONS if name in self._steps), None)
            role = "instruction" if key == first else "extra"
        is_known = known and known.kind != "image" and str(known) == str(feature)
        return Column(key, key, role, known if is_known else feature)

    def _read_bounds(self) -> Array:
        ends = StoredArray(self._root, _ENDS)
        if len(ends.shape) != 1 or not 0 < ends.shape[0] <= MAX_EPISODES or ends.dtype == object:
            raise DataError(
                f"{self.path}: {_ENDS} has the shape {ends.shape}; "
                f"expected 1 to {MAX_EPISODES} numbers"
            )
        bounds = np.concatenate([[0], np.nan_to_num(ends.read(0, ends.shape[0])).astype(np.int64)])
        if (np.diff(bounds) < 1).any():
            raise DataError(
                f"{self.path}, episode {np.diff(bounds).argmin()}: {_ENDS} does not rise"
            )
        return bounds

    def _open_arrays(
        self,
    ) -> tuple[dict[str, StoredArray], dict[str, StoredArray], dict[str, Array]]:
        """Open the arrays under `data/` and `final/`, and read those under `meta/`, by key."""
        steps, final = dict[str, StoredArray](), dict[str, StoredArray]()
        meta, constant = {}, {}
        self.damage: list[str] = []
        for name in _array_names(self._root):
            group, _, key = name.partition("/")
            try:
                array = StoredArray(self._root, name, may_be_sparse=True)
            except UnreadableError:
                self.left_out.append(name)
                continue
            rows = {"data": int(self._bounds[-1]), "final": len(self)}.get(group)
            if rows is not None and array.shape[:1] != (rows,):
                count = array.shape[0] if array.shape else 0
                message = f"{self.path}: {name} has {count} rows, and {_ENDS} calls for {rows}"
                self.damage.append(message)
            if name == _ENDS or 0 in array.shape[1:] or (rows and not array.shape):
                continue
            if rows is not None:
                (steps if group == "data" else final)[key] = array
            elif group == "meta" and array.shape[:1] == (len(self),):
                meta[key] = array.read(0, len(self))
            elif np.prod(array.shape) <= MOST_CONSTANT_VALUES:
                constant[name] = plain(array.whole())
            else:
                self.left_out.append(name)
        if not steps:
            raise DataError(f"{self.path} has no arrays of numbers under data/")
        self.metadata = {**self.metadata, **constant}
        self.left_out += [array.name for key, array in final.items() if key not in steps]
        return steps, final, meta

    def _in_stated_order(self) -> list[str]:
        def position(key: str) -> int:
            try:
                return int(self._attributes["cameras"][key]["index"])
            except (LookupError, TypeError, ValueError):
                return len(self._steps)

        return sorted(self._steps, key=position)


def _root_of(path: Path) -> Folder:
    if path.is_dir():
        return path
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise DataError(f"{path} is not a whole zip file: {error}") from None
    if any(member.file_size > MAX_CHUNK_BYTES for member in archive.infolist()):
        raise DataError(f"{path} holds a file above the limit of {MAX_CHUNK_BYTES} bytes")
    # Zipping the folder itself, and not its content, puts everything one level down.
    headers = [name for name in archive.namelist() if name.endswith(_ENDS_HEADERS)]
    headers = sorted({name.rpartition(_ENDS)[0] for name in headers})
    if len(headers) != 1:
        raise DataError(
            f"{path} holds {len(headers)} arrays {_ENDS}; unpack it, if it is no buffer"
        )
    return zipfile.Path(archive, headers[0])


def _attributes_of(root: Folder) -> dict[str, Any]:
    has_file = (root / ".zattrs").is_file()
    attributes = read_attributes(cast(Path, root)) if has_file else _node(root).get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _node(folder: Folder) -> dict[str, Any]:
    """Read the `zarr.json` of a group or an array in format 3, or give nothing."""
    file = folder / "zarr.json"
    node = read_json(cast(Path, file), DataError, MAX_BYTES) if file.is_file() else {}
    return node if isinstance(node, dict) else {}


def _array_names(group: Folder, depth: int = 0) -> list[str]:
    if depth and not ((group / ".zgroup").is_file() or (group / "zarr.json").is_file()):
        return []
    if depth > _DEEPEST:
        raise DataError(f"{group} lies deeper than the limit of {_DEEPEST} groups")
    names = []
    for child in sorted((c for c in group.iterdir() if c.is_dir()), key=lambda c: c.name):
        if (child / ".zarray").is_file() or _node(child).get("node_type") == "array":
            names.append(child.name)
        elif not (
            isinstance(child, Path) and Path(str(group)).resolve().is_relative_to(child.resolve())
        ):
            names += [f"{child.name}/{name}" for name in _array_names(child, depth + 1)]
    return names
