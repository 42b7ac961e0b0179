"""Hold out the episodes that meet a condition, such as those of one day or one operator."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.core.identity import identity_of
from rollbook.data.splits import VALIDATION_SPLITS
from rollbook.data.transforms.condition import holds


class ChosenSplit:
    """Gives each episode of a derived dataset its split, by the condition `val`.

    An episode that meets it in one input is held out in all that have it, in whatever form. The
    inputs' own validation episodes return to training, and their other splits stay.
    """

    def __init__(
        self,
        condition: str,
        episodes: Iterable[tuple[Dataset, Mapping[str, Any]]],
        inputs: Collection[str],
    ) -> None:
        """Each of `episodes` is a dataset, and what `holds` takes as `about`."""
        self._condition, self._counts, self._held = condition, Counter[str](), set[str]()
        for dataset, about in episodes:
            episode = dataset.lazy_episode(about["episode"], cameras=())
            if holds(condition, episode, about, inputs, "val"):
                self._held.add(identity_of(episode))

    def split_of(self, episode: Episode) -> str:
        """Give the split of an input's episode that stays in the dataset."""
        own = "train" if episode.split in (None, "", *VALIDATION_SPLITS) else str(episode.split)
        split = "val" if identity_of(episode) in self._held else own
        self._counts[split] += 1
        return split

    def check_divides(self) -> None:
        """Refuse a condition that has left nothing to score on, or nothing to train on."""
        total = self._counts.total()
        if not self._counts["val"]:
            raise DataError(f"val: none of the {total} episodes meets `{self._condition}`")
        if not self._counts["train"]:
            raise DataError(
                f"val: `{self._condition}` leaves none of the {total} episodes to train on"
            )
