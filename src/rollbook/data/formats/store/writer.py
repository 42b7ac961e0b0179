"""Write a store as a stream, in zarr format 2 so that zarr 2.18 opens it too."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.errors import DataError
from rollbook.core.provenance import PROVENANCE_KEY
from rollbook.data.formats.store.growing import (
    MAX_CHUNK_FRAMES,
    MAX_CHUNK_ROWS,
    GrowingArray,
    remove,
)
from rollbook.data.formats.store.layout import (
    LABEL_NAME,
    LABEL_TYPES,
    SPLIT,
    VIDEOS,
    ImageLayout,
    read_attributes,
    version_of,
    video_path,
)

_GROUPS = ("meta", "final", "data")


class StoreWriter:
    """Appends to a store, holding at most one chunk of each array in memory."""

    def __init__(self, path: Path, layout: ImageLayout = "chw", keep: int = 0) -> None:
        """Start a store at `path`. With `keep`, continue after that many of its episodes."""
        _make_group(path)
        self._path, self._layout = path, layout
        self._arrays: dict[str, GrowingArray] = {}
        self._instructions: dict[str, int] = {}  # each text's index in the attribute
        self.steps = 0
        self.episodes = keep
        if keep:
            self._truncate()

    def add(self, episode: Episode, *, with_origin: bool = False) -> None:
        """Append an episode with its frames. `with_origin` keeps its provenance and its split."""
        count, origin = len(episode), {}
        if with_origin and episode.provenance:
            origin = {PROVENANCE_KEY: episode.provenance.as_text()}
            origin |= {SPLIT: episode.split} if episode.split else {}
        for key, rows in {**episode.observations, **episode.extras}.items():
            self._append(f"data/{key}", rows[:count])
            if episode.has_final:
                self._append(f"final/{key}", rows[count:])
        for camera, frames in episode.frames.items():
            self.add_frames(camera, frames[:count])
            if episode.has_final:
                self.add_frames(camera, frames[count:], final=True)
        for key, rows in episode.per_action.items():
            if rows.size:
                self._append(f"data/{key}", rows)
        self.steps += count
        self.episodes += 1
        self._append("meta/episode_ends", np.array([self.steps], np.int64))
        number = self._instructions.setdefault(episode.instruction, len(self._instructions))
        self._append("meta/instruction", np.array([number], np.int64))
        labels = {k: t(v) for k, t in LABEL_TYPES.items() if (v := getattr(episode, k)) is not None}
        for key, value in {**episode.metadata, **labels, **origin}.items():
            is_text = isinstance(value, str)
            self._append(f"meta/{key}", np.array([value], object if is_text else None))

    def add_frames(self, camera: str, frames: Frames, *, final: bool = False) -> None:
        """Append frames, (N, H, W, 3) or N JPEG files, apart from their episode."""
        if self._layout == "chw" and frames.dtype != object:
            frames = frames.transpose(0, 3, 1, 2)
        self._append(f"{'final' if final else 'data'}/{camera}", frames, is_frames=True)

    def add_rows(self, name: str, rows: Array, *, final: bool = False) -> None:
        """Append rows of an observation, such as depth, apart from their episode."""
        self._append(f"{'final' if final else 'data'}/{name}", rows)

    def next_video(self, camera: str) -> Path:
        """Give the place of a camera's video of the episode that is added next."""
        return video_path(self._path, camera, self.episodes)

    def meta(self, key: str) -> Array:
        """Give `meta/<key>` of the episodes so far."""
        return self._arrays[f"meta/{key}"].values() if self.episodes else np.empty(0, np.int64)

    def flush(self) -> None:
        """Write all that a later writer needs to keep the episodes so far."""
        for array in self._arrays.values():
            array.flush()
        _write_attributes(self._path, {"instructions": list(self._instructions)})

    def finish(
        self,
        attributes: Mapping[str, Any],
        array_attributes: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        """Write the last chunks and the attributes of the root and of arrays, by their path."""
        for array in self._arrays.values():
            array.finish()
        for name, values in (array_attributes or {}).items():
            self._arrays[name].describe(values)
        own: dict[str, Any] = {"instructions": list(self._instructions)}
        meta = {n[len("meta/") :]: a for n, a in self._arrays.items() if n.startswith("meta/")}
        texts = sorted(name for name, array in meta.items() if array.holds_objects)
        own["labels"] = sorted(meta.keys() - {"episode_ends", "instruction", *texts})
        own |= {"texts": texts} if texts else {}
        own["format_version"] = version_of({**attributes, **own})
        own["description"] = own["instructions"][0]
        _write_attributes(self._path, dict(sorted({**attributes, **own}.items())))

    def _append(self, name: str, rows: Array, *, is_frames: bool = False) -> None:
        if name not in self._arrays:
            is_text = name.startswith("meta/") and all(isinstance(row, str) for row in rows)
            is_plain = re.fullmatch(rf"meta/{LABEL_NAME}|\w+/\w[\w.-]*", name, re.ASCII)
            if not (is_plain and (is_frames or is_text or rows.dtype.kind in "biuf")):
                raise DataError(f"a store cannot hold {name}: it takes numbers under plain names")
            for group in reversed(Path(name).parents):
                _make_group(self._path / group)
            most_rows = MAX_CHUNK_FRAMES if is_frames else MAX_CHUNK_ROWS
            self._arrays[name] = GrowingArray.create(
                self._path / name, rows, most_rows, is_frames=is_frames
            )
        self._arrays[name].append(rows)

    def _truncate(self) -> None:
        for entry in self._path.iterdir():
            if entry.name not in (*_GROUPS, VIDEOS, ".zgroup", ".zattrs"):
                remove(entry)
        for video in self._path.glob(f"{VIDEOS}/*/*.mp4"):
            if int(video.stem) >= self.episodes:
                video.unlink()
        for group in _GROUPS:
            if group == "data":
                self.steps = int(self.meta("episode_ends")[-1])
            for header in sorted(self._path.glob(f"{group}/**/.zarray")):
                rows = self.steps if group == "data" else self.episodes
                array = GrowingArray.reopen(header.parent, rows)
                self._arrays[header.parent.relative_to(self._path).as_posix()] = array
        # Texts are numbered as they first appear, so those in use come first.
        texts = read_attributes(self._path)["instructions"]
        used = texts[: self.meta("instruction").max() + 1]
        self._instructions = {text: index for index, text in enumerate(used)}


def _make_group(folder: Path) -> None:
    if not (folder / ".zgroup").exists():
        folder.mkdir(parents=True, exist_ok=True)
        _write_attributes(folder, {})
        (folder / ".zgroup").write_text(json.dumps({"zarr_format": 2}, indent=2))


def _write_attributes(folder: Path, attributes: Mapping[str, Any]) -> None:
    """Replace the file, which may be a link to a finished store's."""
    if len(text := json.dumps(attributes, indent=2)) > MAX_BYTES:
        raise DataError(
            f"a store's attributes, with all its instructions, may take {MAX_BYTES // 2**20} MiB, "
            f"and these take {len(text) / 2**20:.0f}; collect the episodes in several stores"
        )
    (partial := folder / "partial").write_text(text)
    partial.replace(folder / ".zattrs")
