"""Where each episode of a LeRobot folder lies, as its `meta/` says in any version."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq

from rollbook.core.dataset import MAX_EPISODES
from rollbook.core.errors import DataError, shorten
from rollbook.core.manifest import MAX_BYTES
from rollbook.data.formats.lerobot import layout
from rollbook.data.formats.lerobot.tables import Tables
from rollbook.data.formats.reading import blaming

_STRUCTURE = ("data/", "videos/", "meta/", "stats/", "dataset_from_index", "dataset_to_index")


class Clip(NamedTuple):
    """An episode's part of a video."""

    path: Path
    start: float  # seconds
    stop: float | None  # None: the file's end


class Index:
    """The list of episodes, and the texts of the tasks."""

    def __init__(self, path: Path, info: dict[str, Any], tables: Tables) -> None:
        self._root, self._info, self._tables = path, info, tables
        version = str(info["codebase_version"])
        if not version.startswith(("v2.", "v3.")):
            raise DataError(f"{path} is LeRobot {shorten(version)}; rollbook reads v2.0 to v3.0")
        self.is_v2 = version.startswith("v2.")
        self.faults: list[str] = []
        self._file = functools.cache(functools.partial(layout.fill_path, path))
        self.rows = sorted(self._read_rows(), key=lambda row: row["episode_index"])
        if len(self.rows) > MAX_EPISODES or not all(row["length"] > 0 for row in self.rows):
            raise ValueError(f"expected up to {MAX_EPISODES} episodes, none of them empty")
        self.listed = len(self.rows)
        self._members: dict[Path, list[int]] = defaultdict(list)
        for number in range(len(self.rows)):
            self._members[self.table(number)].append(number)
        self._starts: dict[int, int] = {}
        self.tasks = self._read_tasks()
        self._add_unlisted()

    def table(self, number: int) -> Path:
        """Give the file with an episode's rows."""
        return self.rows[number].get("meta/file") or self._path("data_path", number, "data")

    def clip(self, number: int, key: str) -> Clip:
        """Give an episode's part of a camera's video."""
        row = self.rows[number]
        path = self._path("video_path", number, f"videos/{key}", video_key=key)
        if self.is_v2:
            return Clip(path, 0, None)
        return Clip(path, *(float(row[f"videos/{key}/{end}_timestamp"]) for end in ("from", "to")))

    def start(self, number: int) -> int:
        """Give an episode's first row in its file."""
        if number not in self._starts:
            self._starts |= self._find_starts(self.table(number))
        if self._starts[number] < 0:
            raise ValueError(f"it lacks the {self.rows[number]['length']} rows of this episode")
        return self._starts[number]

    def about(self, number: int) -> dict[str, Any]:
        """Give what else the list says of an episode."""
        row, own = self.rows[number], ("episode_index", "length", "tasks")
        return {k: v for k, v in row.items() if k not in own and not k.startswith(_STRUCTURE)}

    def _find_starts(self, path: Path) -> dict[int, int]:
        """Go by the table's own `episode_index` if that gives each its length, or else by order."""
        labels = self._tables.column(path, "episode_index")
        starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
        runs = zip(labels[starts].tolist(), np.diff([*starts, len(labels)]).tolist(), strict=True)
        found = dict(zip(runs, starts.tolist(), strict=True))
        rows = {number: self.rows[number] for number in self._members[path]}
        by_label = {n: found.get((r["episode_index"], r["length"]), -1) for n, r in rows.items()}
        if min(by_label.values()) >= 0 or sum(r["length"] for r in rows.values()) != len(labels):
            return by_label
        order = sorted(rows, key=lambda number: rows[number].get("dataset_from_index", 0))
        places = np.cumsum([0, *(rows[number]["length"] for number in order)])
        return dict(zip(order, places.tolist(), strict=False))

    def _path(self, template: str, number: int, prefix: str, **more: str) -> Path:
        row = self.rows[number]
        if self.is_v2:
            episode = int(row["episode_index"])
            place = {"episode_index": episode, "episode_chunk": episode // self._chunk_size}
            return layout.fill_path(self._root, self._info[template], **place, **more)
        place = {name: int(row[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}
        return self._file(self._info[template], **place, **more)

    @property
    def _chunk_size(self) -> int:
        return max(int(self._info.get("chunks_size") or 1000), 1)

    def _read_rows(self) -> Iterator[dict[str, Any]]:
        if self.is_v2:
            yield from read_lines(self._root / "meta/episodes.jsonl", self.faults)
        for path in () if self.is_v2 else sorted(self._root.glob("meta/episodes/*/*.parquet")):
            try:
                with blaming(path), path.open("rb") as opened:
                    file = pq.ParquetFile(opened)
                    names = [n for n in file.schema_arrow.names if not n.startswith("stats/")]
                    yield from file.read(names, use_threads=False).to_pylist()
            except DataError as error:
                self.faults.append(str(error))

    def _read_tasks(self) -> dict[int, str]:
        lines, table = self._root / "meta/tasks.jsonl", self._root / "meta/tasks.parquet"
        if not table.is_file():
            rows = read_lines(lines, self.faults) if lines.is_file() else ()
            return {row["task_index"]: str(row["task"]) for row in rows}
        with blaming(table), table.open("rb") as file:
            columns = pq.read_table(file, use_threads=False).to_pydict()
            numbers = columns.pop("task_index")
            texts: list[Any] = columns.get("task") or next(iter(columns.values()), [])
            return dict(zip(numbers, map(str, texts), strict=True))

    def _add_unlisted(self) -> None:
        """Add the episodes of tables that no entry names, which an interruption leaves."""
        if len(self.rows) >= self._info["total_episodes"] and not self.faults:
            return
        for path in sorted(set(self._root.glob("data/*/*.parquet")) - self._members.keys()):
            try:
                with blaming(path):
                    labels, counts = np.unique(
                        self._tables.column(path, "episode_index"), return_counts=True
                    )
            except DataError:  # then reading it says why
                labels, counts = np.array([len(self.rows)]), np.array([1])
            for label, count in zip(labels.tolist(), counts.tolist(), strict=True):
                self._members[path].append(len(self.rows))
                self.rows.append({"episode_index": label, "length": count, "meta/file": path})


def read_lines(path: Path, faults: list[str]) -> Iterator[dict[str, Any]]:
    """Read a file of JSON lines, and note those that are broken."""
    with blaming(path), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES), ""), start=1):
            try:
                yield from [dict(json.loads(line))] if line.strip() else []
            except (ValueError, TypeError, RecursionError):
                faults.append(f"{path}, line {number} is not a JSON object")
