"""Export datasets as RLDS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rollbook.data.formats.rlds.entries import Entry
from rollbook.data.formats.rlds.schema import Schema
from rollbook.data.formats.rlds.shards import split_names
from rollbook.data.formats.rlds.writer import VERSION, write_rlds
from rollbook.data.formats.stream import EpisodeStream


def export_rlds(
    episodes: EpisodeStream, out: Path, *, name: str, jpeg_quality: int | None
) -> dict[str, Any]:
    """Write the episodes to `out/1.0.0`. Without a quality, new pictures are PNG."""
    episodes.is_for_mixing = True
    schema = Schema(episodes, jpeg_quality)
    order: list[str] = []
    names = split_names(["train", "val", *(s for d in episodes.datasets for s in d.splits or ())])

    def records() -> Iterator[tuple[str, dict[str, Entry]]]:
        for episode in episodes:  # not `enumerate`, which would hold each episode during the next
            entries = schema.entries(episode, episode_id=len(order))
            del episode
            order.append(episodes.split)
            yield names[episodes.split], entries

    write_rlds(out, name, "Robot episodes, exported by rollbook.", records())
    schema.notes()._replace(order=() if episodes.is_collected else tuple(order)).write(
        out / VERSION
    )
    episodes.statistics.write(out / VERSION)
    return {"name": name}
