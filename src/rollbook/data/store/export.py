"""Write episodes as one zarr buffer with channels-last images."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from rollbook.core.episode import Episode
from rollbook.core.feature import Features, cameras_in
from rollbook.data.export.episodes import Alike, EpisodeStream
from rollbook.data.store.layout import LAYOUT_NAMES, schema_attribute
from rollbook.data.store.reader import Store
from rollbook.data.store.writer import StoreWriter

_LAYOUT = {"image_layout": LAYOUT_NAMES["hwc"]}


def export_zarr(episodes: EpisodeStream, out: Path) -> None:
    """Write a buffer. A single store stays a store, fit to simulate."""
    store, *others = episodes.datasets
    if isinstance(store, Store) and not others:
        writer = StoreWriter(out, "hwc")
        for episode in episodes:
            writer.add(episode)
            del episode  # or it would stay in memory while the next is read
        writer.finish(store.attributes | _LAYOUT)
    else:
        pairs = map(lambda episode: (episode, episodes.split), episodes)  # noqa: C417 - holds none
        write_buffer(out, pairs, lambda _: episodes.features)
    episodes.statistics.write(out)


def write_buffer(
    out: Path,
    episodes: Iterable[tuple[Episode, str | None]],
    describe: Callable[[Episode], Features],
) -> StoreWriter:
    """Write episodes with their splits. `describe` gives the schema of the first."""
    writer, alike = StoreWriter(out, "hwc"), Alike()
    features: Features = {}
    for episode, split in episodes:
        features = features or describe(episode)
        rows = {f"metadata.{key}": np.asarray(value) for key, value in episode.metadata.items()}
        alike.check(
            episode,
            f"episode {writer.episodes}",
            has_final=episode.has_final,
            truncated="absent" if episode.truncated is None else "known",
            **{name: f"{row.dtype} {row.shape}" for name, row in rows.items()},
        )
        writer.add(episode)
        writer.add_label("task", episode.task)
        if split is not None:
            writer.add_label("split", split)
        del episode
    cameras = {name: {"index": index} for index, name in enumerate(cameras_in(features))}
    writer.finish({"kind": "buffer", "cameras": cameras, **schema_attribute(features), **_LAYOUT})
    return writer
