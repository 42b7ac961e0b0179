"""Success rates and mean returns, with 95% intervals."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from scipy import stats

CONFIDENCE = 0.95


def success_rate(successes: Sequence[bool]) -> dict[str, Any]:
    """Give the share of successes with Wilson's interval."""
    count, total = sum(successes), len(successes)
    interval = stats.binomtest(count, total).proportion_ci(CONFIDENCE, method="wilson")
    return _figures("success", count / total, interval.low, interval.high, total)


def mean_return(returns: Sequence[float]) -> dict[str, Any]:
    """Give the mean with Student's interval. A single episode has no spread, and so no interval."""
    mean, margin = statistics.fmean(returns), _margin(returns)
    return _figures("return", mean, mean - margin, mean + margin, len(returns))


def metric_of(scores: Mapping[str, Any]) -> str:
    """Name the figure that the scores are about."""
    return "success" if "success" in scores else "return"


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
    if "solved" in scores[0]:
        combined["solved"] = round(statistics.fmean(each["solved"] for each in scores), 6)
    for name in scores[0].keys() & {"tasks", "tiers", "steps"}:
        combined[name] = {
            group: across_seeds([each[name][group] for each in scores]) for group in scores[0][name]
        }
    return combined


def _margin(values: Sequence[float]) -> float:
    if len(values) < 2:
        return 0.0
    error = statistics.stdev(values) / len(values) ** 0.5
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * error)


def _figures(metric: str, mean: float, low: float, high: float, episodes: int) -> dict[str, Any]:
    values = {metric: mean, "ci_low": low, "ci_high": high}
    return {name: round(float(value), 6) for name, value in values.items()} | {"episodes": episodes}
