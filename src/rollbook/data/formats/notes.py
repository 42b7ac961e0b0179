"""The notes that go with each export: all that its format has no place for.

They say which field each key holds, and of the whole its rate, its robot and its order. A format's
own readers ignore them. Where they no longer fit the data, the format's conventions apply.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple, get_args

from rollbook.artifacts.manifest import MAX_BYTES, check_format_version
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError
from rollbook.core.feature import Feature
from rollbook.core.names import plain_name
from rollbook.data.formats.columns import Column, EpisodeRole, StepRole, from_json, to_json

NOTES_FILE = "rollbook.json"
FORMAT_VERSION = 1
_LONGEST_KEY = 200  # bytes of a file's name


class Notes(NamedTuple):
    """The content of `rollbook.json`: what an export's own format has no place for."""

    steps: tuple[Column, ...] = ()  # one row a step
    whole: tuple[Column, ...] = ()  # one value an episode
    derived: tuple[str, ...] = ()  # keys that the format demands, and the source did not have
    has_final: bool | None = None
    fps: float | None = None
    robot_type: str | None = None
    metadata: Any = None
    order: tuple[str, ...] = ()  # each episode's split, where the format sorts them by that

    def write(self, folder: Path) -> None:
        """Write `rollbook.json` into `folder`."""
        (folder / NOTES_FILE).write_text(self.as_text() + "\n", encoding="utf-8")

    def as_text(self) -> str:
        """Serialise the notes as JSON."""
        columns = {
            part: [column._asdict() | {"feature": column.feature.as_json()} for column in columns]
            for part, columns in {"steps": self.steps, "whole": self.whole}.items()
        }
        document = self._asdict() | columns | {"metadata": to_json(self.metadata or {})}
        return json.dumps(document | {"format_version": FORMAT_VERSION}, sort_keys=True)


def read_notes(folder: Path) -> Notes | None:
    """Read the `rollbook.json` in `folder`, if there is one."""
    if not (path := folder / NOTES_FILE).is_file():
        return None
    return notes_from(read_json(path, DataError, MAX_BYTES), path)


def notes_from(document: Any, path: Path) -> Notes:
    """Make notes from JSON, as text or already parsed. Errors name `path`."""
    try:
        document = json.loads(document) if isinstance(document, str) else document
        check_format_version(document, FORMAT_VERSION, path)
        return Notes(
            steps=tuple(_column(entry, StepRole) for entry in document["steps"]),
            whole=tuple(_column(entry, EpisodeRole) for entry in document["whole"]),
            derived=tuple(map(str, document["derived"])),
            has_final=document["has_final"],
            fps=as_rate(document["fps"]),
            robot_type=document["robot_type"] and str(document["robot_type"]),
            metadata=dict(from_json(document["metadata"])),
            order=tuple(map(str, document["order"])),
        )
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise DataError(f"{path} has damaged notes: {error!r}") from None


def as_rate(fps: object) -> float | None:
    """Give steps a second, as a whole number if they are one. None for anything unusable."""
    if isinstance(fps, bool) or not isinstance(fps, int | float) or not 1e-3 <= fps <= 1e6:
        return None
    return int(fps) if fps == int(fps) else fps


def place(
    columns: Iterable[Column], key_of: Callable[[Column], str], reserved: Collection[str] = ()
) -> list[Column]:
    """Give each column a unique key that is safe as a path, and as near to `key_of` as can be.

    A `/` nests. The fields that formats know by name choose first.
    """
    keys: dict[int, str] = {}
    leaves = {key.casefold() for key in reserved}  # some file systems ignore case
    columns = list(columns)
    for number, column in sorted(enumerate(columns), key=lambda pair: _is_free(pair[1])):
        *groups, leaf = map(_safe, key_of(column).split("/"))
        path = ""
        for group in groups:
            while (path + group).casefold() in leaves:
                group += "_"
            path += f"{group}/"
        while (key := (path + leaf).casefold()) in leaves or any(
            taken.startswith(f"{key}/") for taken in leaves
        ):
            leaf += "_"
        leaves.add(key)
        keys[number] = path + leaf
    return [column._replace(key=keys[number]) for number, column in enumerate(columns)]


def is_taken(key: str, columns: Iterable[Column]) -> bool:
    """Tell whether a column lies at `key`, above it or below it."""
    return any(f"{key}/".startswith(f"{c.key}/") or c.key.startswith(f"{key}/") for c in columns)


def _is_free(column: Column) -> bool:
    return column.role in ("observation", "extra", "metadata")


def _safe(part: str) -> str:
    is_safe = part.isprintable() and not re.search(r"^$|^\.|^__|\\|^zarr\.json$", part)
    return part if is_safe and len(part.encode()) <= _LONGEST_KEY else plain_name(part)


def _column(entry: dict[str, Any], roles: Any) -> Column:
    if entry["role"] not in get_args(roles):
        raise ValueError(f"{entry['role']} is no role")
    feature, flags = Feature.from_json(entry["feature"]), ("is_per_action", "is_encoded")
    return Column(
        str(entry["key"]),
        str(entry["name"]),
        entry["role"],
        feature,
        *(entry[f] is True for f in flags),
    )
