"""The episodes that are held against each other: those of one task."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.data.findings import Finding
from rollbook.data.quality.calibration import Calibration

LEAST_PEERS = 5  # tasks with fewer episodes are judged together


class Kind(NamedTuple):
    """What an episode shares with its peers."""

    task: str  # or its instruction, where the data names no task
    is_noisy: bool  # noise was added to its actions on purpose

    @classmethod
    def of(cls, episode: Episode) -> Self:
        """Give an episode's kind."""
        stated = episode.metadata.get("noisy")
        is_noisy = stated if isinstance(stated, bool) else _has_action_noise(episode)
        return cls(episode.task or episode.instruction, is_noisy)


def _has_action_noise(episode: Episode) -> bool:
    """Tell whether many of the actions' values differ from the expert's, and by white noise."""
    expert = episode.expert_action
    if expert is None or expert.shape != episode.action.shape or not expert.size:
        return False
    with np.errstate(all="ignore"):
        noise = np.subtract(episode.action, expert, dtype=float)
        centred = noise - noise.mean(axis=0)
        is_white = (centred[1:] * centred[:-1]).sum() < 0.4 * np.square(centred).sum()
    return bool(is_white and np.mean(noise != 0) > 0.25)


def group_by_kind(kinds: Sequence[Kind]) -> list[Array]:
    """Give the positions of each kind's episodes. Rare tasks count as one."""
    counts, positions = Counter(kinds), defaultdict(list)
    for position, kind in enumerate(kinds):
        positions[kind if counts[kind] >= LEAST_PEERS else kind.is_noisy].append(position)
    return list(map(np.array, positions.values()))


@dataclass(frozen=True)
class Peers:
    """N episodes of one kind. `peers["steps"]` is that field of all their profiles."""

    profiles: Array
    indices: Array  # (N,), in the dataset
    calibration: Calibration

    def __len__(self) -> int:
        return len(self.profiles)

    @property
    def are_many(self) -> bool:
        """Whether they are enough to tell how much episodes differ. Fewer get wider limits."""
        return len(self) >= 10

    def __getitem__(self, field: str) -> Array:
        return self.profiles[field]

    def warning(
        self, check: str, message: str, row: int, step: int, channel: int, value: float
    ) -> Finding:
        """Warn of the episode at `row`. `message` has `{}` in the place of the channel's name."""
        named, index = self.calibration.channels[channel], int(self.indices[row])
        place = index, int(step), named.field
        return Finding(check, "warning", message.format(named), *place, value, named.dimension)


def worst_channels(excess: Array) -> Iterator[tuple[int, int]]:
    """Yield each row of `excess`, (N, C), that has a value above 1, with its largest's column."""
    for row in np.flatnonzero(excess.max(axis=1) > 1).tolist():
        yield row, int(excess[row].argmax())
