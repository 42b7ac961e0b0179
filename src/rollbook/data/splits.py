"""Which episodes are for training, and which are held out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rollbook.core.dataset import Dataset
from rollbook.core.identity import signs_of

VAL_SHARE = 0.1  # of data that has no splits of its own
VALIDATION_SPLITS = ("val", "valid", "validation")
_TEST_SPLITS = (*VALIDATION_SPLITS, "test")
_GOLDEN_STEP = (5**0.5 - 1) / 2
_default_val_shares = [VAL_SHARE]


def split_of(index: int, val_share: float) -> str:
    """Assign an episode by its index in the dataset that it first came from.

    So neither adding episodes nor deriving a dataset moves any. Steps of the golden ratio keep
    every prefix close to `val_share` and, unlike taking every n-th episode, do not fall into step
    with the evenly spaced noisy ones.
    """
    return "val" if (index + 1) * _GOLDEN_STEP % 1 < val_share else "train"


def splits_of(dataset: Dataset, val_share: float) -> list[str]:
    """Give each episode's split: the dataset's own, or else one by `split_of`."""
    if dataset.splits:
        return list(dataset.splits)
    if not val_share:
        return ["train"] * len(dataset)
    return [split_of(index, val_share) for index in dataset.original_indices]


def held_out(datasets: Sequence[Dataset]) -> list[list[int]]:
    """List, for each dataset, the episodes that an agent which learns from them all is scored on.

    They are a dataset's own validation or test split, or else a tenth, or else its last episode.
    An episode that one dataset holds out is held out of all that contain it, in whatever form.
    """
    signs = [
        [signs_of(episode) for episode in dataset.lazy_episodes(cameras=())] for dataset in datasets
    ]
    chosen: set[str] = set()  # the identities and fingerprints of the held-out episodes
    settled: set[str] = set()  # the same, of all episodes whose dataset has a test split of its own
    tests = [_own_test_split(dataset) for dataset in datasets]
    for episodes, test in zip(signs, tests, strict=True):
        if test:
            chosen.update(*(episodes[index] for index in test))
            settled.update(*episodes)
    for dataset, episodes, test in zip(datasets, signs, tests, strict=True):
        if not test:
            for index, own in zip(dataset.original_indices, episodes, strict=True):
                if split_of(index, VAL_SHARE) == "val" and own.isdisjoint(settled):
                    chosen |= own
    # The longest first, so that a part of another dataset holds out nothing more than that does.
    covered = {s for episodes in signs if _among(episodes, chosen) for own in episodes for s in own}
    for episodes in sorted(signs, key=lambda episodes: (-len(episodes), sorted(episodes[-1]))):
        if len(episodes) > 1 and not _among(episodes, covered):
            chosen |= episodes[-1]
            covered.update(*episodes)
    return [_among(episodes, chosen) for episodes in signs]


def default_val_share() -> float:
    """Give a loader's `val_share` for when its config sets none."""
    return _default_val_shares[-1]


@contextmanager
def already_split() -> Iterator[None]:
    """Let loaders take all of their data for training, since the rest was removed before."""
    _default_val_shares.append(0)
    try:
        yield
    finally:
        _default_val_shares.pop()


def _own_test_split(dataset: Dataset) -> list[int]:
    splits = list(dataset.splits or ())
    names = next(({name} for name in _TEST_SPLITS if name in splits), set(splits) - {"train"})
    return [index for index, split in enumerate(splits) if split in names]


def _among(episodes: Sequence[set[str]], signs: set[str]) -> list[int]:
    return [index for index, own in enumerate(episodes) if not own.isdisjoint(signs)]
