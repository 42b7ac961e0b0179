"""What validation has to say."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from rollbook.core.errors import DataError, RollbookError
from rollbook.data.checks.config import CHECKS

_MOST_LINES = 5
MEASURES = {
    "finite": "values that are not finite",
    "action_range": "value",
    "state_history": "difference",
    "timestamps": "gap",
    "blank_frames": "blank frames",
    "frozen_frames": "repeated frames",
    "idle_steps": "idle share",
    "resimulation": "difference",
    "statistics": "difference",
    "video_length": "pictures too many",
    "lost_chunks": "rows lost",
}


class CannotCheckError(RollbookError):
    """What a check needs is not at hand. The report then says so."""


@dataclass(frozen=True)
class Finding:
    """One thing that a check found. Only an error closes the gate."""

    check: str
    severity: Literal["error", "warning"]
    message: str
    episode: int | None = None
    step: int | None = None  # counted from the episode's start; T is the final observation
    field: str | None = None
    value: float | None = None  # what `MEASURES` says. The farther from 0, the worse

    def __post_init__(self) -> None:
        is_number = self.value is not None and math.isfinite(self.value)  # JSON has no other
        vars(self)["value"] = float(f"{self.value:.6g}") if is_number else None

    def __str__(self) -> str:
        numbers = {"episode": self.episode, "step": self.step}
        place = "".join(f", {name} {n}" for name, n in numbers.items() if n is not None)
        return f"{self.severity}: {self.check}{place}: {self.message}"


@dataclass(frozen=True)
class Report:
    """The outcome of all checks on one dataset."""

    path: str
    findings: Sequence[Finding]
    ran: Collection[str]
    accepted: Collection[str] = ()
    known: Sequence[str] = CHECKS  # all checks for this kind of data

    @property
    def ok(self) -> bool:
        """Whether the data may be used."""
        return all(finding.severity != "error" for finding in self.findings)

    @property
    def checks(self) -> dict[str, str]:
        """Each check's outcome: `passed`, `failed`, `accepted` or `skipped`."""
        outcomes = {check: "passed" if check in self.ran else "skipped" for check in self.known}
        outcomes |= {f.check: "accepted" for f in self.findings if f.check in self.accepted}
        return outcomes | {f.check: "failed" for f in self.findings if f.severity == "error"}

    def as_json(self) -> dict[str, Any]:
        """Give the report as plain values."""
        findings = [asdict(finding) for finding in self.findings]
        return {"ok": self.ok, "checks": self.checks, "findings": findings}

    def describe_findings(self) -> str:
        """List the first findings of each check, errors before warnings."""
        groups = defaultdict(list)
        for finding in sorted(self.findings, key=lambda finding: finding.severity):
            groups[finding.severity, finding.check].append(finding)
        lines: list[str] = []
        for (_, check), group in groups.items():
            lines += map(str, group[:_MOST_LINES])
            if len(group) > _MOST_LINES:
                rest = len(group) - _MOST_LINES
                lines.append(f"  and {rest} more of {check}; `rollbook validate --json` lists all")
        return "\n".join(lines)

    def require_ok(self) -> None:
        """Raise a `DataError` with the findings if any is an error."""
        if not self.ok:
            raise DataError(f"{self.path} failed validation:\n{self.describe_findings()}")
