"""Write episodes as one zarr buffer with channels-last images."""

import json
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.artifacts.kept_work import Found, KeptWork
from rollbook.artifacts.staging import link_tree
from rollbook.core.documents import write_json
from rollbook.core.episode import Array, Episode
from rollbook.data.formats.columns import Column
from rollbook.data.formats.notes import place as place_columns
from rollbook.data.formats.store.growing import MAX_CHUNK_FRAMES, MAX_CHUNK_ROWS, GrowingArray
from rollbook.data.formats.store.layout import FORMAT_VERSION, LAYOUT_NAMES, OF_SPECIAL_FRAMES
from rollbook.data.formats.store.reader import Store
from rollbook.data.formats.store.writer import StoreWriter
from rollbook.data.formats.stream import EpisodeStream

_MOST_TABLE_BYTES = 2**20  # every zarr reader parses the attributes whole
_KEPT = "buffer"  # the key of the work that lists its episodes
_LAYOUT = {"image_layout": LAYOUT_NAMES["hwc"]}


def export_zarr(episodes: EpisodeStream, out: Path) -> None:
    """Write a buffer. A single store stays a store, which can still be simulated again."""
    store, *others = episodes.datasets
    episodes.needs_equal_endings = True
    keys = [episodes.key_of([place]) for place in episodes.places()] if episodes.work else []
    if isinstance(store, Store) and not others:
        found, same = _shared_start(episodes.work, keys)
        if found:
            link_tree(found.folder, out)
        writer = StoreWriter(out, "hwc", keep=same)
        for place in episodes.places():
            if place.position < same:
                episodes.read(place, cameras=())  # for the statistics
            else:
                split = place.split if store.splits else None
                episode = replace(episodes.read(place), split=split)
                writer.add(episode, with_origin=store.keeps_origins)
                del episode  # or it would stay in memory while the next is read
        kept = {k: v for k, v in store.attributes.items() if k not in OF_SPECIAL_FRAMES}
        writer.finish(kept | _LAYOUT)
        episodes.work.keep(_KEPT, keys, ["data", "final", "meta", ".zattrs", ".zgroup"])
    else:
        write_buffer(episodes, out, keys, with_splits=True)
    episodes.statistics.write(out)


def write_buffer(
    episodes: EpisodeStream, out: Path, keys: Sequence[str], *, with_splits: bool
) -> list[Column]:
    """Write `data/`, `final/` and `meta/`, and give the columns of the first two.

    `keys` names each episode as it is to be written, if work is kept. The chunks of those that the
    earlier buffer started with too are linked.

    A label such as the instruction is an index into a list in the attributes. Where that list
    would be long, the label's array holds the texts themselves.
    """
    episodes.needs_equal_endings = True
    steps = place_columns(episodes.step_columns(with_instruction=True), lambda column: column.name)
    whole = episodes.episode_columns(reserved=["episode_ends"])
    names = ("instruction", "task", "split") if with_splits else ("instruction", "task")
    labels: dict[str, dict[str, int]] = {name: {} for name in names}
    indices: dict[str, list[int]] = {name: [] for name in labels}
    arrays, rows_so_far = _Arrays(out), 0
    found, same = _shared_start(episodes.work, keys)
    for place in episodes.places():
        episode = episodes.read(place, cameras=() if place.position < same else None)
        rows_so_far += len(episode)
        if place.position >= same:
            arrays.append_steps(episode, steps)
        elif found and place.position == same - 1:
            arrays.take_over(found.folder, {"data": rows_so_far, "final": same})
        for name, texts in labels.items():
            indices[name].append(texts.setdefault(getattr(episode, name), len(texts)))
        arrays.append("meta/episode_ends", np.array([rows_so_far], np.int64))
        for column in whole:
            arrays.append(f"meta/{column.key}", column.of(episode)[None])
        del episode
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
    episodes.work.keep(
        _KEPT, keys, [group for group in ("data", "final") if (out / group).exists()]
    )
    return steps


def _shared_start(work: KeptWork, keys: Sequence[str]) -> tuple[Found | None, int]:
    """Find the earlier buffer, and count the episodes that this one starts with too."""
    found = work.find(_KEPT)
    same = sum(takewhile(bool, map(operator.eq, keys, found.value))) if found else 0
    return found if same else None, same


class _Arrays:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._arrays: dict[str, GrowingArray] = {}

    def append(self, name: str, rows: Array, most_rows: int = MAX_CHUNK_ROWS) -> None:
        if name not in self._arrays:
            self._arrays[name] = GrowingArray.create(self._root / name, rows, most_rows)
            for group in Path(name).parents:
                if not (self._root / group / ".zgroup").exists():  # or it may be a link
                    write_json(self._root / group / ".zgroup", {"zarr_format": 2})
        self._arrays[name].append(rows)

    def append_steps(self, episode: Episode, columns: Sequence[Column]) -> None:
        for column in columns:
            rows = column.of(episode)
            most = MAX_CHUNK_FRAMES if column.role == "camera" else MAX_CHUNK_ROWS
            self.append(f"data/{column.key}", rows[: len(episode)], most)
            if len(rows) > len(episode):
                self.append(f"final/{column.key}", rows[-1:], most)

    def take_over(self, earlier: Path, rows: Mapping[str, int]) -> None:
        """Start with the first `rows` of each array in some groups of another buffer."""
        for group in filter(lambda group: (earlier / group).exists(), rows):
            link_tree(earlier / group, self._root / group)
            for header in self._root.glob(f"{group}/**/.zarray"):
                name = header.parent.relative_to(self._root).as_posix()
                self._arrays[name] = GrowingArray.reopen(header.parent, rows[group])

    def finish(self) -> None:
        for array in self._arrays.values():
            array.finish()
