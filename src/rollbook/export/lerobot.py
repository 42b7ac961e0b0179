"""Export datasets as LeRobot v3.0."""

from pathlib import Path
from typing import Any

from rollbook.export.stream import EpisodeStream
from rollbook.formats.lerobot.writer import write_lerobot

_FPS_IF_UNKNOWN = 10


def export_lerobot(
    out: Path, *datasets: Path, val_share: float, video_crf: int, fps: int | None
) -> dict[str, Any]:
    """Write the episodes of `datasets` to `out`, and return their counts."""
    stream = EpisodeStream(datasets, val_share)
    fps = fps or stream.datasets[0].fps or _FPS_IF_UNKNOWN
    write_lerobot(out, stream, fps=fps, crf=video_crf)
    return {"fps": fps, **stream.finish(out / "meta")}
