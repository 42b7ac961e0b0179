"""What `Loader` and `Windows` share: the open datasets, their numbers and their statistics."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rollbook.core.dataset import Dataset
from rollbook.core.errors import UsageError
from rollbook.data.fields import DataPath, described, fields_of
from rollbook.data.loading.batches import BatchMaker
from rollbook.data.loading.config import LoaderConfig
from rollbook.data.loading.index import ACTION, EpisodeIndex
from rollbook.data.opening import open_dataset
from rollbook.data.patterns import expanded
from rollbook.data.remote.fetching import fetched
from rollbook.data.splits import default_val_share


class Source:
    """The base of `Loader` and `Windows`. It can be pickled or forked, and then reopens files."""

    def __init__(self, paths: DataPath | Sequence[DataPath], config: LoaderConfig | None) -> None:
        self.config, self.epoch = config or LoaderConfig(), 0
        if "val_share" not in self.config.model_fields_set:
            self.config = self.config.model_copy(update={"val_share": default_val_share()})
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        listed = expanded(listed, self.config.fields)
        self._paths = [described(fetched(p).absolute(), fields_of(p)) for p in listed]
        for name, values in {
            "weights": self.config.weights,
            "lists of episodes": self.config.episodes,
        }.items():
            if values is not None and len(values) != len(self._paths):
                raise UsageError(f"there are {len(values)} {name} for {len(self._paths)} datasets")
        self._opened: tuple[int, list[Dataset], BatchMaker | None] = (0, [], None)
        self._index = EpisodeIndex(self._datasets(), self.config)
        self._lengths = np.array([len(entry.terminal) for entry in self._index.entries])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": (0, [], None)}

    @property
    def statistics(self) -> dict[str, Any]:
        """The training split's statistics by field, if `normalise` is on."""
        return self._index.statistics

    def denormalise(self, values: torch.Tensor, key: str = ACTION) -> torch.Tensor:
        """Undo the normalisation of a field, such as a predicted action.

        Args:
            values: Normalised values, whose last axes have the field's shape.
            key: `action`, or the name of an observation.

        """
        centre, spread = (values.new_tensor(part) for part in self._index.scaling(key))
        return values * spread + centre

    def _datasets(self) -> list[Dataset]:
        if self._opened[0] != os.getpid():
            self._opened = (os.getpid(), [open_dataset(path) for path in self._paths], None)
        return self._opened[1]

    def _maker(self, config: LoaderConfig | None = None) -> BatchMaker:
        datasets = self._datasets()
        maker = self._opened[2] or BatchMaker(datasets, self._index, config or self.config)
        self._opened = (os.getpid(), datasets, maker)
        return maker
