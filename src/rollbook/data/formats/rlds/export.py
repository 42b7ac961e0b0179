"""Export datasets as RLDS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rollbook.data.export.episodes import EpisodeStream
from rollbook.data.formats.rlds.columns import Column
from rollbook.data.formats.rlds.schema import episode_columns
from rollbook.data.formats.rlds.writer import VERSION, write_rlds


def export_rlds(
    episodes: EpisodeStream, out: Path, *, name: str, jpeg_quality: int
) -> dict[str, Any]:
    """Write the episodes to `out/1.0.0`."""
    episodes.is_for_mixing = True
    write_rlds(out, name, "Robot episodes, exported by rollbook.", _records(episodes, jpeg_quality))
    episodes.statistics.write(out / VERSION)
    return {"name": name}


def _records(stream: EpisodeStream, quality: int) -> Iterator[tuple[str, dict[str, Column]]]:
    count = 0
    for episode in stream:  # not `enumerate`, which would hold each episode during the next
        columns = episode_columns(episode, stream.features, episode_id=count, jpeg_quality=quality)
        del episode
        yield stream.split, columns
        count += 1  # noqa: SIM113
