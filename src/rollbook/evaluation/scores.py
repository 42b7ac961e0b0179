"""Success rates with 95% intervals."""

import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from scipy import stats

from rollbook.core.episode import Floats
from rollbook.envs.metaworld.catalogue import TIERS

CONFIDENCE = 0.95


class Trial(NamedTuple):
    """One evaluation episode."""

    task: str
    episode: int
    seed: int
    success: bool
    total_reward: float
    instruction: str
    actions: Floats  # (steps, 4)

    def row(self) -> dict[str, Any]:
        """Give what `episodes.csv` keeps of it."""
        row = self._asdict()
        del row["actions"]
        return row | {"total_reward": round(self.total_reward, 4), "steps": len(self.actions)}


def score(trials: Sequence[Trial]) -> dict[str, Any]:
    """Give the success rate over all trials, and under `tasks` and `tiers` that of each."""
    tasks: dict[str, tuple[str, ...]] = {
        task: (task,) for task in sorted({trial.task for trial in trials})
    }
    scores = _rate(trials)
    for name, groups in {"tasks": tasks, "tiers": TIERS}.items():
        members = {group: [t for t in trials if t.task in some] for group, some in groups.items()}
        scores[name] = {group: _rate(some) for group, some in members.items() if some}
    return scores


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
    for name in scores[0].keys() & {"tasks", "tiers"}:
        combined[name] = {
            group: across_seeds([each[name][group] for each in scores]) for group in scores[0][name]
        }
    return combined


def _rate(trials: Sequence[Trial]) -> dict[str, Any]:
    successes = sum(trial.success for trial in trials)
    interval = stats.binomtest(successes, len(trials)).proportion_ci(CONFIDENCE, method="wilson")
    return _figures(successes / len(trials), interval.low, interval.high, len(trials))


def _figures(success: float, low: float, high: float, episodes: int) -> dict[str, Any]:
    rates = {"success": success, "ci_low": low, "ci_high": high}
    return {name: round(float(rate), 6) for name, rate in rates.items()} | {"episodes": episodes}
