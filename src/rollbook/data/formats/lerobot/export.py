"""Export datasets as LeRobot v3.0."""

from pathlib import Path
from typing import Any

from rollbook.data.formats.lerobot.writer import Writer
from rollbook.data.formats.notes import as_rate
from rollbook.data.formats.stream import EpisodeStream

_FPS_IF_UNKNOWN = 10


def export_lerobot(
    episodes: EpisodeStream,
    out: Path,
    *,
    video_crf: int,
    fps: float | None,
    expose_privileged: bool = False,
) -> dict[str, Any]:
    """Write the episodes to `out`."""
    episodes.is_for_mixing = True
    if (fps := as_rate(fps) or episodes.merge.fps) is None:
        fps = _FPS_IF_UNKNOWN
        episodes.warn(f"the data states no rate, so this states {fps} fps; --fps sets another")
    if True in episodes.merge.endings and not episodes.is_collected:
        episodes.left_out.append("the final observation")
    writer = Writer(out, episodes, fps, video_crf, expose_privileged=expose_privileged)
    for episode in episodes:
        writer.add(episode)
        del episode  # or it would stay in memory while the next is read
    writer.finish()
    episodes.statistics.write(out / "meta")
    return {"fps": fps}
