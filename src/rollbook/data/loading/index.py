"""What the loader always keeps in memory: each episode's numbers, and their statistics."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array, Episode, Floats
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.names import Aliased
from rollbook.core.progress import progress
from rollbook.data.formats.columns import LABELS
from rollbook.data.loading.config import LoaderConfig
from rollbook.data.pictures import is_intrinsics
from rollbook.data.splits import splits_of
from rollbook.data.statistics import RowSpool
from rollbook.data.subset import camera_of
from rollbook.data.tidying import as_array

TARGET = "effector_target_translation"
ACTION, REWARD = "action", "reward"
_OTHER_NAME = {TARGET: "hand_target", "hand_target": TARGET}
_LEAST_SPREAD = 1e-8  # a column that does not vary is only centred
_FARTHEST = 10  # spreads from the centre. A column with values farther out is scaled by its range


class Entry(NamedTuple):
    """One episode's numbers, and where to read its frames."""

    dataset: int
    episode: int
    numbers: dict[str, Floats]  # the action, (T, A), and the chosen observations, (rows, ...)
    terminal: Array  # (rows,)
    instructions: Sequence[str]  # one, or one for each row
    others: dict[str, Array]  # the reward and the extras, as they are stored


class EpisodeIndex:
    """The episodes of the chosen split."""

    def __init__(self, datasets: Sequence[Dataset], config: LoaderConfig) -> None:
        self._config = config
        legacy = (TARGET,) if config.layout == "legacy" else ()
        named = dict.fromkeys((*config.observations, *legacy))
        kinds = {
            key: {getattr(d.features.get(key), "kind", None) for d in datasets} for key in named
        }
        # These are as large as pictures, and so are read when they are needed.
        self.maps = tuple(key for key in named if kinds[key] <= {"depth", "segmentation"})
        self.observations = tuple(key for key in named if key not in self.maps)
        self._clouds = {key for key in named if kinds[key] == {"points"}}
        self.cameras = [[_camera(d, wanted) for wanted in config.cameras] for d in datasets]
        for dataset in datasets:
            if ACTION not in dataset.features:
                print(
                    f"note: {dataset.path} has no actions; name them with `fields`", file=sys.stderr
                )
        self._shapes: dict[str, tuple[int, ...]] = {}
        self.entries = list(self._read(datasets, config.split))
        if not self.entries:
            found = sorted({name for d in datasets for name in splits_of(d, config.val_share)})
            advice = (
                "" if config.val_share else "; give all loaders a `val_share` to split the data"
            )
            raise UsageError(
                f"no episode is in the split {config.split!r}; there are {found}{advice}"
            )
        self.statistics: dict[str, Any] = {}
        if config.normalise != "none":
            self.statistics = self._summarise_training_split(datasets)
            for entry in self.entries:
                for key, rows in entry.numbers.items():
                    centre, spread = self.scaling(key)
                    rows[:] = (rows - centre) / spread

    @property
    def bytes(self) -> int:
        """The memory that the numbers take."""
        return sum(
            rows.nbytes
            for entry in self.entries
            for rows in (entry.numbers | entry.others).values()
        )

    def scaling(self, key: str) -> tuple[Floats, Floats]:
        """Give what is subtracted from a field, and what it is then divided by."""
        shape = self._shapes[key]
        if not self.statistics.get(key):
            return np.zeros(shape, np.float32), np.ones(shape, np.float32)
        figures = {
            k: np.array(v, np.float32).reshape(shape) for k, v in self.statistics[key].items()
        }
        centre, spread = figures["mean"], figures["std"]
        if self._config.normalise == "quantile":
            low, high = figures["q01"], figures["q99"]
            centre, spread = (high + low) / 2, (high - low) / 2
        elif self._config.normalise != "standard":
            low, high = figures["min"], figures["max"]
            centre, spread = (high + low) / 2, (high - low) / 2
        spread = np.where(spread > _LEAST_SPREAD, spread, np.float32(1))
        reach = np.maximum(figures["max"] - centre, centre - figures["min"])
        return centre, np.where(reach > _FARTHEST * spread, reach, spread)

    def _summarise_training_split(self, datasets: Sequence[Dataset]) -> dict[str, Any]:
        geometric = self._clouds | {
            k for k, shape in self._shapes.items() if is_intrinsics(k, shape)
        }
        spools = {key: RowSpool() for key in self._shapes if key not in geometric}
        for entry in (
            self.entries if self._config.split == "train" else self._read(datasets, "train")
        ):
            for key, spool in spools.items():
                spool.add(entry.numbers[key][: len(entry.numbers[ACTION])])
        if not spools[ACTION].count:
            raise UsageError(
                "normalise takes its statistics from the split 'train', which is empty"
            )
        return {key: spool.summary((1, 99)) for key, spool in spools.items()}

    def _read(self, datasets: Sequence[Dataset], split: str) -> Iterator[Entry]:
        config, chosen = self._config, []
        for number, dataset in enumerate(datasets):
            splits = splits_of(dataset, config.val_share)
            indices = [index for index, name in enumerate(splits) if split in (name, "all")]
            if config.episodes is not None:
                if beyond := [index for index in config.episodes[number] if index >= len(dataset)]:
                    raise UsageError(f"{dataset.path} has no episode {beyond[0]}")
                indices = sorted(set(indices).intersection(config.episodes[number]))
            chosen += [(number, index) for index in indices[: config.episode_limit]]
        with progress(f"index {split}", len(chosen)) as advance:
            for number, index in chosen:
                dataset = datasets[number]
                episode = dataset.lazy_episode(index, cameras=())
                numbers = self._numbers(dataset, episode, index)
                if not (config.successes_only and episode.success is False):
                    texts = episode.instructions or [episode.instruction]
                    others = self._others(episode, f"{dataset.path}, episode {index}")
                    yield Entry(number, index, numbers, episode.terminal, texts, others)
                advance(1)

    def _numbers(self, dataset: Dataset, episode: Episode, index: int) -> dict[str, Floats]:
        where, fields = f"{dataset.path}, episode {index}", _fields(episode)
        known = Aliased({k: v for k, v in fields.items() if v.dtype != object}, dataset.aliases)
        if self._config.action not in episode.per_action:
            raise UsageError(f"{where} has no {self._config.action}")
        found: dict[str, Array] = {ACTION: episode.per_action[self._config.action]}
        for key in self.observations:
            name = key if key in known else _OTHER_NAME.get(key, key)
            if name not in known:
                raise UsageError(f"{where}: {unknown_name('observation', key, known)}")
            found[key] = known[name]
        for key, rows in found.items():
            if self._shapes.setdefault(key, rows.shape[1:]) != rows.shape[1:]:
                raise UsageError(
                    f"{where}: {key} has the shape {rows.shape[1:]}, and earlier episodes have "
                    f"{self._shapes[key]}; a batch cannot hold both"
                )
        return {key: np.array(rows, np.float32) for key, rows in found.items()}

    def _others(self, episode: Episode, where: str) -> dict[str, Array]:
        single = {k: v for k in LABELS if (v := getattr(episode, k)) is not None} | dict(
            episode.metadata
        )
        known, found = Aliased(_fields(episode)), {}
        for key in (*self._config.extras, *([REWARD] if self._config.rewards else [])):
            if key in known:
                found[key] = np.asarray(known[key])
            elif key in single:
                found[key] = as_array(single[key])[None]
            else:
                raise UsageError(f"{where}: {unknown_name('field', key, [*known, *single])}")
        return found


def _fields(episode: Episode) -> dict[str, Array]:
    texts = {"instruction": episode.step_instructions}
    return {**texts, **episode.extras, **episode.per_action, **episode.observations}


def _camera(dataset: Dataset, wanted: int | str) -> str:
    if isinstance(wanted, int):
        if not 0 <= wanted < len(dataset.cameras):
            raise UsageError(
                f"{dataset.path} has {len(dataset.cameras)} cameras, so none at position {wanted}; "
                "cameras=() loads no images"
            )
        return dataset.cameras[wanted]
    return camera_of(dataset, wanted)
