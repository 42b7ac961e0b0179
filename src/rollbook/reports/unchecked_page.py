"""The page of a dataset outside any project. No gate comes first, so it shows errors too."""

from pathlib import Path
from typing import Any

from rollbook.core.manifest import Origin
from rollbook.data.checks.config import ValidateConfig
from rollbook.reports.config import ReportConfig
from rollbook.reports.data_page import compose
from rollbook.reports.pages import behind
from rollbook.sim.validate import validate


def write_unchecked_page(
    out: Path,
    data: Path,
    *,
    name: str,
    config: ReportConfig,
    validation: ValidateConfig,
    origin: tuple[str, dict[str, Origin]],
) -> dict[str, Any]:
    """Validate `data` and write its page. `origin` is its key and its chain."""
    findings = validate(data, validation).as_json()
    return compose(out, data, name, config, findings, behind([origin], {}))
