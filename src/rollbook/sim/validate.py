"""The validate stage: the checks of `data`, and re-simulation."""

from pathlib import Path
from typing import Any

from rollbook.core.documents import write_json
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.checks.findings import Report
from rollbook.data.checks.run import run_checks
from rollbook.data.fields import DataPath, FieldsLike, described
from rollbook.sim.resimulate import Resimulation


def validate(
    path: DataPath,
    config: ValidateConfig | None = None,
    workers: int = 1,
    *,
    fields: FieldsLike = None,
) -> Report:
    """Check a dataset or a replay folder. Faults come back as findings, not as exceptions.

    Any other artifact, such as a checkpoint, is checked against its manifest.
    """
    return run_checks(described(path, fields), config or ValidateConfig(), Resimulation, workers)


def gate(
    out: Path, dataset: DataPath, *, config: ValidateConfig, workers: int = 1
) -> dict[str, Any]:
    """Save the report on `dataset` to `out` if it passes, and otherwise raise its findings."""
    report = validate(dataset, config, workers)
    report.require_ok()
    write_json(out / "report.json", report.as_json())
    return {"ok": True, "warnings": len(report.findings)}
