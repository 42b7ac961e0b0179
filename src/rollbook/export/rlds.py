"""Export a store as RLDS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rollbook.core.progress import progress
from rollbook.export.config import ExportConfig, dataset_name
from rollbook.formats.rlds.features import Feature
from rollbook.formats.rlds.schema import episode_features
from rollbook.formats.rlds.writer import write_rlds
from rollbook.store.reader import Store

_GOLDEN_STEP = (5**0.5 - 1) / 2


def export_rlds(out: Path, dataset: Path, *, config: ExportConfig) -> dict[str, Any]:
    """Write the store at `dataset` to `out/1.0.0`, and return its counts."""
    store = Store(dataset)
    name = dataset_name(store.task)
    description = f"Scripted demonstrations of the Meta-World task {store.task}, from rollbook."
    splits = write_rlds(out, name, description, _records(store, config))
    return {"name": name, "episodes": len(store), "splits": splits}


def split_of(episode_id: int, val_share: float) -> str:
    """Assign an episode by its index alone, so that adding episodes moves none.

    Steps of the golden ratio keep every prefix close to `val_share` and, unlike taking every
    n-th episode, do not fall into step with the evenly spaced noisy ones.
    """
    return "val" if (episode_id + 1) * _GOLDEN_STEP % 1 < val_share else "train"


def _records(store: Store, config: ExportConfig) -> Iterator[tuple[str, dict[str, Feature]]]:
    with progress(f"export {store.task}", len(store)) as advance:
        for index in range(len(store)):
            features = episode_features(
                store.episode(index),
                task=store.task,
                episode_id=index,
                jpeg_quality=config.jpeg_quality,
            )
            yield split_of(index, config.val_share), features
            advance(1)
