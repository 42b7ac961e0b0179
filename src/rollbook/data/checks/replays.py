"""Findings from the replay report that `simulate` leaves in a store."""

from collections.abc import Iterator, Mapping
from typing import Any

from rollbook.core.episode import Episode
from rollbook.data.findings import Finding

REPORT, REPORT_FILE = "replay_report", "replay_report.csv"  # a store's attribute, and its table
# In an episode's metadata: the step from which its actions do not belong to its states, or -1.
MISMATCH = "mismatch_at_step"
CHECK = "action_mismatch"


def check_actions_fit(episode: Episode, index: int) -> Iterator[Finding]:
    """Find an episode that has recorded states, and actions that did not lead to them."""
    if isinstance(step := episode.metadata[MISMATCH], int) and step >= 0:
        message = (
            "the actions do not belong to the recorded states: played from them, they move the "
            "robot elsewhere. They may be another episode's, shifted, or for another controller"
        )
        yield Finding(CHECK, "error", message, index, step, "action")


def check_source_fitted(attributes: Mapping[str, Any]) -> Iterator[Finding]:
    """Warn of such episodes in the source of a store whose states come from playing the actions."""
    report = attributes.get(REPORT)
    if isinstance(report, dict) and report.get("mode") == "actions":
        for number in report.get("mismatched") or ():
            message = f"in episode {number} of the source, the actions do not belong to the states"
            yield Finding(CHECK, "warning", message, field="action")


def describe_report(report: Mapping[str, Any]) -> list[str]:
    """Put a replay report's figures into sentences."""
    then, now = (
        ", ".join(f"{name} {version}" for name, version in report[key].items())
        for key in ("recorded_with", "played_with")
    )
    lines = [
        f"Of {report['demonstrations']} demonstrations, {report['recordings_succeeding']} succeed "
        f"in their recorded states, and {report['replays_succeeding']} when their actions are "
        "played.",
        f"Played, {report['leaving']} get more than {report['leaves_at']} m or rad from their "
        f"recording in some joint. The largest drift is {report['largest_drift']}.",
        f"Recorded with {then or 'versions that the files do not state'}; played with {now}.",
    ]
    if mismatched := report["mismatched"]:
        numbers = ", ".join(map(str, mismatched[:20])) + (", ..." if mismatched[20:] else "")
        lines.append(
            f"Finding ({CHECK}): the actions do not belong to the states in episodes {numbers}."
        )
    return lines
