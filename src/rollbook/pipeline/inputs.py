"""Datasets at plain paths as the inputs of a job."""

import re
import sys
from pathlib import Path

from rollbook.core.manifest import Manifest
from rollbook.core.ownership import check_replaceable
from rollbook.core.registry import FORMATS
from rollbook.data import hub
from rollbook.data.checks.config import MISLEADING, UNWAIVABLE, ValidateConfig
from rollbook.data.fields import FieldsLike, fields_of
from rollbook.data.opening import artifact_folder, locate
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.recipes import using


def name_of(path: Path) -> str:
    """Name a dataset after its folder, and RLDS after the one above its version."""
    kind, folder = locate(path)
    is_version = kind == "rlds" and re.fullmatch(r"[\d.]+", folder.resolve().name)
    name = folder.resolve().parent.name if is_version else hub.name_of(folder)
    return re.sub(r"(?<=.)(\.zarr|\.hdf5|\.h5)?(\.zip)?$", "", name, count=1)


def source_at(path: Path, fields: FieldsLike = None) -> Artifact:
    """Take a dataset with its lineage if rollbook wrote it, and otherwise by its bytes."""
    folder = artifact_folder(path)
    source = Artifact.at(folder) if folder else Artifact.outside(locate(path)[1])
    return source._replace(fields=fields_of(path, fields))


def run_if_valid(
    job: Job,
    validation: ValidateConfig | None,
    *,
    force: bool,
    strict: bool = True,
    workers: int = 1,
) -> Manifest:
    """Validate a job's inputs, as the DAG's gates would have, and run it."""
    from rollbook.sim.validate import validate

    check_replaceable(job.out, force=force)
    formats = [locate(source.path)[0] for source in job.inputs]
    for source, kind in zip(job.inputs, formats, strict=True):
        report = validate(source.described, validation)
        is_damaged = any(report.checks.get(check) == "failed" for check in UNWAIVABLE + MISLEADING)
        if strict or is_damaged or kind == "store":
            report.require_ok()
        if report.findings:
            print(f"{source.path}:\n{report.describe_findings()}", file=sys.stderr)
    return using(job, FORMATS, formats).run(workers=workers, force=force)
