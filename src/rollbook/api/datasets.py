"""Convert, write, repair and show datasets at plain paths, outside any project."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.api.inputs import name_of, run_if_valid, usable_name
from rollbook.artifacts.manifest import Manifest
from rollbook.artifacts.ownership import check_replaceable
from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.feature import Feature
from rollbook.core.places import PathLike
from rollbook.core.registry import CONSUMERS, FORMATS
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.export.config import ExportConfig, check_format
from rollbook.data.fields import FieldsLike
from rollbook.data.formats.notes import as_rate
from rollbook.data.formats.registration import DEFAULT_FORMAT, LOSSLESS_FORMAT
from rollbook.data.formats.yarr.layout import PACK_FILE
from rollbook.data.opening import open_damaged, open_dataset
from rollbook.data.patterns import expanded
from rollbook.project.params import MERGED, SOURCE_NAME
from rollbook.replay.config import ReplayConfig
from rollbook.reports.config import ReportConfig
from rollbook.stages.artifact import Artifact
from rollbook.stages.export import EXPORT, EXPORT_FOR, REPAIR, WRITE
from rollbook.stages.job import Job
from rollbook.stages.pages import UNCHECKED_PAGE
from rollbook.stages.replay import REPLAY, UNPACK


def export_dataset(
    datasets: PathLike | Sequence[PathLike],
    out: PathLike,
    format: str = DEFAULT_FORMAT,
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

    Args:
        datasets: One or more datasets, in any format.
        out: The folder to write. RLDS goes to `out/<name>/1.0.0`, where TFDS looks for it.
        format: The format to write, or `yarr` for a replay buffer.
        config: How to split and encode.
        consumer: A training program to export for. It chooses the format.
        options: That program's options.
        name: The name of an RLDS or Minari dataset. By default, the source's.
        replay: The keyframes of a replay buffer. It keeps every camera unless this names some.
        validation: The limits of the checks that the datasets must pass.
        fields: Which of a dataset's fields mean what, where its files do not say.
        allow_loss: Go on without the values that the format cannot keep.
        strict: Refuse somebody else's dataset if it has faults. Otherwise it is converted as it
            is if it can be read, and its faults are only reported.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    if options and not consumer:
        raise UsageError("options are those of a consumer; name one with --for")
    format = CONSUMERS.get(consumer).format if consumer else format
    paths = [Path(datasets)] if isinstance(datasets, PathLike) else list(map(Path, datasets))
    known = [
        each for each, found in FORMATS.all().items() if found.write or not found.holds_episodes
    ]
    if format not in known:
        raise unknown_name("format", format, known)
    if not paths:
        raise UsageError("name at least one dataset to export")
    sources = list(map(Artifact.source, expanded(paths, fields)))
    if not (consumer or FORMATS.get(format).holds_episodes):
        job = _replay_job(sources, replay or ReplayConfig(), Path(out))
        return run_if_valid(job, validation, force=force, strict=strict or job.stage is UNPACK)
    if name is None:
        name = MERGED if len(sources) > 1 else usable_name(open_damaged(sources[0].described).name)
    config, folder = _allowing_loss(config, allow_loss), _folder(out, format, name)
    if consumer:
        job = EXPORT_FOR.job(sources, consumer, options or {}, name, config, folder)
    else:
        job = EXPORT.job(sources, format, name, config, folder)
    return run_if_valid(job, validation, force=force, strict=strict)


def write_dataset(
    episodes: Iterable[Episode] | Dataset,
    path: PathLike,
    format: str = LOSSLESS_FORMAT,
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
    """Write your own episodes as a dataset.

    Args:
        episodes: A list or a generator of `Episode`s, or an open dataset.
        path: The folder to write. RLDS goes to `path/<name>/1.0.0`.
        format: The format to write.
        config: How to split and encode.
        fps: Steps a second.
        robot_type: The robot's name.
        features: What arrays cannot say of a field: its kind, its unit, its dimensions' names.
        metadata: Values about the whole dataset.
        name: The name of an RLDS or Minari dataset. By default, the folder's.
        allow_loss: Go on without the values that the format cannot keep.
        force: Replace `path` even if it holds recordings, or files that rollbook did not write.

    """
    if fps is not None and as_rate(fps) is None:
        raise UsageError(f"fps must be a number above 0, found {shorten(fps)}")
    if isinstance(episodes, Dataset):
        robot_type, metadata = robot_type or episodes.robot_type, metadata or episodes.metadata
        episodes = episodes.lazy_episodes()
    if not isinstance(episodes, Iterable):
        raise UsageError(f"expected a list of rollbook.Episode, found {shorten(episodes)}")
    stated = {
        "fps": as_rate(fps),
        "robot_type": robot_type,
        "metadata": metadata,
        "features": features or {},
    }
    config, name = (
        _allowing_loss(config, allow_loss),
        name or usable_name(Path(path).resolve().stem),
    )
    folder = _folder(path, check_format(format), name)
    return WRITE.job(format, name, config, folder, episodes=episodes, stated=stated).run(
        force=force
    )


def repair(
    path: PathLike,
    out: PathLike,
    format: str | None = None,
    *,
    validation: ValidateConfig | None = None,
    fields: FieldsLike = None,
    force: bool = False,
) -> Manifest:
    """Write what can be saved of a dataset.

    The manifest's summary lists what was `changed`, `dropped` and left `unchanged`.

    Args:
        path: The damaged dataset. It is only read.
        out: The folder to write.
        format: The format to write. By default, the dataset's own.
        validation: The limits of the checks. A failure of one under `accept` drops no episode.
        fields: Which of a dataset's fields mean what, where its files do not say.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    from rollbook.sim.validate import validate

    source = Artifact.source(path, fields)
    if Path(out).resolve().is_relative_to(Path(path).resolve()):
        raise UsageError(f"{out} lies in the input {path}; write elsewhere")
    own = source.format if FORMATS.get(source.format).write else LOSSLESS_FORMAT
    format, name = check_format(format or own), usable_name(open_damaged(source.described).name)
    check_replaceable(folder := _folder(out, format, name), force=force)
    findings = validate(source.described, validation).findings
    return REPAIR.job(source, format, name, folder, findings).run(force=force)


