"""The export stage, for any registered format."""

from pathlib import Path
from typing import Any

from rollbook.core.registry import FORMATS, resolve
from rollbook.data.export.episodes import EpisodeStream
from rollbook.data.opening import open_dataset


def export(
    out: Path, *datasets: Path, format: str, val_share: float, **options: object
) -> dict[str, Any]:
    """Write the episodes of `datasets` to `out`, and return their counts."""
    episodes = EpisodeStream([open_dataset(path) for path in datasets], val_share)
    more = resolve(FORMATS.get(format).write or "")(episodes, out, **options)
    left_out = sorted({key for dataset in episodes.datasets for key in dataset.left_out})
    summary = episodes.statistics.counts | {"left_out": left_out}
    return summary | (more if isinstance(more, dict) else {})
