"""Convert, write, repair and show datasets at plain paths, outside any project."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError, UsageError, shorten, unknown_name
from rollbook.core.feature import Feature
from rollbook.core.manifest import Manifest
from rollbook.core.names import plain_name
from rollbook.core.ownership import check_replaceable
from rollbook.core.registry import CONSUMERS, FORMATS
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.export.config import ExportConfig, check_format
from rollbook.data.fields import FieldsLike, described, fields_of
from rollbook.data.formats.notes import as_rate
from rollbook.data.formats.yarr.layout import PACK_FILE
from rollbook.data.opening import locate, open_damaged, open_dataset
from rollbook.data.replay.config import ReplayConfig
from rollbook.pipeline import recipes
from rollbook.pipeline.inputs import name_of, run_if_valid, source_at
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.params import MERGED, SOURCE_NAME
from rollbook.reports.config import ReportConfig

PathLike = Path | str


def export_dataset(
    datasets: PathLike | Sequence[PathLike],
    out: PathLike,
    format: str = "rlds",
    config: ExportConfig | None = None,
    *,
    consumer: str | None = None,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
    replay: ReplayConfig | None = None,
    validation: ValidateConfig | None = None,
    fields: FieldsLike = None,
    allow_loss: bool = False,
    strict: bool = False,
    force: bool = False,
) -> Manifest:
    """Validate datasets of any format, then write their episodes as one dataset.

    RLDS goes to `out/<name>/1.0.0`, where TFDS looks for it. Unless `strict`, somebody else's
    dataset is converted as it is if it can be read, and its faults are only reported. It stops
    before it would lose a value, unless you `allow_loss`. The format `yarr` follows `replay`, and
    keeps every camera unless that names some. A `consumer` chooses the format, and takes `options`.
    """
    if options and not consumer:
        raise UsageError("options are those of a consumer; name one with --for")
    format = CONSUMERS.get(consumer).format if consumer else format
    paths = [Path(datasets)] if isinstance(datasets, PathLike) else list(map(Path, datasets))
    known = [each for each, found in FORMATS.all().items() if found.write or each == "yarr"]
    if format not in known:
        raise unknown_name("format", format, known)
    if not paths:
        raise UsageError("name at least one dataset to export")
    sources = tuple(source_at(path, fields) for path in paths)
    if format == "yarr" and not consumer and _is_packed(paths[0]):
        if len(paths) > 1 or (replay and replay.model_dump(exclude_defaults=True)):
            raise UsageError(
                f"{paths[0]} is a packed replay folder, which is unpacked by itself and as it is"
            )
        return run_if_valid(Job("unpack", Path(out), {}, sources), validation, force=force)
    if format == "yarr" and not consumer:
        replay = replay or ReplayConfig()
        if "cameras" not in replay.model_fields_set:
            replay = replay.model_copy(update={"cameras": open_dataset(paths[0], fields).cameras})
        job = Job("replay", Path(out), {"config": replay}, sources)
        return run_if_valid(job, validation, force=force, strict=strict)
    if name is None:
        name = (
            MERGED
            if len(paths) > 1
            else usable_name(open_damaged(described(paths[0], fields)).name)
        )
    config = config or ExportConfig()
    config = config.model_copy(update={"allow_loss": allow_loss or config.allow_loss})
    folder = _folder(out, format, name)
    job = (
        recipes.consumer_job(consumer, options or {}, name, config, folder, sources)
        if consumer
        else recipes.export_job(format, name, config, folder, sources)
    )
    return run_if_valid(job, validation, force=force, strict=strict)


def write_dataset(
    episodes: Iterable[Episode] | Dataset,
    path: PathLike,
    format: str = "zarr",
    config: ExportConfig | None = None,
    *,
    fps: float | None = None,
    robot_type: str | None = None,
    features: Mapping[str, Feature] | None = None,
    metadata: Mapping[str, Any] | None = None,
    name: str | None = None,
    allow_loss: bool = False,
    force: bool = False,
) -> Manifest:
    """Write your own episodes, which may come from a generator, as a dataset.

    `features` says what arrays cannot: a field's kind, its unit, the names of its dimensions.
    """
    if fps is not None and as_rate(fps) is None:
        raise UsageError(f"fps must be a number above 0, found {shorten(fps)}")
    if isinstance(episodes, Dataset):
        robot_type, metadata = robot_type or episodes.robot_type, metadata or episodes.metadata
        episodes = episodes.lazy_episodes()
    if not isinstance(episodes, Iterable):
        raise UsageError(f"expected a list of rollbook.Episode, found {shorten(episodes)}")
    told = {
        "fps": as_rate(fps),
        "robot_type": robot_type,
        "metadata": metadata,
        "features": features or {},
    }
    config, name = config or ExportConfig(), name or usable_name(Path(path).resolve().stem)
    config = config.model_copy(update={"allow_loss": allow_loss or config.allow_loss})
    job = recipes.export_job(check_format(format), name, config, _folder(path, format, name), ())
    params = {**job.params, "format": format}
    job = replace(job, stage="write", params=params, hints={"episodes": episodes, "told": told})
    return job.run(force=force)


def repair(
    path: PathLike,
    out: PathLike,
    format: str | None = None,
    *,
    validation: ValidateConfig | None = None,
    fields: FieldsLike = None,
    force: bool = False,
) -> Manifest:
    """Write what can be saved of a dataset to `out`, by default in its own format.

    The manifest's summary lists what was `changed`, `dropped` and left `unchanged`.
    """
    from rollbook.sim.validate import validate

    kind, folder = locate(Path(path))
    if Path(out).resolve().is_relative_to(Path(path).resolve()):
        raise UsageError(f"{out} lies in the input {path}; write elsewhere")
    source = Artifact.outside(folder)._replace(fields=fields_of(path, fields))
    format = check_format(format or (kind if FORMATS.get(kind).write else "zarr"))
    name = usable_name(open_damaged(source.described).name)
    job = recipes.export_job(
        format, name, ExportConfig(val_share=0), _folder(out, format, name), (source,)
    )
    check_replaceable(job.out, force=force)
    params = {**job.params, "format": format} | ({"jpeg_quality": None} if format == "rlds" else {})
    hints = {"findings": validate(source.described, validation).findings}
    return replace(job, stage="repair", params=params, hints=hints).run(force=force)


def report(
    path: PathLike,
    out: PathLike,
    config: ReportConfig | None = None,
    *,
    validation: ValidateConfig | None = None,
    fields: FieldsLike = None,
    force: bool = False,
) -> Manifest:
    """Validate a dataset or a replay folder, and write its page to `out/index.html`."""
    try:
        source = source_at(Path(path), fields)
    except DataError:  # a damaged manifest, which the page is to show
        source = Artifact.outside(Path(path))._replace(fields=fields_of(path, fields))
    params = {
        "name": name_of(Path(path)),
        "config": config or ReportConfig(),
        "validation": validation or ValidateConfig(),
    }
    hints = {"origin": (source.key, source.chain(checks_files=False))}
    return Job("unchecked_page", Path(out), params, (source,), hints=hints).run(force=force)


def _is_packed(path: Path) -> bool:
    return locate(path)[0] == "yarr" and (path / PACK_FILE).is_file()


def usable_name(name: str) -> str:
    """Make a name that a source or an export can have."""
    name = plain_name(name).lower()[:60]
    return name if name[0].isalpha() else f"data_{name}"[:64]


def _folder(out: PathLike, format: str, name: str) -> Path:
    if not re.fullmatch(SOURCE_NAME, name):
        raise UsageError(f"{name!r} cannot be a name; use lower-case letters, digits and _")
    return Path(out, name) if format == "rlds" else Path(out)
