"""Success rates with 95% intervals, and the files that hold them."""

import csv
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scipy import stats

from rollbook.core.documents import write_json

FORMAT_VERSION = 1
SCORES_FILE = "scores.json"
CONFIDENCE = 0.95


class Trial(NamedTuple):
    """One evaluation episode."""

    task: str
    seed: int
    success: bool
    steps: int
    total_reward: float


def score(trials: Sequence[Trial]) -> dict[str, Any]:
    """Give the success rate over all trials, and under `tasks` that of each task."""
    tasks = sorted({trial.task for trial in trials})
    by_task = {task: _rate([t for t in trials if t.task == task]) for task in tasks}
    return _rate(trials) | {"tasks": by_task}


def across_seeds(scores: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Average the scores of one agent's training seeds.

    The interval spans both Student's interval over the seeds and the mean of their own
    intervals: the seeds share their test starts, so agreeing does not make them certain.
    """
    rates = [each["success"] for each in scores]
    mean = statistics.fmean(rates)
    low, high = (statistics.fmean(each[end] for each in scores) for end in ("ci_low", "ci_high"))
    if len(rates) > 1:
        margin = float(stats.t.ppf((1 + CONFIDENCE) / 2, len(rates) - 1) * stats.sem(rates))
        low, high = max(0.0, min(low, mean - margin)), min(1.0, max(high, mean + margin))
    combined = _figures(mean, low, high, sum(each["episodes"] for each in scores))
    if "tasks" in scores[0]:
        combined["tasks"] = {
            task: across_seeds([each["tasks"][task] for each in scores])
            for task in scores[0]["tasks"]
        }
    return combined


def save_scores(out: Path, trials: Sequence[Trial]) -> dict[str, Any]:
    """Write `scores.json` and one row a trial to `episodes.csv`, and return the scores."""
    scores = score(trials)
    write_json(out / SCORES_FILE, scores | {"format_version": FORMAT_VERSION})
    with (out / "episodes.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([Trial._fields, *trials])
    return scores


def _rate(trials: Sequence[Trial]) -> dict[str, Any]:
    successes = sum(trial.success for trial in trials)
    interval = stats.binomtest(successes, len(trials)).proportion_ci(CONFIDENCE, method="wilson")
    return _figures(successes / len(trials), interval.low, interval.high, len(trials))


def _figures(success: float, low: float, high: float, episodes: int) -> dict[str, Any]:
    rates = {"success": success, "ci_low": low, "ci_high": high}
    return {name: round(float(rate), 6) for name, rate in rates.items()} | {"episodes": episodes}
