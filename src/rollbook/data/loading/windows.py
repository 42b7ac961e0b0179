"""The windows of any mixture of datasets, as a map-style torch `Dataset`."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from rollbook.core.seeding import generator
from rollbook.data.fields import DataPath
from rollbook.data.loading.batches import Batch
from rollbook.data.loading.config import LoaderConfig
from rollbook.data.loading.order import Order
from rollbook.data.loading.source import Source


class Windows(Source, torch.utils.data.Dataset[Any]):
    """A torch `Dataset` whose items are the single windows of a `Loader`'s batches.

    Batching, shuffling and ranks are left to torch's `DataLoader` and its samplers.

    Args:
        paths: One dataset or several, in any formats.
        config: What an item holds. By default, `LoaderConfig()`.
        transform: A function that is applied to each item.

    """

    def __init__(
        self,
        paths: DataPath | Sequence[DataPath],
        config: LoaderConfig | None = None,
        transform: Callable[[Batch], Any] | None = None,
    ) -> None:
        super().__init__(paths, config)
        self.transform, self._starts = transform, np.cumsum([0, *self._lengths])
        self._singly = self.config.model_copy(update={"batch_size": 1, "workers": 1})
        self._maker(self._singly)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: int) -> Any:
        if not -len(self) <= (index := operator.index(index)) < len(self):
            raise IndexError(f"there are {len(self)} windows, so none at {index}")
        index %= len(self)
        entry = int(np.searchsorted(self._starts, index, side="right")) - 1
        step = index - self._starts[entry]
        order = Order._make(np.array([[entry], [step], [step], [step + 1]]))
        crops = generator("crop", self.config.seed, self.epoch, index).random(
            (1, len(self.config.cameras), 2)
        )
        item = _first(self._maker(self._singly).make(order, crops, None))
        return self.transform(item) if self.transform else item

    @property
    def sample_weights(self) -> torch.Tensor:
        """Each window's weight for a `WeightedRandomSampler`, so that datasets get `weights`."""
        owners = np.repeat([entry.dataset for entry in self._index.entries], self._lengths)
        if self.config.weights is None:
            return torch.ones(len(self), dtype=torch.float64)
        return torch.from_numpy(np.array(self.config.weights)[owners] / np.bincount(owners)[owners])

    def set_epoch(self, epoch: int) -> None:
        """Draw other crops, which follow from the seed, the epoch and the index."""
        self.epoch = epoch


def _first(batch: Batch) -> Batch:
    return {key: _first(rows) if isinstance(rows, dict) else rows[0] for key, rows in batch.items()}
