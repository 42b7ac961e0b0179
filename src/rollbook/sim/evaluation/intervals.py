"""Success rates and mean returns or errors, with 95% intervals."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from rollbook.core.episode import Array

CONFIDENCE = 0.95
METRICS = ("success", "return", "error")


def success_rate(successes: Sequence[bool]) -> dict[str, Any]:
    """Give the share of successes with Wilson's interval."""
    count, total = sum(successes), len(successes)
    interval = stats.binomtest(count, total).proportion_ci(CONFIDENCE, method="wilson")
    return _figures("success", count / total, interval.low, interval.high, total)


def mean_return(returns: Sequence[float], metric: str = "return") -> dict[str, Any]:
    """Give the mean with Student's interval. A single episode has no spread, and so no interval."""
    mean, margin = statistics.fmean(returns), _margin(returns)
    return _figures(metric, mean, mean - margin, mean + margin, len(returns))


def metric_of(scores: Mapping[str, Any]) -> str:
    """Name the figure that the scores are about."""
    return next(metric for metric in METRICS if metric in scores)


def across_seeds(scores: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Average the scores of one agent's training seeds.

    The interval spans both Student's interval over the seeds and the mean of their own
    intervals: the seeds share their test starts, so agreeing does not make them certain.
    """
    metric = metric_of(scores[0])
    values = [each[metric] for each in scores]
    mean, margin = statistics.fmean(values), _margin(values)
    low, high = (statistics.fmean(each[end] for each in scores) for end in ("ci_low", "ci_high"))
    low, high = min(low, mean - margin), max(high, mean + margin)
    if metric == "success":
        low, high = max(low, 0.0), min(high, 1.0)
    combined = _figures(metric, mean, low, high, sum(each["episodes"] for each in scores))
    if "gain" in scores[0]:
        combined["gain"] = across_seeds([each["gain"] for each in scores])
    for name in sorted(scores[0].keys() & {"solved", "error_of_mean"}):
        combined[name] = round(statistics.fmean(each[name] for each in scores), 6)
    for name in scores[0].keys() & {"tasks", "tiers", "steps"}:
        combined[name] = {
            group: across_seeds([each[name][group] for each in scores]) for group in scores[0][name]
        }
    return combined


def paired_difference(
    first: Array, second: Array, tasks: Array, *, is_binary: bool
) -> dict[str, Any]:
    """Give the mean of `first` less `second`, each (training seeds, starts), with its interval.

    Each one's seeds and the starts are drawn anew in a repeat, and the tasks are not. The three
    variances add up, with Welch and Satterthwaite's degrees of freedom.
    """
    gaps = first.mean(axis=0) - second.mean(axis=0)
    groups = [gaps[tasks == task] for task in np.unique(tasks)]
    groups = groups if 2 * len(groups) <= len(gaps) else [gaps]
    # As Agresti and Min do: starts that all end alike would otherwise leave no doubt.
    squares = sum(len(each) * each.var() for each in groups) + is_binary * 2 / (
        len(first) + len(second)
    )
    free = max(len(gaps) - len(groups), 1)
    variance = squares / free / len(gaps)
    doubt, counts = variance**2 / free, [free]
    for runs in (each for each in (first, second) if len(each) > 1):
        between = runs.mean(axis=1).var(ddof=1) / len(runs)
        # The luck of single episodes also spreads the seeds, and the gaps have counted it.
        luck = (runs - runs.mean(axis=1, keepdims=True)).var(axis=0, ddof=1).sum()
        variance += max(between - luck / max(len(gaps) - 1, 1) / runs.size, 0)
        doubt, counts = doubt + between**2 / (len(runs) - 1), [*counts, len(runs) - 1]
    freedom = max(variance**2 / doubt if doubt else 0, min(counts))
    mean, margin = gaps.mean(), stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * variance**0.5
    reach = 1 if is_binary else np.inf
    return _figures(
        "difference", mean, max(mean - margin, -reach), min(mean + margin, reach), len(gaps)
    )


def _margin(values: Sequence[float]) -> float:
    if len(values) < 2:
        return 0.0
    error = statistics.stdev(values) / len(values) ** 0.5
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * error)


def _figures(metric: str, mean: float, low: float, high: float, episodes: int) -> dict[str, Any]:
    values = {metric: mean, "ci_low": low, "ci_high": high}
    return {name: round(float(value), 6) for name, value in values.items()} | {"episodes": episodes}
