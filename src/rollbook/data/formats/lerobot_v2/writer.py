"""Write LeRobot v2.1 with PNG pictures and plain names, which openpi's pinned lerobot reads."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rollbook.core.documents import write_json
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError
from rollbook.core.feature import Feature
from rollbook.core.lazy import pieces
from rollbook.data.formats.lerobot.statistics import (
    FieldStatistics,
    histogram_of,
    summarise_histogram,
)
from rollbook.data.formats.stream import EpisodeStream
from rollbook.data.images import encode_pngs
from rollbook.data.provenance_file import write_provenance

_DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
_CHUNK = 1000  # episodes
_FIGURES = ("min", "max", "mean", "std", "count")


def export_lerobot_v2(episodes: EpisodeStream, out: Path) -> dict[str, Any]:
    """Write the observations, the cameras and `actions`, with a table for each episode."""
    if not (fps := episodes.merge.fps) or fps % 1:
        raise UsageError(
            f"lerobot_v2 needs a whole number of steps a second, and the data has {fps}"
        )
    kept = {name for name, f in episodes.features.items() if f.kind == "image" or _is_vector(f)}
    lost = episodes.features.keys() - kept - {"instruction", "reward"}
    episodes.lose({name: f"lerobot_v2 cannot hold {name}" for name in sorted(lost)})
    episodes.left_out += episodes.features.keys() & {"reward"}
    tasks: dict[str, int] = {}
    listed, figures, total = [], [], 0
    for number, episode in enumerate(episodes):
        count, texts = len(episode), episode.step_instructions[: len(episode)]
        fields = {**episode.frames, **episode.observations, **episode.extras, **episode.per_action}
        columns = {
            "actions" if name == "action" else name: rows[:count]
            for name, rows in fields.items()
            if name in kept
        }
        columns |= {
            "timestamp": (np.arange(count) / fps).astype(np.float32),
            "frame_index": np.arange(count),
            "episode_index": np.full(count, number),
            "index": total + np.arange(count),
            "task_index": np.array([tasks.setdefault(text, len(tasks)) for text in texts]),
        }
        path = out / _DATA_PATH.format(episode_chunk=number // _CHUNK, episode_index=number)
        _write_table(path, columns, episode)
        listed.append({"episode_index": number, "tasks": [*dict.fromkeys(texts)], "length": count})
        figures.append({"episode_index": number, "stats": _statistics(columns, episode)})
        total += count
    counts = {"episodes": len(listed), "frames": total, "tasks": len(tasks), "videos": 0}
    info = {
        "codebase_version": "v2.1",
        "robot_type": episodes.merge.robot_type,
        **{f"total_{name}": count for name, count in counts.items()},
        "total_chunks": number // _CHUNK + 1,
        "chunks_size": _CHUNK,
        "fps": int(fps),
        "splits": {"train": f"0:{len(listed)}"},
        "data_path": _DATA_PATH,
        "video_path": None,
        "features": {key: _described(key, rows, episode) for key, rows in columns.items()},
    }
    (out / "meta").mkdir()
    write_json(out / "meta/info.json", info)
    _write_lines(out / "meta/tasks.jsonl", ({"task_index": n, "task": t} for t, n in tasks.items()))
    _write_lines(out / "meta/episodes.jsonl", listed)
    _write_lines(out / "meta/episodes_stats.jsonl", figures)
    write_provenance(out, episodes.provenances)
    return {"fps": fps}


def _is_vector(feature: Feature) -> bool:
    return feature.kind == "vector" and len(feature.shape) == 1


def _write_table(path: Path, columns: dict[str, Array], episode: Episode) -> None:
    table, kinds = {}, dict[str, Any]()
    for key, rows in columns.items():
        value = {"dtype": rows.dtype.name, "_type": "Value"}
        if key in episode.frames:
            files = (file for piece in pieces(rows) for file in encode_pngs(piece))
            picture = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
            table[key] = pa.array([{"bytes": file, "path": None} for file in files], picture)
            kinds[key] = {"_type": "Image"}
        elif rows.size == len(rows):
            table[key], kinds[key] = pa.array(np.ravel(rows)), value
        else:
            table[key] = pa.FixedSizeListArray.from_arrays(np.ravel(rows), rows.shape[1])
            kinds[key] = {"feature": value, "length": rows.shape[1], "_type": "Sequence"}
    path.parent.mkdir(parents=True, exist_ok=True)
    # The library `datasets` learns from this which columns are pictures.
    stated = {"huggingface": json.dumps({"info": {"features": kinds}})}
    pq.write_table(pa.table(table, metadata=stated), path)


def _described(key: str, rows: Array, episode: Episode) -> dict[str, Any]:
    if key in episode.frames:
        return {"dtype": "image", "shape": rows.shape[1:], "names": ["height", "width", "channel"]}
    names = [key] if rows.ndim > 1 else None
    return {"dtype": rows.dtype.name, "shape": rows.shape[1:] or [1], "names": names}


def _statistics(columns: dict[str, Array], episode: Episode) -> dict[str, Any]:
    gathered, found = FieldStatistics(), {}
    for key, rows in columns.items():
        is_camera = key in episode.frames
        own = (
            summarise_histogram(histogram_of(rows))
            if is_camera
            else gathered.add_numbers(key, rows)
        )
        own |= {"count": [len(rows)]}
        found[key] = {name: np.asarray(own[name]).tolist() for name in _FIGURES}
    return found


def _write_lines(path: Path, records: Iterable[object]) -> None:
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
