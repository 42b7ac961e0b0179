"""The episodes that a selection takes from one of its inputs, as a dataset."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.data.formats.checksums import Checksums, checksum_of
from rollbook.data.subset import Subset
from rollbook.data.transforms.fields import relabel


class Chosen(Subset):
    """Some episodes of the input `name`, with their origin and their new instructions."""

    def __init__(
        self,
        name: str,
        whole: Dataset,
        indices: Sequence[int],
        relabellings: Sequence[Mapping[str, Any]],
    ) -> None:
        """`relabellings` has the options of each `relabel`."""
        super().__init__(whole, indices)
        self.origin, self._relabellings, self.is_collected = name, relabellings, False
        self._checksums = Checksums(whole)

    @functools.cached_property
    def original_indices(self) -> Sequence[int]:
        """Each episode's index in the dataset that it first came from."""
        return [self.whole.original_indices[index] for index in self.indices]

    def checksum(self) -> str:
        """Hash the episodes as their input has them."""
        return checksum_of([self._checksums[index] for index in self.indices])

    def stored_pictures(self, index: int, camera: str) -> object:
        """Give the input's own checksum of an episode's frames."""
        return self._checksums[self.indices[index]].pictures[camera]

    def has_own_videos(self, camera: str) -> bool:
        """Tell whether a camera's videos show no other episodes, which a copy would give away."""
        others = set(range(len(self.whole))).difference(self.indices)
        own = {self.whole.clip(index, camera).path for index in self.indices}
        return own.isdisjoint(self.whole.clip(index, camera).path for index in others)

    def _record(self, index: int) -> Episode:
        episode = replace(super()._record(index), flags=None)
        for options in self._relabellings:
            episode = relabel(episode, **options)
        return episode
