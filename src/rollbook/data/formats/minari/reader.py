"""Read a Minari dataset of version 0.3 or later, without importing anything that it names."""

import functools
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError, shorten
from rollbook.core.names import plain_name
from rollbook.data.fields import Fields
from rollbook.data.formats.columns import plain
from rollbook.data.formats.hdf5 import files
from rollbook.data.formats.hdf5.dataset import LayoutDataset
from rollbook.data.formats.hdf5.opening import open_file
from rollbook.data.formats.minari import spaces
from rollbook.data.formats.minari.declaration import DATA_FILE, METADATA_FILE
from rollbook.data.formats.minari.layouts import MinariGroups, MinariLayout
from rollbook.data.formats.notes import read_notes
from rollbook.data.formats.reading import blaming

_OWN_KEYS = (
    *("total_episodes", "total_steps", "data_format", "jpeg_encoding", "dataset_size"),
    *("observation_space", "action_space", "minari_version", "dataset_id"),
)


class MinariFolder(LayoutDataset):
    """The dataset's folder, or its `data/`. Its `metadata` keep the two spaces as JSON."""

    def __init__(self, path: Path, fields: Fields | None = None) -> None:
        is_inner = any((path / name).exists() for name in (METADATA_FILE, DATA_FILE))
        folder = path if is_inner and not (path / "data").is_dir() else path / "data"
        self.path, self.name = path, plain_name(folder.resolve().parent.name)
        layout, stated = _open(folder)
        layout.notes = read_notes(folder)
        metadata = {key: value for key, value in stated.items() if key not in _OWN_KEYS}
        layout.leaves = {}
        for key, name in spaces.SPACE_KEYS.items():
            with suppress(*spaces.UNUSABLE):
                text = spaces.compact(stated[name])
                layout.leaves = {**layout.leaves, **spaces.leaves(json.loads(text), key)}
                # In rollbook's own export, the notes keep the source's spaces.
                metadata |= {} if layout.notes else {name: text}
        layout.metadata = metadata
        with suppress(*spaces.UNUSABLE):
            layout.task = str(json.loads(stated["env_spec"])["id"])
        with blaming(layout.path):
            if len(layout) and "split" in layout.stated(0):
                splits = (layout.stated(number).get("split") for number in range(len(layout)))
                layout.splits = [str(plain(split)) for split in splits]
        self._adopt_layouts([layout], fields)
        if (total := stated.get("total_episodes", len(self))) != len(self):
            self.damage = [f"{layout.path} has {len(self)} episodes, and its metadata give {total}"]


def _open(folder: Path) -> tuple[MinariLayout, dict[str, Any]]:
    """Give a dataset's storage and its metadata, which until Minari 0.5 were HDF5 attributes."""
    stated: dict[str, Any] = {}
    if (folder / METADATA_FILE).is_file():
        with blaming(folder / METADATA_FILE) as file:
            stated = dict(read_json(file, DataError, MAX_BYTES))
    storage = stated.get("data_format", "hdf5")
    if storage in ("arrow", "parquet"):
        from rollbook.data.formats.minari.tables import MinariTables

        with blaming(folder):
            return MinariTables(folder, storage), stated
    if storage != "hdf5":
        raise DataError(
            f"{folder} is stored as {shorten(storage)}; expected hdf5, arrow or parquet"
        )
    with blaming(folder / DATA_FILE) as file:
        opener = functools.lru_cache(1)(open_file)
        attributes = files.attributes_of(opener(file)) if not stated else {}
        return MinariGroups(file, opener), stated | {k: plain(v) for k, v in attributes.items()}
