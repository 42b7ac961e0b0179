"""What validation has to say."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from rollbook.core.errors import DataError

CHECKS = (
    "digests",
    "structure",
    "finite",
    "action_range",
    "duplicates",
    "blank_frames",
    "frozen_frames",
    "idle_steps",
    "resimulation",
)
_MOST_LINES = 20


@dataclass(frozen=True)
class Finding:
    """One thing that a check found. Only an error closes the gate."""

    check: str
    severity: Literal["error", "warning"]
    message: str
    episode: int | None = None
    step: int | None = None  # counted from the episode's start; T is the final observation
    field: str | None = None

    def __str__(self) -> str:
        numbers = {"episode": self.episode, "step": self.step}
        place = "".join(f", {name} {n}" for name, n in numbers.items() if n is not None)
        return f"{self.severity}: {self.check}{place}: {self.message}"


@dataclass(frozen=True)
class Report:
    """The outcome of all checks on one store."""

    path: str
    findings: Sequence[Finding]
    skipped: frozenset[str]

    @property
    def ok(self) -> bool:
        """Whether the data may be used."""
        return all(finding.severity != "error" for finding in self.findings)

    @property
    def checks(self) -> dict[str, str]:
        """Each check's outcome: `passed`, `failed` or `skipped`."""
        failed = {finding.check for finding in self.findings if finding.severity == "error"}
        return {
            check: "failed" if check in failed else "skipped" if check in self.skipped else "passed"
            for check in CHECKS
        }

    def as_json(self) -> dict[str, Any]:
        """Give the report as plain values."""
        findings = [asdict(finding) for finding in self.findings]
        return {"ok": self.ok, "checks": self.checks, "findings": findings}

    def describe_findings(self) -> str:
        """List the first findings, errors before warnings."""
        lines = [str(f) for f in sorted(self.findings, key=lambda f: f.severity)[:_MOST_LINES]]
        if len(self.findings) > _MOST_LINES:
            rest = len(self.findings) - _MOST_LINES
            lines.append(f"and {rest} more; `rollbook validate --json` lists all")
        return "\n".join(lines)

    def require_ok(self) -> None:
        """Raise a `DataError` with the findings if any is an error."""
        if not self.ok:
            raise DataError(f"{self.path} failed validation:\n{self.describe_findings()}")
