"""What a page shows of a dataset: a row an episode, charts, and a few episodes in full."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.catalogue import layout_of
from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.core.feature import TEXT
from rollbook.core.names import plain_name
from rollbook.core.progress import progress
from rollbook.core.registry import TASKS
from rollbook.core.tables import write_csv
from rollbook.data.formats.mp4 import CLIP_FPS, write_clip
from rollbook.reports import charts
from rollbook.reports.pictures import as_clouds, as_colours

_MOST_ACTION_LINES = 8
_MOST_KEYFRAMES = 40  # past it they are steps, and no landmarks


def view_dataset(
    out: Path,
    dataset: Dataset,
    count: int,
    findings: Sequence[Mapping[str, Any]],
    keyframes: Mapping[str, Sequence[int]],
) -> dict[str, Any]:
    """Write `episodes.csv` and the videos to `out`, and give the page's values."""
    rows, starts = [], []
    with progress(f"report {dataset.name}", len(dataset)) as advance:
        for index in range(len(dataset)):
            advance(1)
            try:
                episode = dataset.episode(index, cameras=())
            except DataError:  # which validation has found, and the page lists
                continue
            rows.append(_row(index, episode, dataset))
            if layout := layout_of(episode):
                state = episode.observations["state"][0]
                starts.append([state[part] for part in (layout.object, layout.goal, layout.hand)])
    write_csv(out / "episodes.csv", rows)
    readable = [row["episode"] for row in rows]
    flagged = sorted({finding["episode"] for finding in findings}.intersection(readable[count:]))
    shown = {*readable[:count], *flagged[:count]}
    lengths = [row["steps"] for row in rows]
    return {
        "rows": rows,
        "features": dataset.features if rows else {},
        "lengths": charts.histogram(lengths, ("steps", "episodes")) if rows else None,
        "places": _places(np.array(starts)) if starts else {},
        "fps": CLIP_FPS,
        "episodes": [
            row | _in_full(out, dataset, row["episode"], findings, keyframes)
            for row in rows
            if row["episode"] in shown
        ],
    }


def _row(index: int, episode: Episode, dataset: Dataset) -> dict[str, Any]:
    total = None if episode.reward is None else round(float(episode.reward.sum()), 3)
    return {
        "episode": index,
        "steps": len(episode),
        "success": episode.success,
        "truncated": episode.truncated,
        "noisy": episode.metadata.get("noisy"),
        "total_reward": total,
        "seed": episode.seed,
        "split": dataset.splits[index] if dataset.splits else None,
        "instruction": episode.instruction,
    }


def _places(starts: Any) -> dict[str, str]:
    parts = dict(zip(("object", "goal", "hand"), starts.swapaxes(0, 1), strict=True))
    return {
        title: charts.places(
            {name: rows[:, axes] for name, rows in parts.items()},
            (f"{'xyz'[axes[0]]} (m)", f"{'xyz'[axes[1]]} (m)"),
        )
        for title, axes in {"From above": [0, 1], "From the side": [1, 2]}.items()
    }


def _in_full(
    out: Path,
    dataset: Dataset,
    index: int,
    findings: Sequence[Mapping[str, Any]],
    keyframes: Mapping[str, Sequence[int]],
) -> dict[str, Any]:
    episode, videos = dataset.episode(index, cameras=()), {}
    for number, camera in enumerate(dataset.cameras):
        name = f"videos/{index}-{number}-{plain_name(camera)}.mp4"
        try:
            write_clip(out / name, dataset.frames(index, camera))
        except DataError:
            continue
        videos[camera] = name
    clouds = {}
    for number, (field, rows) in enumerate(episode.observations.items(), len(dataset.cameras)):
        feature = dataset.features.get(field, TEXT)
        if feature.kind in ("depth", "segmentation") and (
            coloured := as_colours(rows, feature.kind)
        ):
            write_clip(
                out / (name := f"videos/{index}-{number}-{plain_name(field)}.mp4"), coloured[0]
            )
            videos[f"{field} {coloured[1]} {feature.unit or ''}".strip()] = name
        elif feature.kind == "points" and (cloud := as_clouds(rows)):
            clouds[field] = cloud
    marks = keyframes.get(str(index), ())
    marks = marks if len(marks) <= min(_MOST_KEYFRAMES, episode.rows - 2) else ()
    faults = sorted({f["step"] for f in findings if f["episode"] == index} - {None})[
        :_MOST_KEYFRAMES
    ]
    steps, columns = (
        np.arange(len(episode)),
        episode.action.reshape(len(episode), episode.action[0].size).T,
    )
    known = (each.features.get("action") for each in (dataset, TASKS.find(episode.task)) if each)
    stated = (each.names for each in known if each and len(each.names or ()) == len(columns))
    names = (next(stated, None) or tuple(map(str, range(len(columns)))))[:_MOST_ACTION_LINES]
    series = {"action": {name: (steps, rows) for name, rows in zip(names, columns, strict=False)}}
    if episode.reward is not None:
        parts = episode.reward.reshape(len(episode), -1).T[:_MOST_ACTION_LINES]
        labels = ["reward"] if len(parts) == 1 else map(str, range(len(parts)))
        series["reward"] = {label: (steps, rows) for label, rows in zip(labels, parts, strict=True)}
    drawn = [
        charts.lines(some, ("step", label), keyframes=marks, faults=faults)
        for label, some in series.items()
        if some
    ]
    return {
        "videos": videos,
        "clouds": clouds,
        "charts": drawn,
        "keyframes": marks,
        "faults": faults,
    }
