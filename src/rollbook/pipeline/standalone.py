"""The data stages on plain paths, outside any project. They write what the workflow writes."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from rollbook.collection.config import CollectConfig
from rollbook.core.errors import DataError, UsageError, unknown_name
from rollbook.core.manifest import Manifest
from rollbook.core.staging import check_replaceable
from rollbook.datasets.opening import artifact_folder, locate, open_dataset
from rollbook.export.config import FORMATS, ExportConfig
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.params import MERGED, SOURCE_NAME
from rollbook.pipeline.recipes import collect_job, export_job
from rollbook.rendering.config import RenderConfig
from rollbook.replay.config import ReplayConfig
from rollbook.reports.config import ReportConfig
from rollbook.validation.config import UNWAIVABLE, ValidateConfig

PathLike = Path | str


def collect(
    task: str,
    out: PathLike,
    config: CollectConfig | None = None,
    *,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Gather successful expert episodes of `task` into a store at `out`."""
    return collect_job(task, config or CollectConfig(), Path(out)).run(workers=workers, force=force)


def render(
    store: PathLike,
    out: PathLike,
    config: RenderConfig | None = None,
    *,
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Copy a store to `out` with camera frames."""
    job = Job("render", Path(out), {"config": config or RenderConfig()}, (_store_at(store),))
    return job.run(workers=workers, force=force)


def export_dataset(
    datasets: PathLike | Sequence[PathLike],
    out: PathLike,
    format: str = "rlds",
    config: ExportConfig | None = None,
    *,
    name: str | None = None,
    replay: ReplayConfig | None = None,
    validation: ValidateConfig | None = None,
    strict: bool = False,
    force: bool = False,
) -> Manifest:
    """Validate datasets of any format, then write their episodes as one dataset.

    RLDS goes to `out/<name>/1.0.0`, where TFDS looks for it. Unless `strict`, somebody else's
    dataset is converted as it is if it can be read, and its faults are only reported. The
    format `yarr` follows `replay`, and keeps every camera unless that names some.
    """
    paths = [Path(datasets)] if isinstance(datasets, PathLike) else list(map(Path, datasets))
    if format not in (*FORMATS, "yarr"):
        raise unknown_name("format", format, (*FORMATS, "yarr"))
    if not paths:
        raise UsageError("name at least one dataset to export")
    sources = tuple(map(source_at, paths))
    if format == "yarr":
        replay = replay or ReplayConfig()
        if "cameras" not in replay.model_fields_set:
            replay = replay.model_copy(update={"cameras": open_dataset(paths[0]).cameras})
        job = Job("replay", Path(out), {"config": replay}, sources)
        return run_if_valid(job, validation, force=force, strict=strict)
    if name is None:
        name = MERGED if len(paths) > 1 else open_dataset(paths[0]).name.lower()[:60]
        name = name if name[0].isalpha() else f"data_{name}"[:64]
    if not re.fullmatch(SOURCE_NAME, name):
        raise UsageError(f"{name!r} cannot be a name; use lower-case letters, digits and _")
    folder = Path(out, name) if format == "rlds" else Path(out)
    job = export_job(format, name, config or ExportConfig(), folder, sources)
    return run_if_valid(job, validation, force=force, strict=strict)


def report(
    path: PathLike,
    out: PathLike,
    config: ReportConfig | None = None,
    *,
    validation: ValidateConfig | None = None,
    force: bool = False,
) -> Manifest:
    """Validate a dataset or a replay folder, and write its page to `out/index.html`."""
    try:
        source = source_at(Path(path))
    except DataError:  # a damaged manifest, which the page is to show
        source = Artifact.outside(Path(path))
    params = {
        "name": name_of(Path(path)),
        "config": config or ReportConfig(),
        "validation": validation or ValidateConfig(),
    }
    hints = {"origin": (source.key, source.chain(checks_files=False))}
    return Job("lone_page", Path(out), params, (source,), hints=hints).run(force=force)


def name_of(path: Path) -> str:
    """Name a dataset after its folder, and RLDS after the one above its version."""
    kind, folder = locate(path)
    is_version = kind == "rlds" and re.fullmatch(r"[\d.]+", folder.resolve().name)
    name = folder.resolve().parent.name if is_version else folder.resolve().name
    return name.removesuffix(".zip").removesuffix(".zarr")


def source_at(path: Path) -> Artifact:
    """Take a dataset with its lineage if rollbook wrote it, and otherwise by its bytes."""
    folder = artifact_folder(path)
    return Artifact.at(folder) if folder else Artifact.outside(locate(path)[1])


def _store_at(path: PathLike) -> Artifact:
    if locate(Path(path))[0] != "store":
        raise UsageError(f"{path} is not a store from `rollbook collect`, which this stage needs")
    return Artifact.at(Path(path))


def run_if_valid(
    job: Job,
    validation: ValidateConfig | None,
    *,
    force: bool,
    strict: bool = True,
    workers: int = 1,
) -> Manifest:
    """Validate a job's inputs, as the DAG's gates would have, and run it."""
    from rollbook.validation.validate import validate

    check_replaceable(job.out, force=force)
    for source in job.inputs:
        report = validate(source.path, validation)
        is_damaged = any(report.checks.get(check) == "failed" for check in UNWAIVABLE)
        if strict or is_damaged or locate(source.path)[0] == "store":
            report.require_ok()
        if report.findings:
            print(f"{source.path} has faults:\n{report.describe_findings()}", file=sys.stderr)
    return job.run(workers=workers, force=force)
