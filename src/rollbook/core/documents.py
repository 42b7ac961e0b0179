"""Read YAML and JSON files as people save them, within fixed limits, and write stable JSON."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from rollbook.core.errors import RollbookError, UsageError, shorten

MAX_YAML_BYTES = 256 * 1024
MAX_JSON_BYTES = 4 * 1024 * 1024
MAX_DEPTH = 20
MAX_YAML_VALUES = 20_000

_FENCE_SLIP = "remove the ``` lines that came with it from Markdown"


def read_yaml(path: Path) -> Any:
    """Read a YAML 1.2 file of plain values, as DVC does. A key given twice is refused."""
    return parse_yaml(read_text(path, MAX_YAML_BYTES, UsageError), path)


def parse_yaml(text: str, path: Path | str) -> Any:
    """Parse a YAML text. Errors name `path` as its source."""
    try:
        _check_yaml_extent(YAML(typ="safe", pure=True).parse(text))
        return YAML(typ="safe", pure=True).load(text)
    except DuplicateKeyError as error:
        key = str(error.problem).split(" with value")[0].removeprefix("found ")
        raise UsageError(f"{path}, line {error.problem_mark.line + 1}: {key}") from None
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = " ".join(part for part in (error.context, error.problem) if part)
        if "\\t" in problem:
            problem = "a tab, where YAML allows only spaces"
        elif text.lstrip().startswith("```"):
            problem = _FENCE_SLIP
        elif "\xa0" in text:
            line = text.count("\n", 0, text.index("\xa0")) + 1
            problem += f"; line {line} has a no-break space, which is no space to YAML"
        raise UsageError(f"{path}, line {mark.line + 1}: {problem}") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        raise UsageError(f"{path}: {error}") from None


def read_json(
    path: Path,
    fault: type[RollbookError] = UsageError,
    max_bytes: int = MAX_JSON_BYTES,
    max_depth: int = MAX_DEPTH,
) -> Any:
    """Read a JSON file, raising `fault` if it is not one. A key given twice is refused."""
    text = read_text(path, max_bytes, fault)
    try:
        document = json.loads(text, object_pairs_hook=_without_duplicates)
        _check_json_depth(document, max_depth)
    except json.JSONDecodeError as error:
        place = f"{path}, line {error.lineno}, column {error.colno}"
        raise fault(f"{place}: not valid JSON: {_json_slip(error)}") from None
    except RecursionError:
        raise fault(f"{path}: nested more than {max_depth} levels deep") from None
    except ValueError as error:
        raise fault(f"{path}: {error}") from None
    return document


def write_json(path: Path, document: object, *, sort_keys: bool = True) -> None:
    """Write JSON whose bytes depend on the values alone."""
    text = json.dumps(document, indent=2, sort_keys=sort_keys, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8", newline="\n")


def write_compact_json(path: Path, document: object) -> None:
    """Write JSON without white space, for a record with an entry for each episode."""
    text = json.dumps(document, separators=(",", ":"), allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8", newline="\n")


def read_text(path: Path, max_bytes: int, fault: type[RollbookError]) -> str:
    """Read a text file of at most `max_bytes`, with any line ends, or raise `fault`."""
    try:
        with path.open("rb") as file:
            # `read` sets aside all the bytes that it is asked for, so ask for the size if known.
            size = path.stat().st_size if isinstance(path, Path) else 0
            raw = file.read(min(size or max_bytes, max_bytes) + 1)
    except OSError as error:
        raise fault(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > max_bytes:
        raise fault(f"{path} is larger than the limit of {max_bytes // 1024} KiB")
    try:
        # YAML tells its encodings apart in the same way as JSON.
        return io.TextIOWrapper(io.BytesIO(raw), json.detect_encoding(raw)).read()
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise fault(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None


def _json_slip(error: json.JSONDecodeError) -> str:
    """Name the usual slips, which the parser only knows as something unexpected."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    slips = {
        "the file is empty": not before and not after,
        "a comma follows the last item": before.endswith(",") and after.startswith(("]", "}")),
        "JSON allows no comments": after.startswith(("#", "//", "/*")),
        "text needs straight double quotes": after.startswith(("'", "\u201c", "\u2018")),
        "a no-break space is no space to JSON": after.startswith("\xa0"),
        _FENCE_SLIP: after.startswith("```"),
    }
    return next((slip for slip, applies in slips.items() if applies), error.msg)


def _check_yaml_extent(stream: Iterable[events.Event]) -> None:
    """Refuse deep nesting, and aliases that unfold into a huge or endless document."""
    total = 0
    unclosed: list[tuple[str | None, int]] = []
    size_of_anchor: dict[str | None, int] = {}
    for event in stream:
        if isinstance(event, events.CollectionStartEvent):
            unclosed.append((event.anchor, total))
            size_of_anchor[event.anchor] = MAX_YAML_VALUES
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start = unclosed.pop()
            size_of_anchor[anchor] = total - start
        total += size_of_anchor.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
        if len(unclosed) > MAX_DEPTH:
            raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
        if total > MAX_YAML_VALUES:
            raise ValueError(f"holds more than {MAX_YAML_VALUES} values, counting aliases in full")


def _check_json_depth(value: object, levels_left: int) -> None:
    if levels_left < 0:
        raise RecursionError
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            _check_json_depth(child, levels_left - 1)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"duplicate key {shorten(key)}")
        mapping[key] = value
    return mapping
