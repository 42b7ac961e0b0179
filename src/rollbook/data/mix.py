"""The part of some datasets that an agent learns from."""

import operator
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice

from pydantic import Field

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError
from rollbook.core.settings import Settings
from rollbook.data.fields import DataPath
from rollbook.data.opening import open_dataset
from rollbook.data.splits import held_out
from rollbook.data.subset import Subset

ROLLOUT = "rollout"  # the key of the metadata that marks a policy's own episode


class DataMix(Settings):
    """Which episodes and cameras of its datasets an agent trains on, and their weights."""

    episodes: tuple[int | None, ...] = ()  # by dataset: how many of its first demonstrations
    weights: tuple[float, ...] = ()  # by dataset: its share of the samples
    cameras: tuple[str, ...] | None = None
    holds_out: bool = False  # leave out the episodes that the error is measured on
    # Leave out the other splits than `train`, as for a dataset whose user has chosen its `val`.
    train_only: bool = Field(default=False, exclude_if=operator.not_)
    relabels: bool = False  # a rollout's `action` becomes the expert's
    task: str = ""  # the task of episodes that name none
    names: tuple[str, ...] = ()  # the datasets' names, for the records of the held-out error

    def of(self, paths: Sequence[DataPath], *, train_only: bool = False) -> list["MixComponent"]:
        """Open the datasets, and choose each one's part.

        Args:
            paths: The datasets. One whose episodes are all held out of the others gets no part.
            train_only: Whether a dataset's other splits than `train` are left out in any case.

        """
        datasets = [open_dataset(path) for path in paths]
        held = held_out(datasets) if self.holds_out else [[] for _ in datasets]
        scored = (
            d.lazy_episode(n, ()) for d, some in zip(datasets, held, strict=True) for n in some
        )
        if self.holds_out and not any(map(is_demonstration, scored)):
            names = ", ".join(str(dataset.path) for dataset in datasets)
            raise UsageError(
                f"{names} holds out no successful episode to score an agent on; "
                "add episodes, or give some the split `val`"
            )
        components = []
        for number, (path, dataset) in enumerate(zip(paths, datasets, strict=True)):
            count = self.episodes[number] if self.episodes else None
            chosen: Sequence[int] = range(len(dataset))
            if count or self.holds_out or self.train_only or train_only:
                chosen = _chosen(dataset, count, set(held[number]))
            if chosen:
                components.append(MixComponent(path, dataset, chosen, self, number))
            elif not held[number] or (number == len(paths) - 1 and not components):
                raise _too_few(dataset, 0, 1)
        return components

    def reordered(self, order: Sequence[int]) -> "DataMix":
        """Give the mix for the same datasets, taken in the `order` of these indices."""
        lists = {key: getattr(self, key) for key in ("episodes", "weights", "names")}
        moved = {key: tuple(values[n] for n in order) for key, values in lists.items() if values}
        return self.model_copy(update=moved)

    @property
    def as_params(self) -> dict[str, "DataMix"]:
        """The entry for a job's parameters. The default mix adds none."""
        return {} if self == DataMix() else {"mix": self}


class MixComponent(Subset):
    """One dataset's part of a `DataMix`."""

    def __init__(
        self, source: DataPath, whole: Dataset, chosen: Sequence[int], mix: DataMix, number: int
    ) -> None:
        """Take the `chosen` episodes of `whole`, which is the mix's dataset `number`."""
        self.source, self._mix = source, mix
        super().__init__(whole, chosen, mix.cameras)
        self.weight = mix.weights[number] if mix.weights else None
        self.task = self.task or mix.task
        self.is_relabelled = mix.relabels and ROLLOUT in whole.lazy_episode(0, ()).metadata

    @property
    def is_whole(self) -> bool:
        """Whether it is the whole dataset unchanged, so that its files can be used directly."""
        is_all = (len(self), self.cameras) == (len(self.whole), self.whole.cameras)
        return is_all and not self.is_relabelled

    def _record(self, index: int) -> Episode:
        episode = super()._record(index)
        action = label_of(episode) if self.is_relabelled else episode.action
        return replace(episode, task=episode.task or self._mix.task, action=action)


def is_demonstration(episode: Episode) -> bool:
    """Tell whether an episode is fit to imitate: no failure, or labelled by an expert."""
    is_labelled = bool(episode.metadata.get(ROLLOUT)) and episode.expert_action is not None
    return episode.success is not False or is_labelled


def label_of(episode: Episode) -> Array:
    """Give the actions to imitate. Under noise, the expert's show the way back to its path."""
    return episode.action if episode.expert_action is None else episode.expert_action


def _chosen(dataset: Dataset, count: int | None, held: Collection[int]) -> list[int]:
    splits = dataset.splits or ["train"] * len(dataset)
    usable = (n for n, split in enumerate(splits) if split == "train" and n not in held)
    if count is None:
        return list(usable)
    chosen = list(
        islice((n for n in usable if is_demonstration(dataset.lazy_episode(n, ()))), count)
    )
    if len(chosen) < count:
        raise _too_few(dataset, len(chosen), count)
    return chosen


def _too_few(dataset: Dataset, found: int, wanted: int) -> UsageError:
    return UsageError(
        f"{dataset.path} has {found} episodes to learn from, without its failures and "
        f"those that are held out; {wanted} are wanted"
    )
