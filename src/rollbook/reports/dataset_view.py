"""What a page shows of a dataset: a row an episode, charts, and a few episodes in full."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError, UsageError
from rollbook.core.feature import Features
from rollbook.core.parts import positions_of
from rollbook.core.progress import progress
from rollbook.core.tables import write_csv
from rollbook.data.formats.mp4 import write_clip
from rollbook.data.quality.measures import MEASURES, Measures
from rollbook.reports import charts
from rollbook.reports.config import ReportConfig
from rollbook.reports.episode_view import (
    EPISODE_COLUMNS,
    checks_in,
    frames_of,
    player_values,
    row_of,
)
from rollbook.reports.findings import Findings, by_episode, examples, grouped
from rollbook.reports.traces import Partner, partners_in


def view_dataset(
    out: Path,
    dataset: Dataset,
    config: ReportConfig,
    findings: Findings,
    measures: Sequence[Measures],
    keyframes: Mapping[str, Sequence[int]],
) -> dict[str, Any]:
    """Write `episodes.csv` and the videos to `out`, and give the page's values."""
    if config.show and max(config.show) >= len(dataset):
        raise UsageError(
            f"there is no episode {max(config.show)} to show; {dataset.name} has {len(dataset)}"
        )
    rows: list[dict[str, Any]] = []
    starts, own = [], by_episode(findings)
    with progress(f"report {dataset.name}", len(dataset)) as advance:
        for index in range(len(dataset)):
            episode = read_without_images(dataset, index)
            row = row_of(dataset, index, episode) | {"findings": checks_in(own.get(index, ()))}
            rows.append(row | (measures[index] if measures else dict.fromkeys(MEASURES)))
            if episode is not None and (positions := positions_of(episode)):
                starts.append({name: place[0] for name, place in positions.items()})
            advance(1)
    write_csv(out / "episodes.csv", rows, EPISODE_COLUMNS)
    readable = [row["episode"] for row in rows if row["readable"]]
    shown = set(config.show or readable[: config.episodes])
    if shown:
        shown |= examples(grouped(findings), set(readable), 0 if config.show else config.episodes)
    lengths = [rows[index]["steps"] for index in readable]
    partners = partners_in(dataset) if shown else {}
    return {
        "rows": rows,
        "features": readable_features(dataset),
        "lengths": charts.histogram(lengths, ("steps", "episodes")) if lengths else None,
        "places": _places(starts) if starts else {},
        "episodes": [
            _with_videos(
                out, dataset, index, own.get(index, ()), partners, keyframes.get(str(index), ())
            )
            for index in sorted(shown)
        ],
    }


def read_without_images(dataset: Dataset, index: int) -> Episode | None:
    """Read an episode without its pictures. None if it cannot be, which validation reports."""
    try:
        return dataset.episode_without_images(index)
    except DataError:
        return None


def readable_features(dataset: Dataset) -> Features:
    """Give a dataset's features, or none if no image can be read to find its size."""
    try:
        return dataset.features
    except DataError:
        return {}


def read_for_player(
    dataset: Dataset,
    index: int,
    findings: Findings,
    partners: Mapping[int, Partner],
    keyframes: Sequence[int] = (),
    *,
    has_all_fields: bool = False,
) -> tuple[Episode | None, dict[str, Any]]:
    """Give an episode with the player's values, or None with why it cannot be read."""
    try:
        episode = dataset.lazy_episode(index, cameras=())
        return episode, player_values(
            dataset, index, episode, findings, partners, keyframes, has_all_fields=has_all_fields
        )
    except DataError as error:
        return None, row_of(dataset, index, None) | {"fault": str(error), "faults": findings}


def _with_videos(
    out: Path,
    dataset: Dataset,
    index: int,
    findings: Findings,
    partners: Mapping[int, Partner],
    keyframes: Sequence[int],
) -> dict[str, Any]:
    episode, values = read_for_player(dataset, index, findings, partners, keyframes)
    if episode is None:
        return values
    for screen in values["screens"]:
        try:
            write_clip(out / screen["file"], frames_of(dataset, index, episode, screen["field"]))
        except DataError as error:
            screen["fault"] = str(error)
    return values


def _places(starts: list[dict[str, Array]]) -> dict[str, str]:
    names = dict.fromkeys(name for start in starts for name in start)
    parts = {name: np.array([start[name] for start in starts if name in start]) for name in names}
    return {
        title: charts.places(
            {name: rows[:, axes] for name, rows in parts.items()},
            (f"{'xyz'[axes[0]]} (m)", f"{'xyz'[axes[1]]} (m)"),
        )
        for title, axes in {"From above": [0, 1], "From the side": [1, 2]}.items()
    }
