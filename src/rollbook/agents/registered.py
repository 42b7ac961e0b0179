"""Train a kind of agent that a user has registered."""

import copy
import functools
import tempfile
from pathlib import Path
from typing import Any

from rollbook.agents.cards import REGISTERED_CARD_FILE, RegisteredCard, RegisteredConfig
from rollbook.agents.training_data import describe, training_shares
from rollbook.core.dataset import Dataset
from rollbook.core.documents import write_json
from rollbook.core.registry import AGENTS, resolve
from rollbook.data.export.config import ExportConfig
from rollbook.data.export.export import write
from rollbook.data.fields import DataPath
from rollbook.data.portion import Portion, Share
from rollbook.data.splits import already_split
from rollbook.data.subset import Subset


def train_registered(
    out: Path, *paths: DataPath, config: RegisteredConfig, seed: int, portion: Portion | None = None
) -> dict[str, Any]:
    """Let the user's function fill `out`, and add a card that says what it was shown."""
    shares = training_shares(paths, portion or Portion(), train_only=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch, already_split():
        datasets = [_handed_over(each, Path(scratch, str(n))) for n, each in enumerate(shares)]
        resolve(AGENTS.get(config.kind).train)(datasets, out, copy.deepcopy(config.options), seed)
    return write_card(out, shares, config, seed)


def write_card(
    out: Path, shares: list[Share], config: RegisteredConfig, seed: int
) -> dict[str, Any]:
    """Describe an agent whose files lie in `out`, and give its counts."""
    card = RegisteredCard(config=config, seed=seed, **describe(shares))
    write_json(out / REGISTERED_CARD_FILE, card.model_dump(mode="json"))
    return {"tasks": list(filter(None, card.tasks)), "episodes": sum(map(len, shares))}


def _handed_over(share: Share, folder: Path) -> Dataset:
    dataset: Dataset = share.whole if share.is_whole else _Copied(share, folder)
    dataset.weight = share.weight
    return dataset


class _Copied(Subset):
    """Its `path` leads to its own episodes alone, which are written if anybody asks for it."""

    def __init__(self, share: Share, folder: Path) -> None:
        super().__init__(share, range(len(share)))
        self._folder = folder

    @functools.cached_property
    def path(self) -> Path:  # type: ignore[override]
        self._folder.mkdir()
        # These two take compressed pictures over, and the rest is lossless.
        by_format: dict[str, dict[str, Any]] = {
            "rlds": {"format": "rlds", "name": "data", "jpeg_quality": None},
            "lerobot": {"format": "lerobot", "video_crf": ExportConfig().video_crf, "fps": None},
        }
        options = by_format.get(self.format, {"format": "zarr"})
        write(self._folder, [self.whole], val_share=0, allow_loss=True, **options)
        return self._folder
