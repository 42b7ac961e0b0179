"""A replay folder's summary, and a record's description, for a person to read."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from rollbook.core.display import in_bytes, printable
from rollbook.data.formats.yarr.layout import FINAL, ORDINARY, TERMINAL

_KINDS = {ORDINARY: "ordinary", TERMINAL: "terminal", FINAL: "final, never sampled"}


def summary_text(summary: dict[str, Any]) -> str:
    """Lay out what `summarise` found."""
    warnings = [f"warning: {printable(warning)}" for warning in summary["warnings"]]
    sections = (_files(summary), _terminals(summary), _demos(summary), warnings)
    return "\n\n".join(filter(None, map("\n".join, sections)))


def record_text(description: dict[str, Any]) -> str:
    """Lay out what `describe_record` found."""
    kind = _KINDS.get(description["terminal"], "no terminal value")
    keys = {printable(key): field for key, field in description["keys"].items()}
    width = max(map(len, keys), default=0)
    lines = [f"Record {description['record']} ({kind}), {in_bytes(description['bytes'])}"]
    for key, field in keys.items():
        shape = tuple(field["shape"]) if "shape" in field else ""
        form = f"{field['type']} {field.get('dtype', '')} {shape}"
        lines.append(f"  {key:<{width}}  {' '.join(form.split()):<30}  {_contents(field)}".rstrip())
    return "\n".join(lines)


def spans(numbers: Sequence[int]) -> str:
    """Write numbers with their runs folded, as in `0-2, 5`."""
    runs = (list(run) for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0][1]}-{run[-1][1]}" if run[1:] else str(run[0][1]) for run in runs)


def _contents(field: dict[str, Any]) -> str:
    if field["uninitialised"]:
        return "uninitialised"
    parts = []
    if "min" in field and field["shape"]:
        parts.append(f"{field['min']:.6g} to {field['max']:.6g}")
    if "not_finite" in field:
        parts.append(f"{field['not_finite']} not finite")
    if "value" in field:
        parts.append(repr(field["value"]))
    return "; ".join(parts)


def _files(summary: dict[str, Any]) -> Iterator[str]:
    count = summary["files"]
    yield "Files"
    if count:
        yield "  count         {}, numbered {} to {}".format(count, *summary["index_range"])
        yield f"  size          {in_bytes(summary['bytes'])} in all"
        sizes = (summary["smallest_bytes"], summary["largest_bytes"], summary["bytes"] / count)
        yield "  each          {} to {}, {} on average".format(*map(in_bytes, sizes))
    else:
        yield "  count         0"
    for number, size in summary["first_files"].items():
        yield f"  {number + '.replay':<13} {in_bytes(size)}"
    if count > len(summary["first_files"]):
        yield f"  and {count - len(summary['first_files'])} more"
    if summary["named_files"]:
        yield f"  named, apart  {', '.join(map(printable, summary['named_files']))}"


def _terminals(summary: dict[str, Any]) -> Iterator[str]:
    share, first = summary["terminal_share"], summary["first_terminals"]
    yield "Terminal values"
    yield f"  ordinary (0)  {summary['non_terminal']}"
    of_sampled = "" if share is None else f", {share:.1%} of the records that are sampled"
    yield f"  terminal (1)  {summary['terminal']}{of_sampled}"
    yield f"  final (-1)    {summary['final']}, never sampled"
    if first:
        rest = f", ..., {summary['last_terminal']}" if summary["terminal"] > len(first) else ""
        yield f"  terminal at   {', '.join(map(str, first))}{rest}"


def _demos(summary: dict[str, Any]) -> Iterator[str]:
    if summary["demos"] is None:
        return
    table = summary["table"]
    yield f"Demos: {summary['demos']}, with {_totals(table)}"
    for demo, group in groupby(table, key=lambda row: row["demo"]):
        rows = list(group)
        yield f"  demo {demo}: {_totals(rows)}"
        for row in rows:
            frame = row["initial_frame"]
            start = "" if frame is None else f"initial frame {frame:>3}: "
            yield f"    {start}records {spans(row['records'])}"
    for demo in summary["phantom_demos"]:
        yield f"  phantom demo {demo}: only final records, not counted"


def _totals(rows: Sequence[dict[str, Any]]) -> str:
    frames = sum(row["initial_frame"] is not None for row in rows)
    records = f"{sum(len(row['records']) for row in rows)} records"
    return f"{frames} initial frames and {records}" if frames else records