def report(
    path: PathLike,
    out: PathLike,
    config: ReportConfig | None = None,
    *,
    validation: ValidateConfig | None = None,
    fields: FieldsLike = None,
    force: bool = False,
) -> Manifest:
    """Validate a dataset or a replay folder, and write its page.

    Args:
        path: What to show.
        out: The folder to write. The page is `out/index.html`.
        config: Which episodes get videos and charts.
        validation: The limits of the checks whose findings are shown.
        fields: Which of a dataset's fields mean what, where its files do not say.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    params = {"name": name_of(Path(path)), "config": config or ReportConfig()}
    source, checks = Artifact.source(path, fields), validation or ValidateConfig()
    return UNCHECKED_PAGE.job(source, params, checks, Path(out)).run(force=force)


def _replay_job(sources: Sequence[Artifact], config: ReplayConfig, out: Path) -> Job:
    """Build a replay buffer from episodes, or unpack one that is packed."""
    first = sources[0]
    if not FORMATS.get(first.format).holds_episodes and (first.path / PACK_FILE).is_file():
        if len(sources) > 1 or config.model_dump(exclude_defaults=True):
            raise UsageError(
                f"{first.path} is a packed replay folder, which is unpacked by itself and as it is"
            )
        return UNPACK.job(first, out)
    if "cameras" not in config.model_fields_set:
        config = config.model_copy(update={"cameras": open_dataset(first.described).cameras})
    return REPLAY.job(sources, config, out)


def _allowing_loss(config: ExportConfig | None, allow_loss: bool) -> ExportConfig:
    config = config or ExportConfig()
    return config.model_copy(update={"allow_loss": allow_loss or config.allow_loss})


def _folder(out: PathLike, format: str, name: str) -> Path:
    if not re.fullmatch(SOURCE_NAME, name):
        raise UsageError(f"{name!r} cannot be a name; use lower-case letters, digits and _")
    return Path(out, name) if FORMATS.get(format).is_under_name else Path(out)
