"""Findings as a page shows them: by check, so that a repeated fault buries no other."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from rollbook.data.findings import VALUE_MEANINGS

COLUMNS = ("severity", "check", "episode", "step", "field", "message", "value", "dimension")
Findings = Sequence[Mapping[str, Any]]


class Group(NamedTuple):
    """All findings of one check, the worst first."""

    check: str
    findings: list[dict[str, Any]]

    @property
    def totals(self) -> dict[str, int]:
        """The numbers of errors and warnings in this group."""
        return totals(self.findings)

    @property
    def episodes(self) -> list[int]:
        """The episodes that have findings in this group, the worst first."""
        numbers = dict.fromkeys(finding["episode"] for finding in self.findings)
        return [number for number in numbers if number is not None]

    @property
    def measure(self) -> str:
        """What a finding's value stands for."""
        return VALUE_MEANINGS.get(self.check, "value")


def grouped(findings: Findings) -> list[Group]:
    """Group findings by check: errors first, and the rarest first, as those are easily missed."""
    by_check: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for finding in sorted(
        findings, key=lambda finding: (finding["severity"], -abs(finding.get("value") or 0))
    ):
        by_check[finding["check"]].append({"value": None, **finding})
    groups = (Group(*pair) for pair in by_check.items())
    return sorted(groups, key=lambda group: (not group.totals["errors"], len(group.findings)))


def totals(findings: Findings) -> dict[str, int]:
    """The numbers of its errors and warnings."""
    errors = sum(finding["severity"] == "error" for finding in findings)
    return {"errors": errors, "warnings": len(findings) - errors}


def by_episode(findings: Findings) -> dict[int, list[Mapping[str, Any]]]:
    """Group findings by their episode's index."""
    found: dict[int, list[Mapping[str, Any]]] = defaultdict(list)
    for finding in findings:
        found[finding["episode"]].append(finding)
    return found


def examples(groups: Iterable[Group], readable: Collection[int], count: int) -> set[int]:
    """Pick each check's worst episode, and the next worst in turn until there are `count`."""
    ranked = [[n for n in group.episodes if n in readable] for group in groups]
    picked = {numbers[0] for numbers in ranked if numbers}
    for number in chain.from_iterable(zip_longest(*ranked)):
        if number is not None and len(picked) < count:
            picked.add(number)
    return picked
