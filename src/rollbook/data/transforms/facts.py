"""What a condition knows of an episode beside its content: findings, measures and marks."""

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollbook.core.dataset import Dataset
from rollbook.core.identity import identity_of
from rollbook.data.checks.report import saved_findings
from rollbook.data.marks import Mark, read_marks
from rollbook.data.quality.measures import read_measures


class Facts:
    """Reads the validation reports of some datasets, each by name, and a file of marks."""

    def __init__(
        self, datasets: Mapping[str, Dataset], reports: Mapping[str, Path], marks: Path | None
    ) -> None:
        self._datasets, self._marks = datasets, read_marks(marks) if marks else None
        self._findings = {name: _findings_in(folder) for name, folder in reports.items()}
        self._measures = {name: read_measures(folder) for name, folder in reports.items()}

    def about(self, name: str, index: int) -> dict[str, Any]:
        """Give the values of one episode. A measure that it lacks is NaN, which no limit passes."""
        values: dict[str, Any] = {"source": name, "episode": index, "findings": []}
        if name in self._findings:
            values["findings"] = sorted(self._findings[name].get(index, ()))
            measures = self._measures[name][index].items()
            values |= {key: math.nan if value is None else value for key, value in measures}
        if self._marks is not None:
            identity = identity_of(self._datasets[name].episode_without_images(index))
            values |= self._marks.get(identity, Mark())._asdict()
        return values


def _findings_in(report: Path) -> dict[int | None, set[str]]:
    found = defaultdict(set)
    for finding in saved_findings(report):
        found[finding.episode].add(finding.check)
    return found
