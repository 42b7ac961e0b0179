"""A comparison's tables, as CSV for programs, and as Markdown and LaTeX for people."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rollbook.core.display import printable
from rollbook.sim.evaluation.intervals import metric_of

Rows = Sequence[Mapping[str, Any]]  # as `comparison.rows_of` gives them
Cells = list[list[str]]  # the first row has the headings

NOT_PAIRED = "not paired"
_HEADINGS = {"success": "Success (%)", "return": "Return", "error": "Held-out error"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


class Bold(str):
    """The text of a cell that stands out: a difference whose interval leaves out zero."""


def swept_keys(rows: Rows) -> list[str]:
    """Name the keys that any row has a value for."""
    return list(dict.fromkeys(key for row in rows for key in row["values"]))


def overall(rows: Rows) -> Cells:
    """Give a row for each agent or point."""
    keys, metric = swept_keys(rows), metric_of(rows[0]["scores"])
    heads = ["Agent", *keys, "Seeds", _HEADINGS[metric], "Episodes", "Difference", "Against"]
    return [heads] + [
        [
            row["agent"],
            *(str(row["values"].get(key, "")) for key in keys),
            str(row["seeds"]),
            format_score(row["scores"], metric),
            f"{row['scores']['episodes']:,}",
            NOT_PAIRED if row["refusal"] else format_score(row["difference"], metric),
            row["against"],
        ]
        for row in rows
    ]


def groups_in(rows: Rows) -> list[tuple[str, str]]:
    """List the tiers, if there are several, and then the tasks."""
    found = {
        level: list(dict.fromkeys(n for row in rows for n in row["scores"].get(level, ())))
        for level in ("tiers", "tasks")
    }
    return [
        (level, name)
        for level, names in found.items()
        for name in names
        if level == "tasks" or len(names) > 1
    ]


def part(figures: Mapping[str, Any] | None, level: str, name: str) -> Any:
    """Give a tier's or a task's figures, if there are any."""
    return figures if level == "all" else (figures or {}).get(level, {}).get(name)


def by_task(rows: Rows) -> Cells:
    """Give a column for each agent or point, and after it one for its difference, if it has any."""
    metric, groups = metric_of(rows[0]["scores"]), [*groups_in(rows), ("all", "all")]
    names = (name.replace("_", " ") if level == "tiers" else name for level, name in groups)
    columns = [[_HEADINGS[metric], *names]]
    for row in rows:
        title = f"{row['agent']} {row['label']}".strip()
        heads = {"scores": f"{title} ({NOT_PAIRED})" if row["refusal"] else title}
        if row["difference"]:
            heads["difference"] = f"{title} against {row['against']}"
        for key, head in heads.items():
            columns.append(
                [head, *(format_score(part(row[key], *each), metric) for each in groups)]
            )
    return [list(cells) for cells in zip(*columns, strict=True)]


def notes_on(rows: Rows) -> list[str]:
    """Give the notes that go under a table: how to read it, and why any row is not paired."""
    notes = [
        "Brackets hold 95% intervals over the starts and the training seeds. A difference is "
        "paired by start, and is bold if its interval leaves out zero."
    ]
    if any(row["scores"]["ci_low"] is None for row in rows):
        notes.append("A mean has no interval if it comes from one value, or from equal ones.")
    if any(row["seeds"] == 1 for row in rows):
        notes.append("With one training seed, an interval says nothing of how another would do.")
    return notes + [f"{row['refusal']}." for row in rows if row["refusal"]]


def as_records(rows: Rows, groups: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
    """Give the numbers of each row and group, unrounded."""
    metric, records = metric_of(rows[0]["scores"]), []
    for row, (level, name) in ((row, group) for row in rows for group in groups):
        if scores := part(row["scores"], level, name):
            gap = part(row["difference"], level, name) or {}
            records.append(
                {"agent": row["agent"], **{key: row["values"].get(key) for key in swept_keys(rows)}}
                | ({"level": level.removesuffix("s"), "name": name} if len(groups) > 1 else {})
                | {"seeds": row["seeds"]}
                | {key: scores[key] for key in (metric, "ci_low", "ci_high", "episodes")}
                | {"difference": gap.get("difference"), "difference_low": gap.get("ci_low")}
                | {"difference_high": gap.get("ci_high"), "against": row["against"]}
                | {"not_paired": row["refusal"]}
            )
    return records


def gain_columns(row: Mapping[str, Any]) -> dict[str, float | None]:
    """Give an inner step's gain and its interval, as tables name them."""
    gain = row["gain"]
    return {"gain": gain["return"], "gain_ci_low": gain["ci_low"], "gain_ci_high": gain["ci_high"]}


def format_score(figures: Mapping[str, Any] | None, metric: str) -> str:
    """Give a score or a difference with its interval. Rates are in percent."""
    if not figures:
        return ""
    sign, name = ("+", "difference") if "difference" in figures else ("", metric)
    scale, digits = (100, ".1f") if metric == "success" else (1, ".4g")

    def number(key: str) -> str:
        return f"{scale * figures[key]:{sign}z{digits}}"

    if figures["ci_low"] is None:
        return number(name)
    text = f"{number(name)} [{number('ci_low')}, {number('ci_high')}]"
    return (
        Bold(text) if name == "difference" and figures["ci_low"] * figures["ci_high"] > 0 else text
    )


def markdown(cells: Cells, notes: Sequence[str] = ()) -> str:
    """Lay out a table whose columns line up as plain text too, and a paragraph for each note."""

    def safe(text: str) -> str:
        escaped = re.sub(r"[\\|*`<&]|\](?=\()|(?<!\w)_", r"\\\g<0>", printable(text))
        return f"**{escaped}**" if isinstance(text, Bold) else escaped

    rows = [list(map(safe, row)) for row in cells]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    table = "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in rows)
    return table + "".join(f"\nNote: {safe(note)}\n" for note in notes)


def latex(cells: Cells, notes: Sequence[str] = ()) -> str:
    """Lay out a `tabular`, which needs the package booktabs, with a row under it for each note."""

    def safe(cell: str) -> str:
        text = re.sub(r"[\\~^<>|&%$#_{}]", lambda m: _LATEX.get(m[0], f"\\{m[0]}"), printable(cell))
        text = re.sub(
            r"(?<![\w.])-(?=\d)", "$-$", f"{{}}{text}" if text[:1] in ("[", "*") else text
        )
        return rf"\textbf{{{text}}}" if isinstance(cell, Bold) else text

    head, *body = (" & ".join(map(safe, row)) + r" \\" for row in cells)
    columns = len(cells[0])
    footer = (
        rf"\multicolumn{{{columns}}}{{p{{0.8\linewidth}}}}{{\footnotesize {safe(note)}}} \\"
        for note in notes
    )
    opening = f"\\begin{{tabular}}{{{'l' * columns}}}"
    ruled = [r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([opening, *ruled, *footer, r"\end{tabular}", ""])
