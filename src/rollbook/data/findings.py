"""A fault that a reader or a check found in a dataset."""

import math
from dataclasses import dataclass
from typing import Literal

from rollbook.core.errors import RollbookError

Severity = Literal["error", "warning"]
# By check, what a finding's `value` measures.
VALUE_MEANINGS = {
    "finite": "values that are not finite",
    "action_range": "value",
    "state_history": "difference",
    "timestamps": "gap",
    "blank_frames": "blank frames",
    "frozen_frames": "repeated frames",
    "idle_steps": "share of steps without any change",
    "resimulation": "difference",
    "statistics": "difference",
    "video_length": "pictures too many",
    "lost_chunks": "rows lost",
    "near_duplicate": "likeness",
    "near_split_leak": "likeness",
    "spike": "size in standard deviations",
    "aborted": "share missing",
    "dead_channel": "share dead",
    "action_lag": "shift in steps",
    "pause": "pause in steps",
    "jerky_motion": "multiple of the usual jerk",
}


class CannotCheckError(RollbookError):
    """A check cannot run, such as without its simulator. The report says why."""


@dataclass(frozen=True)
class Finding:
    """One fault. An error fails validation, and a warning does not."""

    check: str
    severity: Severity
    message: str
    episode: int | None = None
    step: int | None = None  # counted from the episode's start; T is the final observation
    field: str | None = None
    value: float | None = None  # see `VALUE_MEANINGS`. The farther from 0, the worse
    dimension: int | None = None  # of the flattened `field`

    def __post_init__(self) -> None:
        is_number = self.value is not None and math.isfinite(self.value)  # JSON has no other
        vars(self)["value"] = float(f"{self.value:.6g}") if is_number else None

    def __str__(self) -> str:
        numbers = {"episode": self.episode, "step": self.step}
        place = "".join(f", {name} {n}" for name, n in numbers.items() if n is not None)
        return f"{self.severity}: {self.check}{place}: {self.message}"
