"""People's marks on episodes, good or bad with a note, in a CSV file apart from the data."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import FileLock

from rollbook.core.digests import digest_of
from rollbook.core.documents import read_text
from rollbook.core.errors import UsageError, shorten
from rollbook.core.tables import write_csv

MARKS_FILE = Path("marks.csv")  # in a project's folder
VERDICTS = ("good", "bad", "")
MAX_NOTE = 2000  # characters
MAX_BYTES = 32 * 1024 * 1024
# The last two are for readers alone: they say where the episode was when it was marked.
_COLUMNS = ("identity", "mark", "note", "dataset", "episode")
_ESCAPED = re.compile(r"^'(?='*\s*[=+@-])")  # the apostrophe that keeps a text from being a formula


class Mark(NamedTuple):
    """What somebody has said of an episode. Either part may be empty."""

    mark: str = ""
    note: str = ""


def read_marks(file: Path) -> dict[str, Mark]:
    """Give each marked episode's mark by its identity. A file that does not exist has none."""
    return {identity: Mark(row["mark"], row["note"]) for identity, row in _read(file)[1].items()}


def save_mark(file: Path, identity: str, changes: dict[str, str]) -> None:
    """Change some cells in an episode's row. All other rows and columns stay as they are."""
    if changes.get("mark", "") not in VERDICTS:
        raise UsageError(f"a mark is good, bad or empty, and not {shorten(changes['mark'])}")
    if len(note := changes.get("note", "")) > MAX_NOTE or re.search("[\0\ud800-\udfff]", note):
        raise UsageError(f"a note is a text of at most {MAX_NOTE} characters")
    file = file.resolve()
    locks = platformdirs.user_cache_path("rollbook") / "locks"
    with FileLock(locks / digest_of(str(file))):
        columns, rows = _read(file)
        row = rows[identity] = rows.get(identity, {"identity": identity}) | changes
        if not any(
            text for name, text in row.items() if name in ("mark", "note") or name not in _COLUMNS
        ):
            del rows[identity]
        escaped = (
            {k: _ESCAPED.sub("''", text) for k, text in each.items()} for each in rows.values()
        )
        write_csv(new := file.with_name(f".{file.name}.new"), escaped, columns)
        new.replace(file)


def _read(file: Path) -> tuple[list[str], dict[str, dict[str, str]]]:
    """Give the file's columns, with the usual ones that it lacks, and its rows by identity."""
    lines = _lines(file) if file.exists() else iter(())
    _, heads = next(lines, (0, list(_COLUMNS)))
    heads = [head.lower() if head.lower() in _COLUMNS else head for head in heads]
    if not {"identity", "mark"} <= set(heads) or len(set(heads)) < len(heads):
        raise UsageError(f"{file}: its first line must name each column once: {','.join(_COLUMNS)}")
    rows: dict[str, dict[str, str]] = {}
    for number, cells in lines:
        row = {"mark": "", "note": "", **dict(zip(heads, cells, strict=False))}
        where = f"{file}, line {number}"
        identity, mark = row.get("identity", "").lower(), row["mark"].lower()
        if len(cells) > len(heads):
            raise UsageError(
                f'{where}: more cells than columns; put a note with a comma in "quotes"'
            )
        if not re.fullmatch("[0-9a-f]{16}", identity):
            raise UsageError(
                f"{where}: an identity has 16 hex digits, found {shorten(identity)}; a spreadsheet "
                "must read that column as text"
            )
        if mark not in VERDICTS:
            raise UsageError(f"{where}: a mark is good, bad or empty, found {shorten(row['mark'])}")
        row |= {"identity": identity, "mark": mark}
        if rows.setdefault(identity, row) != row:
            raise UsageError(f"{where}: {identity} has another line already; keep one of them")
    return list(dict.fromkeys([*heads, *_COLUMNS])), rows


def _lines(file: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each line that has any, less empty ones at its end."""
    text = read_text(file, MAX_BYTES, UsageError)
    # Spreadsheets of many countries save with semicolons.
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for line in reader:
            cells = [_ESCAPED.sub("", cell.strip()) for cell in line]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise UsageError(f"{file}, line {reader.line_num}: not valid CSV: {error}") from None
