"""The episodes of one or more datasets as one stream, and the statistics of what went by."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rollbook.core.documents import write_json
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.core.progress import progress
from rollbook.core.statistics import RowSpool
from rollbook.datasets.opening import open_dataset
from rollbook.datasets.splits import splits_of
from rollbook.envs.metaworld.catalogue import MT50, OBSERVATION_WIDTHS

STATISTICS_FILE = "dataset_statistics.json"
_WIDEST_SUMMARISED = 256  # past it an observation is an embedding or a picture, not a state


class EpisodeStream:
    """Reads one episode at a time, and refuses one whose fields differ from the first's."""

    def __init__(self, paths: Sequence[Path], val_share: float, *, keeps_all: bool = False) -> None:
        """Unless `keeps_all`, drop the fields whose width differs between Meta-World's tasks."""
        self.datasets = [open_dataset(path) for path in paths]
        self.split = ""  # of the episode that was yielded last
        self._val_share, self._keeps_all = val_share, keeps_all
        self._first_fields: dict[str, str] = {}
        self._spools: dict[str, RowSpool] = defaultdict(RowSpool)
        self._splits: Counter[str] = Counter()
        self._actions = 0

    def __iter__(self) -> Iterator[Episode]:
        with progress("export", sum(map(len, self.datasets))) as advance:
            for dataset in self.datasets:
                for index, split in enumerate(splits_of(dataset, self._val_share)):
                    self.split = split
                    yield self._admit(dataset.episode(index), f"{dataset.path}, episode {index}")
                    advance(1)

    def finish(self, folder: Path) -> dict[str, Any]:
        """Write the training split's statistics into `folder`, and give the stream's counts."""
        transitions = self._spools["action"].count
        statistics: dict[str, Any] = {}
        for key, spool in self._spools.items():
            if figures := spool.summary((1, 99)):
                # OpenVLA reads q01 and q99, Octo p01 and p99.
                statistics[key] = figures | {"p01": figures["q01"], "p99": figures["q99"]}
        if "state" in statistics:
            statistics.setdefault("proprio", statistics["state"])
        counts = {"num_transitions": transitions, "num_trajectories": self._splits["train"]}
        write_json(folder / STATISTICS_FILE, statistics | counts)
        return {
            "episodes": self._splits.total(),
            "actions": self._actions,
            "splits": dict(self._splits),
            "left_out": sorted({key for dataset in self.datasets for key in dataset.left_out}),
        }

    def _admit(self, episode: Episode, where: str) -> Episode:
        if episode.task in MT50 and not self._keeps_all:
            kept = {k: v for k, v in episode.observations.items() if OBSERVATION_WIDTHS.get(k, 1)}
            episode = dataclasses.replace(
                episode, observations=kept, rand_vec=None, attempt=None, noisy=None
            )
        fields = _fields(episode)
        first = self._first_fields = self._first_fields or fields
        for name in sorted(first.keys() | fields.keys()):
            if first.get(name) != fields.get(name):
                raise DataError(
                    f"{where}: {name} is {fields.get(name, 'absent')}, and in the first episode it "
                    f"is {first.get(name, 'absent')}; one export needs the same fields throughout"
                )
        self._splits[self.split] += 1
        self._actions += len(episode)
        if self.split == "train":
            # Only the rows with a real action count, and not a final step's zeros.
            for key, rows in {**episode.observations, "action": episode.action}.items():
                if rows[0].size <= _WIDEST_SUMMARISED:
                    self._spools[key].add(rows[: len(episode)])
        return episode


def _fields(episode: Episode) -> dict[str, str]:
    arrays = [*episode.observations.items(), *episode.frames.items(), *episode.per_action.items()]
    names = [name for name, _ in arrays]
    if twice := {name for name in names if names.count(name) > 1}:
        raise DataError(f"two fields are named {min(twice)}, and an export can hold only one")
    labels = {"success": episode.success, "seed": episode.seed}
    return {
        **{name: f"{rows.dtype} {rows.shape[1:]}" for name, rows in arrays},
        **{name: "known" for name, value in labels.items() if value is not None},
        "the first camera": next(iter(episode.frames), "absent"),
    }
