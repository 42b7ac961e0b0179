"""The stages on plain paths, outside any project. They write what the workflow writes."""

import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollbook.agents.bc.config import BcConfig
from rollbook.collection.config import CollectConfig
from rollbook.core.errors import UsageError
from rollbook.core.manifest import Manifest
from rollbook.core.staging import check_replaceable
from rollbook.datasets.opening import locate, open_dataset
from rollbook.evaluation.config import EvaluateConfig
from rollbook.export.config import ExportConfig, check_format
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.params import MERGED, SOURCE_NAME
from rollbook.pipeline.plan import collect_job, export_job
from rollbook.rendering.config import RenderConfig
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
    validation: ValidateConfig | None = None,
    strict: bool = False,
    force: bool = False,
) -> Manifest:
    """Validate datasets of any format, then write their episodes as one dataset.

    RLDS goes to `out/<name>/1.0.0`, where TFDS looks for it. Unless `strict`, somebody else's
    dataset is converted as it is if it can be read, and its faults are only reported.
    """
    paths = [Path(datasets)] if isinstance(datasets, PathLike) else list(map(Path, datasets))
    check_format(format)
    if not paths:
        raise UsageError("name at least one dataset to export")
    sources = tuple(
        _store_at(folder) if kind == "store" else Artifact.outside(folder)
        for kind, folder in map(locate, paths)
    )
    if name is None:
        name = MERGED if len(paths) > 1 else open_dataset(paths[0]).name.lower()[:60]
        name = name if name[0].isalpha() else f"data_{name}"[:64]
    if not re.fullmatch(SOURCE_NAME, name):
        raise UsageError(f"{name!r} cannot be a name; use lower-case letters, digits and _")
    folder = Path(out, name) if format == "rlds" else Path(out)
    job = export_job(format, name, config or ExportConfig(), folder, sources)
    return _run_if_valid(job, validation, force=force, strict=strict)


def train_bc(
    stores: Sequence[PathLike],
    out: PathLike,
    config: BcConfig | None = None,
    *,
    seed: int = 0,
    validation: ValidateConfig | None = None,
    force: bool = False,
) -> Manifest:
    """Validate the stores, then train one policy on the states of them all."""
    if not stores or isinstance(stores, str):
        raise UsageError("give a list of one or more stores to train on")
    # Sorted and without repeats, so that the way they were listed does not change the weights.
    inputs = {artifact.key: artifact for artifact in map(_store_at, stores)}
    params = {"config": config or BcConfig(), "seed": seed}
    job = Job("train", Path(out), params, tuple(inputs[key] for key in sorted(inputs)))
    return _run_if_valid(job, validation, force=force)


def evaluate(
    checkpoint: PathLike,
    config: EvaluateConfig | None = None,
    *,
    out: PathLike | None = None,
    workers: int = 1,
    force: bool = False,
) -> dict[str, Any]:
    """Score a checkpoint on unseen starts. With `out`, keep the scores and a row an episode."""
    from rollbook.agents.bc.checkpoint import read_card

    read_card(Path(checkpoint))  # names a wrong folder better than its lack of a manifest would
    inputs = (Artifact.at(Path(checkpoint)),)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(out or Path(scratch, "scores"))
        job = Job("evaluate", folder, {"config": config or EvaluateConfig()}, inputs)
        return job.run(workers=workers, force=force).summary


def _store_at(path: PathLike) -> Artifact:
    if locate(Path(path))[0] != "store":
        raise UsageError(f"{path} is not a store from `rollbook collect`, which this stage needs")
    return Artifact.at(Path(path))


def _run_if_valid(
    job: Job, validation: ValidateConfig | None, *, force: bool, strict: bool = True
) -> Manifest:
    from rollbook.validation.validate import validate

    check_replaceable(job.out, force=force)
    for source in job.inputs:
        report = validate(source.path, validation)
        is_damaged = any(report.checks[check] == "failed" for check in UNWAIVABLE)
        if strict or is_damaged or not source.is_outside:
            report.require_ok()
        if report.findings:
            print(f"{source.path} has faults:\n{report.describe_findings()}", file=sys.stderr)
    return job.run(force=force)
