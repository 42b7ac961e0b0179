"""Export datasets as RLDS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rollbook.export.stream import EpisodeStream
from rollbook.formats.rlds.features import Feature
from rollbook.formats.rlds.schema import episode_features
from rollbook.formats.rlds.writer import VERSION, write_rlds


def export_rlds(
    out: Path, *datasets: Path, name: str, val_share: float, jpeg_quality: int
) -> dict[str, Any]:
    """Write the episodes of `datasets` to `out/1.0.0`, and return their counts."""
    stream = EpisodeStream(datasets, val_share)
    write_rlds(out, name, "Robot episodes, exported by rollbook.", _records(stream, jpeg_quality))
    return {"name": name, **stream.finish(out / VERSION)}


def _records(stream: EpisodeStream, quality: int) -> Iterator[tuple[str, dict[str, Feature]]]:
    count = 0
    for episode in stream:  # not `enumerate`, which would hold each episode during the next
        features = episode_features(episode, episode_id=count, jpeg_quality=quality)
        del episode
        yield stream.split, features
        count += 1  # noqa: SIM113
