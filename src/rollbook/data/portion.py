"""The part of some datasets that an agent learns from."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError
from rollbook.core.settings import Settings
from rollbook.data.fields import DataPath
from rollbook.data.opening import open_dataset
from rollbook.data.splits import held_out
from rollbook.data.subset import Subset

ROLLOUT = "rollout"  # the key of the metadata that marks a policy's own episode


class Portion(Settings):
    """`episodes` and `weights` have a value for each dataset, or none."""

    episodes: tuple[int | None, ...] = ()  # its first so many demonstrations
    weights: tuple[float, ...] = ()
    cameras: tuple[str, ...] | None = None
    holds_out: bool = False  # leave out the episodes that the error is measured on
    relabels: bool = False  # a rollout's `action` becomes the expert's
    task: str = ""  # of the episodes that name none

    def of(self, paths: Sequence[DataPath]) -> list["Share"]:
        """Open the datasets."""
        return [Share(path, self, number) for number, path in enumerate(paths)]

    @property
    def as_params(self) -> dict[str, "Portion"]:
        """What it adds to a job's parameters."""
        return {} if self == Portion() else {"portion": self}


class Share(Subset):
    """One dataset's part of a `Portion`."""

    def __init__(self, source: DataPath, portion: Portion, number: int) -> None:
        self.source, self._portion, whole = source, portion, open_dataset(source)
        count = portion.episodes[number] if portion.episodes else None
        super().__init__(whole, _chosen(whole, count, portion.holds_out), portion.cameras)
        self.weight = portion.weights[number] if portion.weights else None
        self.task = self.task or portion.task
        self.is_relabelled = portion.relabels and ROLLOUT in whole.episode(0, ()).metadata

    @property
    def is_whole(self) -> bool:
        """Whether the dataset's files hold just what it gives."""
        is_all = (len(self), self.cameras) == (len(self.whole), self.whole.cameras)
        return is_all and not self.is_relabelled

    def _record(self, index: int) -> Episode:
        episode = super()._record(index)
        action = label_of(episode) if self.is_relabelled else episode.action
        return replace(episode, task=episode.task or self._portion.task, action=action)


def is_demonstration(episode: Episode) -> bool:
    """Tell whether it shows what to do. A rollout does even if it fails, by its expert's labels."""
    is_labelled = bool(episode.metadata.get(ROLLOUT)) and episode.expert_action is not None
    return episode.success is not False or is_labelled


def label_of(episode: Episode) -> Array:
    """Give the actions to imitate. Under noise, the expert's show the way back to its path."""
    return episode.action if episode.expert_action is None else episode.expert_action


def _chosen(dataset: Dataset, count: int | None, holds_out: bool) -> Sequence[int]:
    if count is None and not holds_out:
        return range(len(dataset))
    apart = set(held_out(dataset) if holds_out else ())
    splits = dataset.splits or ["train"] * len(dataset)
    usable = (n for n, split in enumerate(splits) if split == "train" and n not in apart)
    if count is not None:
        usable = (n for n in usable if is_demonstration(dataset.episode(n, cameras=())))
    chosen = list(islice(usable, count))
    if len(chosen) < (count or 1):
        raise UsageError(
            f"{dataset.path} has {len(chosen)} episodes to learn from, without its failures and "
            f"those that are held out; {count or 1} are wanted"
        )
    return chosen
