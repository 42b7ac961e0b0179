"""The derive stage: the episodes of some datasets, led through transforms, as a zarr buffer."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.core.feature import features_of
from rollbook.data.export.episodes import EpisodeStream
from rollbook.data.opening import open_dataset
from rollbook.data.store.export import write_buffer
from rollbook.data.transforms.steps import apply

Step = tuple[str, Mapping[str, Any]]  # a transform's name, and its options


def derive(out: Path, *datasets: Path, transforms: Sequence[Step]) -> dict[str, Any]:
    """Write the episodes that the transforms keep to `out`, and count those that each left out."""
    stream = EpisodeStream([open_dataset(path) for path in datasets], val_share=0)
    removed: dict[str, int] = {}
    has_splits = any(dataset.splits for dataset in stream.datasets)

    def kept() -> Iterator[tuple[Episode, str | None]]:
        for episode in stream:
            for name, options in transforms:
                if (result := apply(name, episode, options)) is None:
                    removed[name] = removed.get(name, 0) + 1
                    break
                episode = result
            else:
                yield episode, stream.split if has_splits else None
        if sum(removed.values()) == len(stream):
            raise DataError(f"the transforms leave none of the {len(stream)} episodes: {removed}")

    writer = write_buffer(out, kept(), lambda first: features_of(first, stream.features))
    return {"episodes": writer.episodes, "steps": writer.steps, "removed": removed}
