"""Where each episode of a LeRobot folder lies, as its `meta/` says in any version."""

import functools
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.dataset import MAX_EPISODES
from rollbook.core.errors import DataError, shorten
from rollbook.data.formats.lerobot import layout
from rollbook.data.formats.lerobot.tables import Tables
from rollbook.data.formats.reading import blaming
from rollbook.data.formats.videos import Clip

_STRUCTURE = ("data/", "videos/", "meta/", "stats/", "dataset_from_index", "dataset_to_index")


class Place(NamedTuple):
    """Some rows of a table."""

    path: Path
    start: int
    stop: int


class Index:
    """The list of episodes, and the texts of the tasks."""

    def __init__(self, path: Path, info: dict[str, Any], tables: Tables) -> None:
        self._root, self._info, self._tables = path, info, tables
        self.is_v2, self.version_fault = _find_layout(path, info)
        self.faults: list[str] = []
        self._file = functools.cache(functools.partial(layout.fill_path, path))
        self.rows = sorted(self._read_rows(), key=lambda row: row["episode_index"])
        if len(self.rows) > MAX_EPISODES or not all(row["length"] > 0 for row in self.rows):
            raise ValueError(f"expected up to {MAX_EPISODES} episodes, none of them empty")
        self.listed = len(self.rows)
        self._members: dict[Path, list[int]] = defaultdict(list)
        for number in range(len(self.rows)):
            self._members[self.table(number)].append(number)
        self._places: dict[int, tuple[Path, int] | None] = {}
        self.tasks = self._read_tasks()
        self._add_unlisted()

    def table(self, number: int) -> Path:
        """Give the file under which an episode's rows are listed."""
        return self.rows[number].get("meta/file") or self._path("data_path", number, "data")

    def clip(self, number: int, key: str) -> Clip:
        """Give an episode's part of a camera's video."""
        row = self.rows[number]
        path = self._path("video_path", number, f"videos/{key}", video_key=key)
        if self.is_v2:
            return Clip(path, 0, None)
        return Clip(path, *(float(row[f"videos/{key}/{end}_timestamp"]) for end in ("from", "to")))

    @contextmanager
    def reading(self, number: int, rows: slice = slice(None)) -> Iterator[Place]:
        """Yield where some rows of an episode really lie, and name that file in any error."""
        length = self.rows[number]["length"]
        with blaming(listed := self.table(number), number):
            if number not in self._places:
                self._places |= self._locate(listed)
            if (found := self._places[number]) is None:
                raise ValueError(f"it lacks the {length} rows of this episode")
        (path, first), (start, stop, _) = found, rows.indices(length)
        with blaming(path, number):
            yield Place(path, first + start, first + stop)

    def listed_tasks(self, number: int) -> list[str]:
        """Give the texts that the list has for an episode. Some writers list indices."""
        listed = self.rows[number].get("tasks") or []
        tasks = listed if isinstance(listed, list) else [listed]
        return [str(self.tasks.get(task, task) if type(task) is int else task) for task in tasks]

    def splits(self) -> list[list[str]] | None:
        """List the splits that `info.json` puts each episode in: ranges of `episode_index`."""
        ranges = self._info.get("splits") or {}
        if set(ranges) <= {"train"}:  # which LeRobot writes for every dataset
            return None
        spans = {name: _span(name, text) for name, text in ranges.items()}
        indices = (row["episode_index"] for row in self.rows)
        return [[name for name, span in spans.items() if index in span] for index in indices]

    def about(self, number: int) -> dict[str, Any]:
        """Give the other values that the list of episodes holds for one."""
        row, own = self.rows[number], ("episode_index", "length", "tasks")
        return {k: v for k, v in row.items() if k not in own and not k.startswith(_STRUCTURE)}

    def _locate(self, path: Path) -> dict[int, tuple[Path, int] | None]:
        """Find the file and the first row of each episode that is listed under `path`.

        The tables' own `episode_index` decides. A merge or a resumed recording can leave a stale
        `file_index` in the list, so an episode that is not in its file is sought in the others.
        Where the labels themselves are wrong, the order in the list decides.
        """
        rows = {number: self.rows[number] for number in self._members[path]}
        own = self._runs(path) if path.exists() else {}
        places: dict[int, tuple[Path, int] | None] = {}
        for number, row in rows.items():
            run = row["episode_index"], row["length"]
            matches = [(path, own[run])] if run in own else []
            if not matches and not self.is_v2:  # in v2, a file's name says whose rows it holds
                matches = self._all_runs.get(run, [])
            places[number] = matches[0] if len(matches) == 1 else None
        if all(places.values()) or (any(places.values()) and not path.exists()):
            return places
        if sum(row["length"] for row in rows.values()) != self._tables.footer(path)[1][-1]:
            return places
        order = sorted(rows, key=lambda number: rows[number].get("dataset_from_index", 0))
        starts = np.cumsum([0, *(rows[number]["length"] for number in order)]).tolist()
        return {number: (path, start) for number, start in zip(order, starts, strict=False)}

    def _runs(self, path: Path) -> dict[tuple[int, int], int]:
        """Give the first row of each run of one `episode_index`, by that and the run's length."""
        labels = self._tables.column(path, "episode_index")
        starts = np.flatnonzero(np.r_[len(labels) > 0, labels[1:] != labels[:-1]])
        runs = zip(labels[starts].tolist(), np.diff([*starts, len(labels)]).tolist(), strict=True)
        return dict(zip(runs, starts.tolist(), strict=True))

    @functools.cached_property
    def _all_runs(self) -> dict[tuple[int, int], list[tuple[Path, int]]]:
        """Where each run lies, in all tables of the dataset."""
        found = defaultdict(list)
        for path in sorted(self._root.glob("data/*/*.parquet")):
            with suppress(DataError), blaming(path):
                for run, start in self._runs(path).items():
                    found[run].append((path, start))
        return found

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
            return
        for path in sorted(self._root.glob("meta/episodes/*/*.parquet")):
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
        listed = {(row["episode_index"], row["length"]) for row in self.rows}
        for path in sorted(set(self._root.glob("data/*/*.parquet")) - self._members.keys()):
            try:
                with blaming(path):
                    labels, counts = np.unique(
                        self._tables.column(path, "episode_index"), return_counts=True
                    )
            except DataError:  # then reading it says why
                labels, counts = np.array([len(self.rows)]), np.array([1])
            for label, count in zip(labels.tolist(), counts.tolist(), strict=True):
                if (label, count) in listed:  # under a stale `file_index`
                    continue
                self._members[path].append(len(self.rows))
                self.rows.append({"episode_index": label, "length": count, "meta/file": path})


