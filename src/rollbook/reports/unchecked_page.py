"""The page of a dataset that no gate has passed: one that failed, or one outside any project."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import Origin
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.fields import DataPath
from rollbook.reports.config import ReportConfig
from rollbook.reports.data_page import compose
from rollbook.reports.pages import behind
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
    """Validate `data` and write its page. `origin` is its key and its chain."""
    findings = validate(data, validation).as_json() | {"params": validation.model_dump(mode="json")}
    row = compose(
        out, data, name, config, findings, behind([origin], places or {}), home=bool(group)
    )
    return row | {"group": group} if group else row
