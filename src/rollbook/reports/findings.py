"""Findings as a page shows them: by check, so that a repeated fault buries no other."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from rollbook.data.findings import MEASURES

COLUMNS = ("severity", "check", "episode", "step", "field", "message", "value")
Findings = Sequence[Mapping[str, Any]]


class Group(NamedTuple):
    """All findings of one check, the worst first."""

    check: str
    findings: list[dict[str, Any]]

    @property
    def totals(self) -> dict[str, int]:
        """Its errors and warnings."""
        return totals(self.findings)

    @property
    def episodes(self) -> list[int]:
        """Those that it is about, the worst first."""
        numbers = dict.fromkeys(each["episode"] for each in self.findings)
        return [each for each in numbers if each is not None]

    @property
    def measure(self) -> str:
        """What a finding's value stands for."""
        return MEASURES.get(self.check, "value")


def grouped(findings: Findings) -> list[Group]:
    """Put the checks with errors first, and of those the rarest, which are the easiest to miss."""
    by_check: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for each in sorted(findings, key=lambda each: (each["severity"], -abs(each.get("value") or 0))):
        by_check[each["check"]].append({"value": None, **each})
    groups = (Group(*each) for each in by_check.items())
    return sorted(groups, key=lambda each: (not each.totals["errors"], len(each.findings)))


def totals(findings: Findings) -> dict[str, int]:
    """Count errors and warnings."""
    errors = sum(each["severity"] == "error" for each in findings)
    return {"errors": errors, "warnings": len(findings) - errors}


def by_episode(findings: Findings) -> dict[int, list[Mapping[str, Any]]]:
    """Give each episode's."""
    found: dict[int, list[Mapping[str, Any]]] = defaultdict(list)
    for each in findings:
        found[each["episode"]].append(each)
    return found


def examples(groups: Iterable[Group], readable: Collection[int], count: int) -> set[int]:
    """Pick each check's worst episode, and the next worst in turn until there are `count`."""
    ranked = [[n for n in each.episodes if n in readable] for each in groups]
    picked = {each[0] for each in ranked if each}
    for number in chain.from_iterable(zip_longest(*ranked)):
        if number is not None and len(picked) < count:
            picked.add(number)
    return picked
