"""The stages on plain paths, outside any project. They write what the workflow writes."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollbook.agents.bc.config import BcConfig
from rollbook.collection.config import CollectConfig
from rollbook.core.errors import UsageError
from rollbook.core.manifest import Manifest
from rollbook.core.staging import check_replaceable
from rollbook.evaluation.config import EvaluateConfig
from rollbook.export.config import ExportConfig, dataset_name
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.plan import collect_job
from rollbook.rendering.config import RenderConfig
from rollbook.store.reader import Store, check_is_store
from rollbook.validation.config import ValidateConfig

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


def export_rlds(
    store: PathLike,
    data_dir: PathLike,
    config: ExportConfig | None = None,
    *,
    validation: ValidateConfig | None = None,
    force: bool = False,
) -> Manifest:
    """Validate a store, then write it to `data_dir/<task>/1.0.0`, where TFDS looks for it."""
    source = _store_at(store)
    out = Path(data_dir, dataset_name(Store(store).task))
    job = Job("export", out, {"config": config or ExportConfig()}, (source,))
    return _run_if_valid(job, validation, force=force)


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
    check_is_store(Path(path))
    return Artifact.at(Path(path))


def _run_if_valid(job: Job, validation: ValidateConfig | None, *, force: bool) -> Manifest:
    from rollbook.validation.validate import validate

    check_replaceable(job.out, force=force)
    for store in job.inputs:
        validate(store.path, validation).require_ok()
    return job.run(force=force)
