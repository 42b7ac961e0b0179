"""Write episodes as one zarr buffer with channels-last images."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.documents import write_json
from rollbook.core.episode import Array
from rollbook.data.formats.notes import place
from rollbook.data.formats.store.growing import MAX_CHUNK_FRAMES, MAX_CHUNK_ROWS, GrowingArray
from rollbook.data.formats.store.layout import FORMAT_VERSION, LAYOUT_NAMES, OF_SPECIAL_FRAMES
from rollbook.data.formats.store.reader import Store
from rollbook.data.formats.store.writer import StoreWriter
from rollbook.data.formats.stream import EpisodeStream

_MOST_TABLE_BYTES = 2**20  # every zarr reader parses the attributes whole
_LAYOUT = {"image_layout": LAYOUT_NAMES["hwc"]}


def export_zarr(episodes: EpisodeStream, out: Path) -> None:
    """Write a buffer. A single store stays a store, which can still be simulated again."""
    store, *others = episodes.datasets
    if isinstance(store, Store) and not others:
        writer = StoreWriter(out, "hwc")
        for episode in episodes:
            split = episode.split if store.splits else None
            writer.add(replace(episode, split=split), with_origin=store.keeps_origins)
            del episode  # or it would stay in memory while the next is read
        kept = {k: v for k, v in store.attributes.items() if k not in OF_SPECIAL_FRAMES}
        writer.finish(kept | _LAYOUT)
    else:
        write_buffer(episodes, out, with_splits=True)
    episodes.statistics.write(out)


def write_buffer(episodes: EpisodeStream, out: Path, *, with_splits: bool) -> None:
    """Write `data/`, `final/` and `meta/`.

    A label such as the instruction is an index into a list in the attributes. Where that list
    would be long, the label's array holds the texts themselves.
    """
    episodes.needs_equal_endings = True
    steps = place(episodes.step_columns(with_instruction=True), lambda column: column.name)
    whole = episodes.episode_columns(reserved=["episode_ends"])
    names = ("instruction", "task", "split") if with_splits else ("instruction", "task")
    labels: dict[str, dict[str, int]] = {name: {} for name in names}
    indices: dict[str, list[int]] = {name: [] for name in labels}
    arrays, rows_so_far = _Arrays(out), 0
    for episode in episodes:
        for column in steps:
            rows = column.of(episode)
            most = MAX_CHUNK_FRAMES if column.role == "camera" else MAX_CHUNK_ROWS
            arrays.append(f"data/{column.key}", rows[: len(episode)], most)
            if len(rows) > len(episode):
                arrays.append(f"final/{column.key}", rows[-1:], most)
        rows_so_far += len(episode)
        for name, texts in labels.items():
            indices[name].append(texts.setdefault(getattr(episode, name), len(texts)))
        arrays.append("meta/episode_ends", np.array([rows_so_far], np.int64))
        for column in whole:
            arrays.append(f"meta/{column.key}", column.of(episode)[None])
        del episode, rows
    tables = {name: list(texts) for name, texts in labels.items()}
    for name in labels:
        rows = np.array(indices[name], np.int64)
        if len(json.dumps(tables[name], indent=4)) > _MOST_TABLE_BYTES:
            rows = np.array(tables.pop(name), object)[rows]
        arrays.append(f"meta/{name}", rows)
    arrays.finish()
    is_zarr = all(dataset.format == "zarr" for dataset in episodes.datasets)
    kept = {
        k: v for k, v in episodes.merge.metadata.items() if is_zarr and isinstance(v, str | int)
    }
    cameras = (column.key for column in steps if column.role == "camera")
    attributes: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "kind": "buffer",
        "cameras": {key: {"index": index} for index, key in enumerate(cameras)},
        "description": next(iter(labels["instruction"])),
        **{f"{name}s": texts for name, texts in tables.items()},
        **({"fps": episodes.merge.fps} if episodes.merge.fps else {}),
    }
    write_json(out / ".zattrs", kept | attributes | _LAYOUT)
    episodes.notes(steps, whole).write(out)


class _Arrays:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._arrays: dict[str, GrowingArray] = {}

    def append(self, name: str, rows: Array, most_rows: int = MAX_CHUNK_ROWS) -> None:
        if name not in self._arrays:
            self._arrays[name] = GrowingArray.create(self._root / name, rows, most_rows)
            for group in Path(name).parents:
                write_json(self._root / group / ".zgroup", {"zarr_format": 2})
        self._arrays[name].append(rows)

    def finish(self) -> None:
        for array in self._arrays.values():
            array.finish()
