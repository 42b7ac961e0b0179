"""Success rates and mean returns or errors, with 95% intervals.

An interval is `ci_low` and `ci_high`. It lies within the values that its figure can take. Both ends
are None where the data give no estimate of the spread: one return or error, or several equal ones.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rollbook.core.episode import Array

CONFIDENCE = 0.95
_UPPER_QUANTILE = (1 + CONFIDENCE) / 2
METRICS = ("success", "return", "error")

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)
_RANGES = {"success": (0.0, 1.0), "error": (0.0, math.inf)}
# A return's range depends on the game or family, so scores carry it, for `across_seeds` to read.
_RANGE_KEYS = ("lowest_possible", "highest_possible")


def success_rate(successes: Sequence[bool]) -> dict[str, Any]:
    """Give the share of successes with Wilson's interval."""
    count, total = sum(successes), len(successes)
    z = statistics.NormalDist().inv_cdf(_UPPER_QUANTILE)
    centre = (count + z**2 / 2) / (total + z**2)
    margin = z * math.sqrt(count * (total - count) / total + z**2 / 4) / (total + z**2)
    interval = _clipped((centre - margin, centre + margin), _RANGES["success"])
    return _figures("success", count / total, interval, total)


def mean_return(
    returns: Sequence[float], metric: str = "return", limits: Bounds = UNBOUNDED
) -> dict[str, Any]:
    """Give the mean with Student's interval.

    Args:
        returns: One value for each episode.
        metric: The key of the mean, `return` or `error`.
        limits: The lowest and highest return that an episode can have.

    """
    mean, margin = statistics.fmean(returns), _margin(returns)
    known = {
        key: limit for key, limit in zip(_RANGE_KEYS, limits, strict=True) if math.isfinite(limit)
    }
    interval = _clipped((mean - margin, mean + margin), _RANGES.get(metric, limits))
    return _figures(metric, mean, interval, len(returns)) | known


def interval_text(scores: Mapping[str, Any], spec: str) -> str:
    """Give "LOW to HIGH", each formatted by `spec`, or "no interval"."""
    if scores["ci_low"] is None:
        return "no interval"
    return f"{scores['ci_low']:{spec}} to {scores['ci_high']:{spec}}"


def metric_of(scores: Mapping[str, Any]) -> str:
    """Name the figure that the scores are about."""
    return next(metric for metric in METRICS if metric in scores)


def across_seeds(scores: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Average the scores of one agent's training seeds.

    The interval spans both Student's interval over the seeds and the mean of their own
    intervals: the seeds share their test starts, so agreeing does not make them certain.
    """
    return _averaged(scores, is_one_task=scores[0].get("task_count") == 1)


def _averaged(scores: Sequence[dict[str, Any]], *, is_one_task: bool) -> dict[str, Any]:
    """`is_one_task` marks a meta-test on one task, whose intervals are over tasks."""
    metric = metric_of(scores[0])
    values = [score[metric] for score in scores]
    mean, margin = statistics.fmean(values), _margin(values)
    own = [_interval_or_point(score, metric) for score in scores]
    low, high = (statistics.fmean(ends) for ends in zip(*own, strict=True))
    known = {key: scores[0][key] for key in _RANGE_KEYS if key in scores[0]}
    lowest, highest = map(known.get, _RANGE_KEYS, UNBOUNDED)
    interval: Bounds | None = _clipped(
        (min(low, mean - margin), max(high, mean + margin)), _RANGES.get(metric, (lowest, highest))
    )
    if metric != "success" and (is_one_task or scores[0]["episodes"] == 1):
        interval = None  # the seeds share one start, which says nothing of the others
    combined = _figures(metric, mean, interval, sum(score["episodes"] for score in scores)) | known
    combined |= {key: scores[0][key] for key in ("protocol", "mujoco") if key in scores[0]}
    if "gain" in scores[0]:
        combined["gain"] = _averaged([score["gain"] for score in scores], is_one_task=is_one_task)
    for name in sorted(scores[0].keys() & {"solved", "error_of_mean"}):
        combined[name] = round(statistics.fmean(score[name] for score in scores), 6)
    for name in scores[0].keys() & {"tasks", "tiers", "steps"}:
        combined[name] = {
            group: _averaged([score[name][group] for score in scores], is_one_task=is_one_task)
            for group in scores[0][name]
        }
    return combined


def paired_difference(
    first: Array, second: Array, tasks: Array, *, is_binary: bool
) -> dict[str, Any]:
    """Give the mean of `first` minus `second`, each (training seeds, starts), with its interval.

    Each one's seeds and the starts are drawn anew in a repeat, and the tasks are not. The three
    variances add up, with Welch and Satterthwaite's degrees of freedom.
    """
    gaps = first.mean(axis=0) - second.mean(axis=0)
    groups = [gaps[tasks == task] for task in np.unique(tasks)]
    groups = groups if 2 * len(groups) <= len(gaps) else [gaps]
    # As Agresti and Min do: starts that all end alike would otherwise leave no doubt.
    squares = sum(len(group) * group.var() for group in groups) + is_binary * 2 / (
        len(first) + len(second)
    )
    free = max(len(gaps) - len(groups), 1)
    variance = squares / free / len(gaps)
    doubt, counts = variance**2 / free, [free]
    for runs in (side for side in (first, second) if len(side) > 1):
        between = runs.mean(axis=1).var(ddof=1) / len(runs)
        # The luck of single episodes also spreads the seeds, and the gaps have counted it.
        luck = (runs - runs.mean(axis=1, keepdims=True)).var(axis=0, ddof=1).sum()
        variance += max(between - luck / max(len(gaps) - 1, 1) / runs.size, 0)
        doubt, counts = doubt + between**2 / (len(runs) - 1), [*counts, len(runs) - 1]
    freedom = max(variance**2 / doubt if doubt else 0, min(counts))
    mean, margin = gaps.mean(), _students_quantile(freedom) * variance**0.5
    interval = _clipped((mean - margin, mean + margin), (-1, 1) if is_binary else UNBOUNDED)
    has_interval = is_binary or len(gaps) > 1
    return _figures("difference", mean, interval if has_interval else None, len(gaps))


def _margin(values: Sequence[float]) -> float:
    if len(values) < 2:
        return 0.0
    error = statistics.stdev(values) / len(values) ** 0.5
    return float(_students_quantile(len(values) - 1) * error)


def _students_quantile(freedom: float) -> float:
    from scipy.special import stdtrit  # slow to import, and scipy.stats far slower

    return float(stdtrit(freedom, _UPPER_QUANTILE))


def _interval_or_point(scores: Mapping[str, Any], metric: str) -> Bounds:
    if scores["ci_low"] is None:
        return scores[metric], scores[metric]
    return scores["ci_low"], scores["ci_high"]


def _clipped(interval: Bounds, limits: Bounds) -> Bounds:
    return max(interval[0], limits[0]), min(interval[1], limits[1])


def _figures(metric: str, mean: float, interval: Bounds | None, episodes: int) -> dict[str, Any]:
    low, high = (round(float(end), 6) for end in interval or (mean, mean))
    ends = {"ci_low": low, "ci_high": high} if low < high else {"ci_low": None, "ci_high": None}
    return {metric: round(float(mean), 6), **ends, "episodes": episodes}
