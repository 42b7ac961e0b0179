"""Put scores into words and tables for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

_MOST_AGENTS = 50
_FORMATS = {"success": ".1%", "return": ".2f", "error": ".4g"}


def describe_scores(scores: Mapping[str, Any]) -> str:
    """Lay out any evaluation's scores."""
    if "steps" in scores and "family" in scores:
        return _describe_adaptation(scores)
    if "error" in scores:
        return describe_error(scores)
    if "return" in scores:
        mean = f"{scores['return']:.1f} over {scores['episodes']} games"
        return f"{mean} (95%: {_interval(scores, '.1f')})"
    lines = [f"{'task':<29}{'success':>8}  {'95% interval':<17}{'episodes':>9}"]
    tiers = scores["tiers"] if len(scores["tiers"]) > 1 else {}
    for name, row in {**scores["tasks"], **tiers, "all": scores}.items():
        interval = f"{row['ci_low']:.1%} to {row['ci_high']:.1%}"
        lines.append(f"{name:<29}{row['success']:>8.1%}  {interval:<17}{row['episodes']:>9}")
    if "protocol" in scores:
        lines.append(f"by the protocol {scores['protocol']}, on MuJoCo {scores['mujoco']}")
    return "\n".join(lines)


def describe_agents(rows: Sequence[Mapping[str, Any]]) -> str:
    """Lay out the scores of a project's agents, one line for each evaluation."""
    from rollbook.core.display import printable
    from rollbook.sim.evaluation.intervals import metric_of

    table = [("agent", "score", "95% interval", "episodes", "seeds")]
    for row in rows[:_MOST_AGENTS]:
        metric = metric_of(row)
        format = _FORMATS[metric]
        name = row["agent"] + (f" ({row['evaluation']})" if row["evaluation"] else "")
        score, counts = (
            f"{metric} {row[metric]:{format}}",
            (str(row["episodes"]), str(row["seeds"])),
        )
        table.append((printable(name), score, _interval(row, format), *counts))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
    more = [f"and {len(rows) - _MOST_AGENTS} more in the report"] if rows[_MOST_AGENTS:] else []
    return "\n".join(lines + more)


def describe_error(scores: Mapping[str, Any]) -> str:
    """Put an action error on held-out episodes into words."""
    return (
        f"error {scores['error']:.4g} on {scores['episodes']} held-out episodes "
        f"(95%: {_interval(scores, '.4g')}); "
        f"their mean action has {scores['error_of_mean']:.4g}"
    )


def _describe_adaptation(scores: Mapping[str, Any]) -> str:
    def with_interval(row: Mapping[str, Any]) -> str:
        return f"{row['return']:9.2f} ({_interval(row, '.2f')})"

    lines = [f"{scores['task_count']} tasks of {scores['family']}, with 95% intervals"]
    lines.append(f"{'steps':>5}{'return':>9}{'gain':>34}")
    for step, row in scores["steps"].items():
        gain = with_interval(row["gain"]) if int(step) else ""
        solved = f"{row['solved']:.1%} solved" if "solved" in row else ""
        lines.append(f"{step:>5}{with_interval(row):<34}{gain:<34}{solved}".rstrip())
    return "\n".join(lines)


def _interval(scores: Mapping[str, Any], format: str) -> str:
    from rollbook.sim.evaluation.intervals import interval_text

    return interval_text(scores, format)