def _find_layout(root: Path, info: dict[str, Any]) -> tuple[bool, str | None]:
    """Tell whether the files are laid out as v2, and say so if `info.json` disagrees."""
    version = str(info["codebase_version"])
    if not version.startswith(("v2.", "v3.")):
        raise DataError(f"{root} is LeRobot {shorten(version)}; rollbook reads v2.0 to v3.0")
    says_v2 = version.startswith("v2.")
    has_v2_paths = "{episode_index" in str(info["data_path"])
    has_v2_list = (root / "meta/episodes.jsonl").exists()
    has_v3_list = any(root.glob("meta/episodes/*/*.parquet"))
    is_v2 = has_v2_paths if has_v2_list == has_v3_list else has_v2_list
    found = "v2, with meta/episodes.jsonl" if is_v2 else "v3, with tables in meta/episodes/"
    fault = f"info.json gives the version {shorten(version)}, and the files are laid out as {found}"
    if is_v2 != has_v2_paths:
        raise DataError(
            f"{root}: {fault}, which its data_path does not describe; "
            "restore the info.json that belongs to these files, or convert the dataset again"
        )
    return is_v2, None if is_v2 == says_v2 else fault


def _span(name: str, text: Any) -> range:
    if not (match := re.fullmatch(r"\s*(\d*)\s*:\s*(\d*)\s*", str(text))):
        raise ValueError(f"the split {name} is {shorten(text)}; expected a range such as 0:50")
    return range(int(match[1] or 0), int(match[2] or sys.maxsize))


def read_lines(path: Path, faults: list[str]) -> Iterator[dict[str, Any]]:
    """Read a file of JSON lines, and note those that are broken."""
    with blaming(path), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES), ""), start=1):
            try:
                if line.strip():
                    yield dict(json.loads(line))
            except (ValueError, TypeError, RecursionError):
                faults.append(f"{path}, line {number} is not a JSON object")
