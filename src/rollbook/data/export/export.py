"""The export stage, for any registered format."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.artifacts.kept_work import NO_WORK, KeptWork
from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError, shorten
from rollbook.core.registry import FORMATS, resolve
from rollbook.data.fields import DataPath
from rollbook.data.formats.stream import EpisodeStream
from rollbook.data.mix import DataMix
from rollbook.data.opening import open_dataset
from rollbook.data.provenance_file import write_provenance
from rollbook.data.spool import Spool
from rollbook.data.tidying import check_rows, tidy


def export(
    out: Path,
    *datasets: DataPath,
    mix: DataMix | None = None,
    workers: int = 1,
    work: KeptWork = NO_WORK,
    **options: Any,
) -> dict[str, Any]:
    """Write the episodes of `datasets`, or a mix of them, to `out`. Return their counts."""
    opened = mix.of(datasets) if mix else [*map(open_dataset, datasets)]
    for dataset in opened:
        if (whole := getattr(dataset, "whole", dataset)).is_drawn_on_demand:
            whole.threads = workers
    if work.span and work.span.start >= sum(map(len, opened)):  # the plan's count was a bound
        return {}
    return write(out, opened, work=work, **options)


def write(
    out: Path,
    datasets: Sequence[Dataset],
    *,
    format: str,
    val_share: float,
    allow_loss: bool = False,
    work: KeptWork = NO_WORK,
    **options: object,
) -> dict[str, Any]:
    """Write datasets that are already open to `out`, as one dataset. Return their counts."""
    episodes = EpisodeStream(datasets, val_share, allow_loss=allow_loss, work=work)
    episodes.is_lazy = not FORMATS.source_of(format)  # a user's code gets numpy arrays
    more = resolve(FORMATS.get(format).write or "")(episodes, out, **options)
    if FORMATS.source_of(format) and len(episodes.provenances) == len(episodes):
        write_provenance(out, episodes.provenances)
    summary = episodes.statistics.counts | {"left_out": sorted(set(episodes.left_out))}
    return summary | (more if isinstance(more, dict) else {})


def write_episodes(
    out: Path, *, episodes: Iterable[Episode], stated: Mapping[str, Any], **options: Any
) -> dict[str, Any]:
    """Write a user's own episodes to `out`, iterating over them only once.

    `stated` holds the `fps`, `robot_type`, `metadata` and `features` that the user gave for all.
    """
    with closing(Spool("the episodes", out)) as spool:
        spool.robot_type, spool.metadata = stated["robot_type"], stated["metadata"] or {}
        for given in episodes:
            where = f"episode {len(spool)}"
            if not isinstance(given, Episode):
                raise UsageError(f"{where} is {shorten(given)}; expected a rollbook.Episode")
            episode = tidy(given, where)
            lengths = {
                len(rows) for rows in (*episode.observations.values(), *episode.frames.values())
            }
            episode = replace(
                episode,
                has_final=episode.has_final and lengths != {len(episode)},
                fps=stated["fps"] or episode.fps,
                features={**episode.features, **stated["features"]},
            )
            check_rows(episode, where)
            spool.add(episode)
        if not len(spool):
            raise UsageError("there are no episodes to write")
        for name, feature in stated["features"].items():
            if str(found := spool.features.get(name, "absent")) != str(feature):
                raise UsageError(f"features: {name} is {found}, not {feature}")
        spool.finish()
        return write(out, [spool], **options)
