"""Charts as inline SVG, whose text and axes take the page's colour in light and dark."""

import hashlib
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from rollbook.core.episode import Array

_INK = "#010203"  # stands for the page's text colour
_COLOURS = ("#3b82f6", "#e8860c", "#14a37f", "#c45bd6", "#e0524d", "#8a94a6", "#a68a2d", "#22a7c2")
_STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "grid.color"), _INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), _INK),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "text.parse_math"), False),
    "axes.prop_cycle": cycler(color=_COLOURS),
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.12,
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "svg.fonttype": "none",
    "svg.hashsalt": "rollbook",
}
_MOST_POINTS = 1000
_MOST_IN_A_LINE = 30_000


@dataclass
class _Chart:
    axes: Axes
    svg: Markup = Markup()  # noqa: RUF009


def lines(
    series: Mapping[str, tuple[ArrayLike, ArrayLike]],
    labels: tuple[str, str],
    *,
    is_log: bool = False,
) -> Markup:
    """Draw (x, y) series."""
    with _chart(labels) as chart:
        for name, (x, y) in series.items():
            every = -(-np.size(x) // _MOST_IN_A_LINE) or 1
            marker = "o" if np.size(x) < 10 else ""
            chart.axes.plot(np.array(x)[::every], np.array(y)[::every], label=name, marker=marker)
        if is_log:
            chart.axes.set_yscale("log")
            chart.axes.yaxis.set_major_formatter(_round_numbers_only)
            chart.axes.yaxis.set_minor_formatter(_round_numbers_only)
        chart.axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return chart.svg


def places(points: Mapping[str, Array], labels: tuple[str, str]) -> Markup:
    """Scatter (N, 2) points in metres, to one scale on both axes."""
    with _chart(labels) as chart:
        for (name, rows), marker in zip(points.items(), "os^v", strict=False):
            x, y = rows[:_MOST_POINTS].T
            chart.axes.scatter(x, y, 16, marker=marker, alpha=0.7, label=name, lw=0)
        chart.axes.xaxis.set_major_locator(MaxNLocator(5))
        chart.axes.set_aspect("equal", "datalim")
    return chart.svg


def intervals(rows: Sequence[Sequence[float | None]], labels: tuple[str, str]) -> Markup:
    """Draw a (mean, low, high) for each of 0, 1, 2 and so on. Ends that are None give no bar."""
    means, lows, highs = np.array(rows, float).T
    with _chart(labels) as chart:
        margins = np.abs([means - lows, highs - means])
        chart.axes.errorbar(range(len(rows)), means, margins, marker="o", ms=3, capsize=4)
        chart.axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return chart.svg


def sweep(
    series: Mapping[str, Sequence[tuple[Any, Mapping[str, Any]]]],
    levels: Mapping[str, float],
    labels: tuple[str, str],
) -> Markup:
    """Draw scores with their intervals along a swept value, and each of `levels` as a line."""
    values = list({str(value): value for points in series.values() for value, _ in points}.values())
    is_number = all(type(value) in (int, float) for value in values)
    is_log = is_number and 0 < 8 * min(values) <= max(values)
    place = {
        str(v): (math.log(v) if is_log else v) if is_number else n for n, v in enumerate(values)
    }
    reach = (max(place.values()) - min(place.values())) or 1
    scale, names = 100 if labels[1] == "success" else 1, [*series, *levels]
    with _chart((labels[0], f"{labels[1]} (%)" if scale > 1 else labels[1]), names) as chart:
        for number, (name, points) in enumerate(series.items()):
            in_order = sorted(points, key=lambda point: place[str(point[0])])
            x = np.array([place[str(value)] for value, _ in in_order])
            rows = [[scores[k] for k in (labels[1], "ci_low", "ci_high")] for _, scores in in_order]
            means, lows, highs = scale * np.array(rows, float).T  # no interval is NaN, and no bar
            aside = (number - (len(series) - 1) / 2) * reach * min(0.015, 0.1 / len(series))
            margins = np.abs([means - lows, highs - means])
            style = "-" if is_number else ""
            chart.axes.errorbar(
                x + aside, means, margins, marker="o", ms=3, capsize=3, ls=style, label=name
            )
        for number, (name, level) in enumerate(levels.items(), start=len(series)):
            chart.axes.axhline(scale * level, ls="--", lw=1, color=f"C{number}", label=name)
        ticks = sorted(place, key=place.__getitem__)[:: -(-len(place) // 8)]
        chart.axes.set_xticks([place[tick] for tick in ticks], [tick[:20] for tick in ticks])
        chart.axes.margins(x=0.1)
        if scale > 1:
            chart.axes.set_ylim(-3, 103)
    return chart.svg


def checkpoints(series: Mapping[str, Sequence[Mapping[str, Any]]], metric: str) -> Markup:
    """Draw each training's scores by step, with their intervals, and ring the chosen one."""
    scale = 100 if metric == "success" else 1
    with _chart(("step", f"{metric} (%)" if scale > 1 else metric)) as chart:
        for number, (name, rows) in enumerate(series.items()):
            steps, colour = np.array([row["step"] for row in rows]), f"C{number}"
            figures = [[row[key] for key in (metric, "ci_low", "ci_high")] for row in rows]
            means, lows, highs = scale * np.array(figures, float).T
            chart.axes.plot(steps, means, "o-", ms=3, color=colour, label=name)
            chart.axes.fill_between(steps, lows, highs, color=colour, alpha=0.12, lw=0)
            chosen = [bool(row["chosen"]) for row in rows]
            chart.axes.plot(steps[chosen], means[chosen], "o", ms=9, mfc="none", color=colour)
        chart.axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if scale > 1:
            chart.axes.set_ylim(-5, 105)
    return chart.svg


def paths(routes: Mapping[str, Array], goal: tuple[float, float]) -> Markup:
    """Draw (N, 2) paths and the goal of them all, to one scale on both axes."""
    with _chart(("x", "y")) as chart:
        for name, points in routes.items():
            chart.axes.plot(*points.T, label=name, lw=1)
        chart.axes.plot(*goal, "*", color=_INK, ms=11, label="goal")
        chart.axes.set_aspect("equal", "datalim")
    return chart.svg


def segments(pieces: Sequence[tuple[int, Array]], labels: tuple[str, str]) -> Markup:
    """Draw (N, 2) paths, each in the colour of its segment's number from 0, ending in a dot."""
    with _chart(labels) as chart:
        named = set()
        for number, points in pieces:
            label = None if number in named else f"segment {number + 1}"
            colour = _COLOURS[number % 6]
            chart.axes.plot(*points.T, "o-", color=colour, label=label, lw=1, ms=3, markevery=[-1])
            named.add(number)
        chart.axes.set_aspect("equal", "datalim")
    return chart.svg


def histogram(values: Sequence[int], labels: tuple[str, str]) -> Markup:
    """Count whole numbers in at most 20 bins."""
    width = (max(values) - min(values)) // 20 + 1
    with _chart(labels) as chart:
        chart.axes.hist(
            values,
            (np.arange(min(values), max(values) + width + 1, width) - 0.5).tolist(),
            rwidth=0.9,
        )
        for axis in (chart.axes.xaxis, chart.axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return chart.svg


def _round_numbers_only(value: float, _: object) -> str:
    return f"{value:g}" if f"{value:e}"[0] in "125" else ""


@contextmanager
def _chart(labels: tuple[str, str], names: Sequence[str] = ()) -> Iterator[_Chart]:
    """Yield empty axes, and afterwards fill in their `svg`. `names` sizes the legend."""
    columns = min(60 // (max(map(len, names), default=0) + 6) or 1, 6)
    height = 2.7 + 0.17 * max(-(-len(names) // columns) - 1, 0)
    with mpl.rc_context(), np.errstate(all="ignore"):
        mpl.rcdefaults()  # a user's matplotlibrc must not change the bytes
        mpl.rcParams.update(_STYLE)  # type: ignore[arg-type]
        figure = Figure((4.6, height))
        chart = _Chart(
            figure.add_axes(
                (0.14, 0.16 * (2.7 / height), 0.83, 0.69 * (2.7 / height)),
                xlabel=labels[0],
                ylabel=labels[1],
            )
        )
        yield chart
        if (count := len(chart.axes.get_legend_handles_labels()[1])) > 1:
            spacing = {"handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 1.0}
            figure.legend(loc="upper center", ncols=min(count, columns), borderaxespad=0, **spacing)
        text = io.StringIO()
        nothing = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=nothing)
    svg = re.sub(r'<g id="[^"]*"', "<g", text.getvalue().replace(_INK, "currentColor"))
    # Ids are shared by a whole page.
    own = hashlib.sha256(svg.encode()).hexdigest()[:6]
    svg = re.sub(r'(id="|url\(#|href="#)', rf"\1c{own}", svg[svg.index("<svg") :])
    title = Markup('<svg role="img" aria-label="{1} by {0}"').format(*labels)
    chart.svg = title + Markup(svg.removeprefix("<svg"))  # matplotlib has escaped its text
