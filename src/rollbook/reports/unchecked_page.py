"""The page of a dataset that has not passed validation, or lies outside any project."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import Origin
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.fields import DataPath
from rollbook.reports.config import ReportConfig
from rollbook.reports.data_page import write_dataset_page
from rollbook.reports.lineage import trace
from rollbook.sim.validate import validate


def write_unchecked_page(
    out: Path,
    data: DataPath,
    *,
    name: str,
    config: ReportConfig,
    validation: ValidateConfig,
    origin: tuple[str, dict[str, Origin]],
    group: str | None = None,
    places: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Validate `data` and write its page. `origin` is its key and its lineage."""
    report, params = validate(data, validation), validation.model_dump(mode="json")
    findings = report.as_json() | {"params": params, "measures": report.measures}
    row = write_dataset_page(
        out,
        data,
        name,
        config,
        findings,
        trace([origin[0]], origin[1], places or {}),
        group=group,
    )
    return row | {"group": group} if group else row
