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


class EpisodeStream:
    """What a format's `write` gets. It refuses an episode whose fields differ from the first's."""

    def __init__(self, datasets: Sequence[Dataset], val_share: float) -> None:
        self.datasets, self.statistics = datasets, Statistics()
        self.split = ""  # of the episode that was yielded last
        self.features: Features = {}  # known from the first episode on
        # True: drop what differs between the tasks of a suite, so that all its exports mix.
        self.is_for_mixing = len(datasets) > 1
        self._val_share = val_share
        self._first_fields: dict[str, str] = {}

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
        features = features_of(episode, dataset.features)
        fields = _fields(episode, features)
        if not self._first_fields:
            self.features, self._first_fields = features, fields
        first = self._first_fields
        for name in sorted(first.keys() | fields.keys()):
            if first.get(name) != fields.get(name):
                raise DataError(
                    f"{dataset.path}, episode {index}: {name} is {fields.get(name, 'absent')}, and "
                    f"in the first episode it is {first.get(name, 'absent')}; "
                    "one export needs the same fields throughout"
                )
        self.statistics.add(episode, self.split)
        return episode


def _common_part(episode: Episode) -> Episode:
    task = TASKS.find(episode.task)
    varying = [name for name, each in task.features.items() if -1 in each.shape] if task else []
    kept = {key: rows for key, rows in episode.observations.items() if key not in varying}
    shorthands = dict.fromkeys(("rand_vec", "attempt", "noisy"))
    return dataclasses.replace(episode, observations=kept, metadata={}, **shorthands)  # type: ignore[arg-type]


def _fields(episode: Episode, features: Features) -> dict[str, str]:
    names = [*episode.observations, *episode.frames, *episode.per_action]
    if twice := {name for name in names if names.count(name) > 1}:
        raise DataError(f"two fields are named {min(twice)}, and an export can hold only one")
    labels = {"success": episode.success, "seed": episode.seed}
    return {
        **{name: str(feature) for name, feature in features.items()},
        **{name: "known" for name, value in labels.items() if value is not None},
        "the first camera": next(iter(episode.frames), "absent"),
    }
