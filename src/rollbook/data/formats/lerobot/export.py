"""Export datasets as LeRobot v3.0."""

from pathlib import Path
from typing import Any

from rollbook.data.export.episodes import EpisodeStream
from rollbook.data.formats.lerobot.writer import write_lerobot

_FPS_IF_UNKNOWN = 10


def export_lerobot(
    episodes: EpisodeStream, out: Path, *, video_crf: int, fps: int | None
) -> dict[str, Any]:
    """Write the episodes to `out`."""
    episodes.is_for_mixing = True
    fps = fps or episodes.datasets[0].fps or _FPS_IF_UNKNOWN
    write_lerobot(out, episodes, episodes.datasets[0].features, fps=fps, crf=video_crf)
    episodes.statistics.write(out / "meta")
    return {"fps": fps}
