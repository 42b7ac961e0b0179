"""Divide an export's episodes into blocks, each of which gets files of its own.

A block is a run of episodes whose original indices lie in one range. So adding or removing an
episode changes no other block, and the files of those can be kept. The ranges widen with the
index, so that a large dataset has few files, and its last block is still a small share of it.
"""

from collections.abc import Iterator, Sequence
from itertools import count, groupby
from typing import NamedTuple

from rollbook.core.dataset import Dataset
from rollbook.data.splits import splits_of

SMALLEST_BLOCK, LARGEST_BLOCK = 16, 256  # episodes
_BLOCKS_FOR_EACH_DOUBLING = 16


class Place(NamedTuple):
    """An episode's place among the inputs of an export, and in the export."""

    number: int  # of its dataset
    episode: int  # its index there
    position: int  # its index in the export
    split: str


def places_in(datasets: Sequence[Dataset], val_share: float) -> Iterator[Place]:
    """Yield the place of each episode in turn."""
    positions = count()
    for number, dataset in enumerate(datasets):
        for index, split in enumerate(splits_of(dataset, val_share)):
            yield Place(number, index, next(positions), split)


def blocks_in(datasets: Sequence[Dataset], val_share: float) -> Iterator[list[Place]]:
    """Yield the places of each block's episodes."""

    def block_of(place: Place) -> tuple[int, int]:
        index = datasets[place.number].original_indices[place.episode]
        power_of_two = 2 ** (index // _BLOCKS_FOR_EACH_DOUBLING).bit_length() // 2
        size = min(max(power_of_two, SMALLEST_BLOCK), LARGEST_BLOCK)
        return place.number, index - index % size

    for _, run in groupby(places_in(datasets, val_share), block_of):
        places = list(run)  # of any length, if episodes share an original index
        yield from (
            places[start : start + LARGEST_BLOCK] for start in range(0, len(places), LARGEST_BLOCK)
        )
