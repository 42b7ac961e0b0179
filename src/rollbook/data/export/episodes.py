"""The episodes of one or more datasets as one stream, with one schema."""

import dataclasses
from collections.abc import Iterator, Sequence

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.core.feature import Features, features_of
from rollbook.core.progress import progress
from rollbook.core.registry import TASKS
from rollbook.data.export.statistics import Statistics
from rollbook.data.splits import splits_of


class Alike:
    """Refuses an episode whose fields differ from those of the first that it was shown."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def check(self, episode: Episode, where: str, **more: object) -> None:
        """`more` are further things that must be the same throughout."""
        names = [*episode.observations, *episode.frames, *episode.per_action]
        if twice := {name for name in names if names.count(name) > 1}:
            raise DataError(f"two fields are named {min(twice)}, and an export can hold only one")
        labels = {"success": episode.success, "seed": episode.seed}
        fields = {
            **{name: str(each) for name, each in (features_of(episode) | more).items()},
            **{name: "known" for name, value in labels.items() if value is not None},
            "the first camera": next(iter(episode.frames), "absent"),
        }
        first = self._first = self._first or fields
        for name in sorted(first.keys() | fields.keys()):
            if first.get(name) != fields.get(name):
                raise DataError(
                    f"{where}: {name} is {fields.get(name, 'absent')}, and in the first episode it "
                    f"is {first.get(name, 'absent')}; one dataset needs the same fields throughout"
                )


class EpisodeStream:
    """What a format's `write` gets: episodes that are all alike, read one at a time."""

    def __init__(self, datasets: Sequence[Dataset], val_share: float) -> None:
        self.datasets, self.statistics = datasets, Statistics()
        self.split = ""  # of the episode that was yielded last
        self.features: Features = {}  # known from the first episode on
        # True: drop what differs between the tasks of a suite, so that all its exports mix.
        self.is_for_mixing = len(datasets) > 1
        self._val_share = val_share
        self._alike = Alike()

    def __len__(self) -> int:
        return sum(map(len, self.datasets))

    def __iter__(self) -> Iterator[Episode]:
        self.statistics = Statistics()
        with progress("export", len(self)) as advance:
            for dataset in self.datasets:
                for index, split in enumerate(splits_of(dataset, self._val_share)):
                    self.split = split
                    yield self._admit(dataset, index)
                    advance(1)

    def _admit(self, dataset: Dataset, index: int) -> Episode:
        episode = dataset.episode(index)
        if self.is_for_mixing:
            episode = _common_part(episode)
        self._alike.check(episode, f"{dataset.path}, episode {index}")
        self.features = self.features or features_of(episode, dataset.features)
        self.statistics.add(episode, self.split)
        return episode


def _common_part(episode: Episode) -> Episode:
    task = TASKS.find(episode.task)
    varying = [name for name, each in task.features.items() if -1 in each.shape] if task else []
    kept = {key: rows for key, rows in episode.observations.items() if key not in varying}
    shorthands = dict.fromkeys(("rand_vec", "attempt", "noisy"))
    return dataclasses.replace(episode, observations=kept, metadata={}, **shorthands)  # type: ignore[arg-type]
