"""Which episodes are for training."""

from rollbook.core.dataset import Dataset

_TEST_SPLITS = ("val", "valid", "validation", "test")
_GOLDEN_STEP = (5**0.5 - 1) / 2


def splits_of(dataset: Dataset, val_share: float) -> list[str]:
    """Give each episode's split: the dataset's own, or else one by `split_of`."""
    return list(dataset.splits or (split_of(index, val_share) for index in range(len(dataset))))


def held_out(dataset: Dataset) -> list[int]:
    """List the episodes to measure an error on: a split of its own, a tenth, or the last."""
    own = list(dataset.splits or ())
    names = next(({name} for name in _TEST_SPLITS if name in own), set(own) - {"train"})
    found = [index for index, split in enumerate(own) if split in names]
    tenth = [index for index in range(len(dataset)) if split_of(index, 0.1) == "val"]
    return found or tenth or [len(dataset) - 1]


def split_of(episode_id: int, val_share: float) -> str:
    """Assign an episode by its index alone, so that adding episodes moves none.

    Steps of the golden ratio keep every prefix close to `val_share` and, unlike taking every
    n-th episode, do not fall into step with the evenly spaced noisy ones.
    """
    return "val" if (episode_id + 1) * _GOLDEN_STEP % 1 < val_share else "train"
