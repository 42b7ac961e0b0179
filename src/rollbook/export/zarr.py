"""Export datasets as one zarr buffer with channels-last images."""

from pathlib import Path
from typing import Any

from rollbook.core.errors import DataError
from rollbook.export.stream import EpisodeStream
from rollbook.store.layout import LAYOUT_NAMES
from rollbook.store.reader import Store
from rollbook.store.writer import StoreWriter


def export_zarr(out: Path, *datasets: Path, val_share: float) -> dict[str, Any]:
    """Write the episodes of `datasets` to `out`. A single store stays a store, fit to simulate."""
    stream = EpisodeStream(datasets, val_share, keeps_all=len(datasets) == 1)
    first = stream.datasets[0]
    store = first if isinstance(first, Store) and len(datasets) == 1 else None
    writer = StoreWriter(out, "hwc")
    # A buffer has a final observation for all episodes or for none.
    has_final: set[bool] = set()
    for episode in stream:
        has_final.add(episode.has_final)
        if len(has_final) > 1:
            raise DataError("some episodes end with a final observation and some do not")
        writer.add(episode)
        if store is None:
            writer.add_label("task", episode.task)
            writer.add_label("split", stream.split)
        del episode  # or it would stay in memory while the next is read
    cameras = {name: {"index": index} for index, name in enumerate(first.cameras)}
    attributes = store.attributes if store else {"kind": "buffer", "cameras": cameras}
    writer.finish(attributes | {"image_layout": LAYOUT_NAMES["hwc"]})
    return stream.finish(out)
