"""The outcome of validating one dataset."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError, FindingsError
from rollbook.data.checks.config import CHECKS
from rollbook.data.findings import Finding
from rollbook.data.quality.measures import Measures

REPORT_FILE = "report.json"
_MOST_LINES = 5


@dataclass(frozen=True)
class Report:
    """The outcome of all checks on one dataset."""

    path: str
    findings: Sequence[Finding]
    ran: Collection[str]
    accepted: Collection[str] = ()
    known: Sequence[str] = CHECKS  # all checks for this kind of data
    measures: Sequence[Measures] = field(default=(), repr=False)  # by episode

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
            raise FindingsError(f"{self.path} failed validation:\n{self.describe_findings()}")


def saved_findings(folder: Path) -> list[Finding]:
    """Read the findings of the report that the validate stage has written to `folder`."""
    document = read_json(folder / REPORT_FILE, DataError, MAX_BYTES)
    return [Finding(**finding) for finding in document["findings"]]
