"""The stages on plain paths, outside any project. They write what the workflow writes."""

import re
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rollbook.agents.bc.card import read_card
from rollbook.agents.bc.config import BcConfig
from rollbook.collection.config import CollectConfig
from rollbook.collection.instructions import wordings_of
from rollbook.core.errors import DataError, UsageError, unknown_name
from rollbook.core.manifest import Manifest
from rollbook.core.policy import Policy
from rollbook.core.staging import check_replaceable, staged
from rollbook.datasets.opening import artifact_folder, locate, open_dataset
from rollbook.evaluation.config import EvaluateConfig
from rollbook.export.config import FORMATS, ExportConfig
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.params import MERGED, SOURCE_NAME, expand_tasks
from rollbook.pipeline.plan import collect_job, evaluate_job, export_job, train_job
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
    format `yarr` follows `replay`, and without that keeps every camera.
    """
    paths = [Path(datasets)] if isinstance(datasets, PathLike) else list(map(Path, datasets))
    if format not in (*FORMATS, "yarr"):
        raise unknown_name("format", format, (*FORMATS, "yarr"))
    if not paths:
        raise UsageError("name at least one dataset to export")
    sources = tuple(map(_source_at, paths))
    if format == "yarr":
        params = {"config": replay or ReplayConfig(cameras=open_dataset(paths[0]).cameras)}
        job = Job("replay", Path(out), params, sources)
        return _run_if_valid(job, validation, force=force, strict=strict)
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
    workers: int = 1,
    force: bool = False,
) -> Manifest:
    """Validate stores or their RLDS exports, then train one policy on them all.

    After a kill, the same call goes on from where the training was.
    """
    if not stores or isinstance(stores, PathLike):
        raise UsageError("give a list of one or more stores or RLDS exports to train on")
    # Sorted and without repeats, so that the way they were listed does not change the weights.
    inputs = {artifact.key: artifact for artifact in map(_own_at, stores)}
    job = train_job(config or BcConfig(), seed, Path(out), tuple(inputs[k] for k in sorted(inputs)))
    return _run_if_valid(job, validation, workers=workers, force=force)


def evaluate(
    checkpoint: PathLike,
    config: EvaluateConfig | None = None,
    *,
    instructions: PathLike | None = None,
    out: PathLike | None = None,
    workers: int = 1,
    force: bool = False,
) -> dict[str, Any]:
    """Score a checkpoint on unseen starts. With `out`, keep a row an episode, and videos.

    Held-out wordings come from the file `instructions`, or else from the catalogue.
    """
    config = config or EvaluateConfig()
    if instructions and config.wordings != "held_out":
        raise UsageError("a file of instructions is only read with wordings: held_out")
    tasks = read_card(Path(checkpoint)).tasks
    files = dict.fromkeys(tasks, Path(instructions) if instructions else None)
    with tempfile.TemporaryDirectory() as scratch:
        kept = config if out else config.model_copy(update={"videos": 0})
        folder = Path(out or Path(scratch, "scores"))
        job = evaluate_job(Artifact.at(Path(checkpoint)), kept, files, folder)
        return job.run(workers=workers, force=force).summary


def evaluate_policy(
    policy: Policy,
    tasks: str | Sequence[str],
    config: EvaluateConfig | None = None,
    *,
    instructions: PathLike | None = None,
    out: PathLike | None = None,
    workers: int = 1,
    force: bool = False,
) -> dict[str, Any]:
    """Score your own policy on the starts that a checkpoint gets. For workers, it must pickle."""
    from rollbook.evaluation.evaluate import Exam, run_trials
    from rollbook.evaluation.records import save_records
    from rollbook.evaluation.scores import score

    config, file = config or EvaluateConfig(), Path(instructions) if instructions else None
    if config.wordings == "held_out":
        raise UsageError("only a checkpoint tells which wordings it saw; pass `instructions`")
    exam = Exam({task: wordings_of(task, file) for task in expand_tasks(tasks)}, config)
    if not exam.instructions:
        raise UsageError("name at least one task")
    play = partial(run_trials, partial(_itself, policy), exam, workers)
    if out is None:
        return score(play())
    with staged(Path(out), force=force) as folder:
        return save_records(folder, play(), config.videos, workers)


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
        source = _source_at(Path(path))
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


def _itself(policy: Policy) -> Policy:
    return policy


def _source_at(path: Path) -> Artifact:
    """Take a dataset with its lineage if rollbook wrote it, and otherwise by its bytes."""
    folder = artifact_folder(path)
    return Artifact.at(folder) if folder else Artifact.outside(locate(path)[1])


def _own_at(path: PathLike) -> Artifact:
    source = _source_at(Path(path))
    if source.is_outside:
        raise UsageError(f"{path} is neither a store from `rollbook collect` nor an export of one")
    return source


def _store_at(path: PathLike) -> Artifact:
    if locate(Path(path))[0] != "store":
        raise UsageError(f"{path} is not a store from `rollbook collect`, which this stage needs")
    return Artifact.at(Path(path))


def _run_if_valid(
    job: Job,
    validation: ValidateConfig | None,
    *,
    force: bool,
    strict: bool = True,
    workers: int = 1,
) -> Manifest:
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
