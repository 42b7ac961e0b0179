"""Iterate over batches of windows, from any mixture of datasets."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from rollbook.core.digests import digest_of
from rollbook.core.errors import UsageError
from rollbook.core.seeding import generator
from rollbook.data.fields import DataPath
from rollbook.data.loading.batches import Batch
from rollbook.data.loading.config import LoaderConfig
from rollbook.data.loading.order import Order, epoch_order, share_of_rank
from rollbook.data.loading.source import Source

FORMAT_VERSION = 1
# The parameters that decide which windows a batch holds.
_ORDER_KEYS = {"batch_size", "weights", "shuffle", "seed", "run_length", "drop_last", "world_size"}


class Loader(Source, torch.utils.data.IterableDataset[Batch]):
    """Batches of windows for PyTorch. Each `for` loop over it runs one epoch.

    It has its own threads, so it takes the place of torch's `DataLoader`. Under one, the workers
    share the batches out.

    Args:
        paths: One dataset or several, in any formats.
        config: What a batch holds, and in which order. By default, `LoaderConfig()`.

    """

    def __init__(
        self, paths: DataPath | Sequence[DataPath], config: LoaderConfig | None = None
    ) -> None:
        super().__init__(paths, config)
        config = self.config
        self._owners = np.array([entry.dataset for entry in self._index.entries])
        for number, weight in enumerate(config.weights or ()):
            if weight and number not in self._owners:
                path = self._paths[number]
                raise UsageError(f"{path} has a weight but no episode in {config.split!r}")
        self._share = share_of_rank(int(self._lengths.sum()), config)
        if not self._share:
            raise UsageError(
                f"{self._lengths.sum()} windows do not fill one batch of {config.batch_size} for "
                "each rank; lower batch_size, or set drop_last to false"
            )
        self._maker()
        self._position = 0

    def __len__(self) -> int:
        return len(self._share[:: self.config.batch_size])

    def __iter__(self) -> Iterator[Batch]:
        if self._position >= len(self):  # the last loop was left after its last batch
            self.set_epoch(self.epoch + 1)
        config, epoch, maker = self.config, self.epoch, self._maker()
        order = epoch_order(self._lengths, self._owners, config, epoch)
        with ThreadPoolExecutor(config.workers) as threads, ThreadPoolExecutor(1) as ahead:

            def make(position: int) -> Batch:
                some = self._share[position * config.batch_size :][: config.batch_size]
                windows = Order._make(field[some.start : some.stop] for field in order)
                rng = generator("crop", config.seed, epoch, some.start)
                crops = rng.random((len(some), len(config.cameras), 2))
                return maker.make(windows, crops, threads)

            positions, worker = range(self._position, len(self)), torch.utils.data.get_worker_info()
            positions = positions[worker.id :: worker.num_workers] if worker else positions
            upcoming = [ahead.submit(make, position) for position in positions[:1]]
            for position in positions:
                batch = upcoming.pop().result()
                if position + positions.step < len(self):
                    upcoming.append(ahead.submit(make, position + positions.step))
                self._position = position + 1
                yield batch
        self.set_epoch(epoch + 1)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of `epoch`, which decides the order and the crops."""
        self.epoch, self._position = epoch, 0

    def state_dict(self) -> dict[str, Any]:
        """Give the place after the last batch handed out, as plain values."""
        place = {"epoch": self.epoch, "batch": self._position}
        return {"format_version": FORMAT_VERSION, "order": self._fingerprint(), **place}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Resume from a `state` that `state_dict` gave, on this rank or any other."""
        if (
            state.get("format_version") != FORMAT_VERSION
            or state.get("order") != self._fingerprint()
        ):
            raise UsageError(
                "the state was saved for another order: the episodes differ, or one of "
                + ", ".join(sorted(_ORDER_KEYS))
            )
        self.epoch, self._position = int(state["epoch"]), int(state["batch"])
        if self._position >= len(self):
            self.set_epoch(self.epoch + 1)

    def _fingerprint(self) -> str:
        parts = self.config.model_dump(include=_ORDER_KEYS), self._lengths.tolist()
        return digest_of([*parts, self._owners.tolist()])[:16]
