"""What a generated dataset's page shows of its segments, its yield and its failures."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.errors import RollbookError
from rollbook.core.tables import write_csv
from rollbook.reports import charts
from rollbook.sim.evaluation.results import EpisodeResult
from rollbook.sim.evaluation.videos import film_tasks
from rollbook.sim.generate import report

_MOST_DRAWN = 10  # demonstrations whose paths are in the chart
_AXES = "xyz"


def view_generation(out: Path, store: Path) -> dict[str, Any]:
    """Write `attempts.csv` and the videos of some failures to `out`, and give the page's values."""
    record = report.read(store)
    shown, attempts = record["demonstrations"], record["attempts"]
    tried = Counter(number for row in attempts for number in set(row["demonstrations"]))
    failures = [row for row in attempts if row["failed_in"] is not None]
    failed = Counter(number for row in failures for number in set(row["demonstrations"]))
    write_csv(out / "attempts.csv", [_table_row(row, record) for row in attempts])
    return {
        "demonstrations": [
            each
            | {
                "segments": [s | {"label": report.label_of(s)} for s in each["segments"]],
                "attempts": tried[number],
                "yield": 1 - failed[number] / tried[number] if tried[number] else None,
            }
            for number, each in enumerate(shown)
        ],
        "left_out": record["left_out"],
        "attempts": len(attempts),
        "failed_segments": Counter(report.failed_segment(r, shown) for r in failures).most_common(),
        "paths": _paths(shown[:_MOST_DRAWN]),
        "starts": _starts(attempts),
        "videos": _videos(out, record),
    }


def _table_row(row: Mapping[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:
    used = (record["demonstrations"][number] for number in dict.fromkeys(row["demonstrations"]))
    return {
        **{key: row[key] for key in ("attempt", "seed", "steps")},
        "success": row["failed_in"] is None,
        "failed_in_segment": None if row["failed_in"] is None else row["failed_in"] + 1,
        "demonstrations": "; ".join(f"{each['dataset']} {each['episode']}" for each in used),
        **{
            f"{name}_{axis}": value
            for name, place in row["starts"].items()
            for axis, value in zip(_AXES, place, strict=True)
        },
    }


def _paths(demonstrations: list[Any]) -> dict[str, Any]:
    """Draw the hand's paths from above and from the side, with a colour for each segment."""
    pieces = [
        (number, np.array(segment["path"]))
        for each in demonstrations
        for number, segment in enumerate(each["segments"])
    ]
    across = int(np.ptp(np.vstack([path for _, path in pieces]), axis=0)[:2].argmax())
    return {
        title: charts.segments([(n, path[:, axes]) for n, path in pieces], _labels(axes))
        for title, axes in {"from above": [0, 1], "from the side": [across, 2]}.items()
    }


def _starts(attempts: list[Any]) -> dict[str, Any]:
    """Draw where each object was in the attempts that succeeded, and in those that failed."""
    is_failure = np.array([row["failed_in"] is not None for row in attempts])
    drawn = {}
    for name in attempts[0]["starts"]:
        places = np.array([row["starts"][name] for row in attempts])
        if (spreads := np.ptp(places, axis=0)).max() > 1e-3:
            axes = sorted(np.argsort(-spreads, kind="stable")[:2].tolist())
            points = {
                "succeeded": places[~is_failure][:, axes],
                "failed": places[is_failure][:, axes],
            }
            drawn[name] = charts.places(points, _labels(axes))
    return drawn


def _labels(axes: list[int]) -> tuple[str, str]:
    return f"{_AXES[axes[0]]} (m)", f"{_AXES[axes[1]]} (m)"


def _videos(out: Path, record: Mapping[str, Any]) -> list[dict[str, Any]] | str:
    """Film the failures whose actions were kept, or say why that cannot be done."""
    films, videos = [], []
    for failure in record["failures"]:
        row, name = (
            record["attempts"][failure["attempt"]],
            f"failures/{int(failure['attempt'])}.mp4",
        )
        played = EpisodeResult(
            record["task"], row["attempt"], row["seed"], False, 0, "", np.array(failure["actions"])
        )
        films.append((out / name, played._replace(options=record["simulator_options"])))
        segment = report.failed_segment(row, record["demonstrations"])
        videos.append(row | {"video": name, "segment": segment})
    try:
        film_tasks([films] if films else [], workers=1)
    except RollbookError as error:  # such as a simulator that is not installed
        return str(error)
    return [video for video in videos if (out / video["video"]).exists()]
