"""The page that shows the curves of trainings while they run.

Each training draws its own section, and then puts the page together from those of all.
"""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from markupsafe import Markup

from rollbook.reports.pages import render_template

_MOST_SECTIONS, _MOST_CURVES = 40, 12
_WIDTH, _HEIGHT = 460, 200  # of a chart's drawing


def write_live_page(
    folder: Path,
    name: str,
    title: str,
    progress: str,
    curves: Mapping[str, Sequence[tuple[int, float]]],
) -> None:
    """Renew one training's section of `folder/index.html`.

    Args:
        folder: The page's folder. Once that is deleted, an open page goes on to the report.
        name: Tells this training's files from those of the others.
        title: What the training is called.
        progress: How far it is, in words.
        curves: The steps and values of each figure.

    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "running.js").touch()
    charts = list(filter(None, (_chart(*curve) for curve in list(curves.items())[:_MOST_CURVES])))
    values = {"title": title, "progress": progress, "now": time.strftime("%H:%M:%S")}
    section = render_template("live_section.html", charts=charts, **values)
    _replace(folder / f"{name}.section", section, name)
    sections = []
    for file in folder.glob("*.section"):
        with suppress(FileNotFoundError):
            sections.append((file.stat().st_mtime, file))
    # Each was escaped when it was rendered, and starts with its title.
    shown = sorted(
        Markup(file.read_text("utf-8")) for _, file in sorted(sections)[-_MOST_SECTIONS:]
    )
    _replace(folder / "index.html", render_template("live.html", sections=shown, home=False), name)


def _replace(file: Path, content: bytes, writer: str) -> None:
    partial = file.with_name(f".{writer}.partial")
    partial.write_bytes(content)
    partial.replace(file)


def _chart(name: str, curve: Sequence[tuple[int, float]]) -> dict[str, Any] | None:
    """Lay out a curve's finite points, on a logarithmic scale if they span a factor of ten."""
    if not (points := [point for point in curve if math.isfinite(point[1])]):
        return None
    steps, values = zip(*points, strict=True)
    low, high = min(values), max(values)
    scale = math.log if 0 < 10 * low < high else float
    across, up = (steps[-1] - steps[0]) or 1, (scale(high) - scale(low)) or 1
    drawn = [
        (_WIDTH * (step - steps[0]) / across, _HEIGHT * (1 - (scale(value) - scale(low)) / up))
        for step, value in points
    ]
    return {
        "name": name,
        "points": " ".join(f"{x:.1f},{y:.1f}" for x, y in drawn),
        "end": drawn[-1],
        "steps": (steps[0], steps[-1]),
        "range": (low, high),
        "latest": curve[-1][1],
        "is_log": scale is math.log,
    }
