"""Datasets at plain paths as the inputs of a job."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from rollbook.artifacts.manifest import Manifest
from rollbook.artifacts.ownership import check_replaceable
from rollbook.core.digests import content_digest
from rollbook.core.errors import UsageError
from rollbook.core.names import plain_name
from rollbook.core.places import PathLike
from rollbook.core.registry import FORMATS
from rollbook.data import hub
from rollbook.data.checks.config import MISLEADING, UNWAIVABLE, ValidateConfig
from rollbook.data.fields import DataPath, FieldsLike, fields_of
from rollbook.data.opening import locate
from rollbook.data.patterns import expanded
from rollbook.data.remote.address import is_pattern
from rollbook.stages.artifact import Artifact
from rollbook.stages.job import Job


def name_of(path: Path) -> str:
    """Name a dataset after its folder, or after the one above if that is a version's."""
    format, folder = locate(path)
    is_version = FORMATS.get(format).is_under_name and re.fullmatch(
        r"[\d.]+", folder.resolve().name
    )
    name = folder.resolve().parent.name if is_version else hub.name_of(folder)
    return re.sub(r"(?<=.)(\.zarr|\.hdf5|\.h5)?(\.zip)?$", "", name, count=1)


def usable_name(name: str) -> str:
    """Make a name that a source or an export can have."""
    name = plain_name(name).lower()[:60]
    return name if name[0].isalpha() else f"data_{name}"[:64]


def named_paths(name: str, path: PathLike, fields: FieldsLike) -> list[tuple[str, DataPath]]:
    """Pair a dataset with `name`, or else its own. A pattern's are named `name/origin`."""
    found = expanded([path], fields)
    if not is_pattern(path):
        return [(name or name_of(Path(path)), found[0])]
    return [(f"{name}/{fields_of(each).origin}".removeprefix("/"), each) for each in found]


def distinct_sources(paths: Sequence[PathLike], fields: FieldsLike = None) -> list[Artifact]:
    """Take datasets as a job's inputs, in the order given, less any that repeats another."""
    if not paths or isinstance(paths, PathLike):
        raise UsageError("give a list of one or more datasets")
    by_content: dict[object, Artifact] = {}
    for source in map(Artifact.source, expanded(paths, fields)):
        reading = source.fields.with_origin(None)
        by_content.setdefault((content_digest(source.path), reading), source)
    return list(by_content.values())


def run_if_valid(
    job: Job,
    validation: ValidateConfig | None,
    *,
    force: bool,
    strict: bool = True,
    workers: int = 1,
) -> Manifest:
    """Validate a job's inputs, as a project's gates would have, and run it.

    Unless `strict`, the faults of somebody else's dataset are only reported if it can be read.
    """
    from rollbook.sim.validate import validate

    check_replaceable(job.out, force=force)
    for source in job.stage.datasets_of(job):
        report = validate(source.described, validation)
        is_damaged = any(report.checks.get(check) == "failed" for check in UNWAIVABLE + MISLEADING)
        if strict or is_damaged or FORMATS.get(source.format).is_own:
            report.require_ok()
        if report.findings:
            print(f"{source.path}:\n{report.describe_findings()}", file=sys.stderr)
    return job.run(workers=workers, force=force)
