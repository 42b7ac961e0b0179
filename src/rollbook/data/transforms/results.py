"""Keep each transformed episode for the next run: its numbers, and where its pictures lie."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.artifacts.kept_work import KeptWork
from rollbook.core import lazy
from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array, Episode
from rollbook.core.feature import Feature, features_of
from rollbook.data.formats.checksums import EPISODE_TYPES, Checksums, checksum_of
from rollbook.data.formats.columns import Column
from rollbook.data.formats.store.arrays import StoredArray
from rollbook.data.formats.store.growing import MAX_CHUNK_FRAMES, GrowingArray
from rollbook.data.spool import pictures_of
from rollbook.data.transforms.chain import TransformChain, Transformed, TransformSpec
from rollbook.data.transforms.meaning import EPISODES_READ

_Rows = tuple[str, int, int]  # an array of the artifact, with a start and a stop in it


class _Written(NamedTuple):
    """An episode on its way into the buffer."""

    key: str
    steps: int
    has_final: bool
    pictures: dict[str, Feature]


class Results:
    """Transforms an episode, unless an earlier job has."""

    def __init__(self, transforms: Sequence[TransformSpec], work: KeptWork) -> None:
        self.chain, self._work = TransformChain(transforms), work
        self._transforms = checksum_of(transforms)
        self._checksums = functools.lru_cache(1)(Checksums)
        self._context = functools.lru_cache(1)(self._name_context)
        self._array = functools.lru_cache(8)(StoredArray)  # each holds a chunk
        self._waiting: list[_Written] = []
        self._shared: dict[str, dict[str, Feature]] = {}
        self._arrays: dict[tuple[str, str], tuple[str, GrowingArray]] = {}  # of a part

    def key_of(self, dataset: Dataset, index: int) -> str:
        """Name the work on an episode."""
        if not self._work:
            return ""
        return self._work.key(self._context(dataset), self._checksums(dataset)[index])

    def of(self, dataset: Dataset, index: int, key: str) -> Transformed:
        """Give what becomes of an episode. Its pictures may be read only when they are used."""
        transformed = self._find(key) or self.chain.apply(dataset.lazy_episode(index), dataset)
        result = transformed.result
        if self._work and isinstance(result, Episode):
            features = features_of(result)
            pictures = {name: features[name] for name in pictures_of(result, features)}
            pictures = self._shared.setdefault(repr(pictures), pictures)
            self._waiting.append(_Written(key, len(result), result.has_final, pictures))
            result = _with_pictures(result, dict.fromkeys(pictures, np.empty(0)))
            result = replace(result, extras={k: np.asarray(v) for k, v in result.extras.items()})
        self._work.keep(key, transformed._replace(result=result))
        return transformed

    def keep_buffer(self, columns: Sequence[Column], *, has_final: bool) -> None:
        """Note where the buffer holds the pictures of all results, as far as they are unchanged."""
        stored, start = {column.name: column for column in columns}, 0
        for number, (key, steps, had_final, pictures) in enumerate(self._waiting):
            is_alike = all(n in stored and stored[n].feature == f for n, f in pictures.items())
            if is_alike and had_final == has_final:
                places: dict[str, list[_Rows]] = {}
                for name in pictures:
                    places[name] = [(f"data/{stored[name].key}", start, start + steps)]
                    if has_final:
                        places[name].append((f"final/{stored[name].key}", number, number + 1))
                self._keep_places(key, places, pictures)
            start += steps

    def prepare(self, dataset: Dataset, index: int, out: Path) -> None:
        """Transform an episode for another job, with its pictures in arrays under `out`."""
        if (key := self.key_of(dataset, index)) in self._work:
            return
        if isinstance(episode := self.of(dataset, index, key).result, Episode):
            pictures, places = self._waiting.pop().pictures, {}
            for name, feature in pictures.items():
                rows = {**episode.observations, **episode.frames}[name]
                if (kind := (name, str(feature))) not in self._arrays:
                    folder = str(len(self._arrays))
                    array = GrowingArray.create(out / folder, rows, MAX_CHUNK_FRAMES)
                    self._arrays[kind] = folder, array
                folder, array = self._arrays[kind]
                places[name] = [(folder, array.rows, array.rows + len(rows))]
                array.append(rows)
            self._keep_places(key, places, pictures)

    def finish_part(self) -> None:
        """End the arrays that `prepare` wrote."""
        for _, array in self._arrays.values():
            array.finish()

    def _name_context(self, dataset: Dataset) -> str:
        first = range(min(len(dataset), EPISODES_READ) if self.chain.reads_other_episodes else 0)
        return checksum_of([self._transforms, [self._checksums(dataset)[n].numbers for n in first]])

    def _keep_places(
        self, key: str, places: Mapping[str, list[_Rows]], pictures: Mapping[str, Feature]
    ) -> None:
        kinds = {name: (feature.shape, feature.dtype) for name, feature in pictures.items()}
        arrays = [array for parts in places.values() for array, _, _ in parts]
        self._work.keep(f"{key}-pictures", (places, kinds), arrays)

    def _find(self, key: str) -> Transformed | None:
        if (found := self._work.find(key, (Transformed, *EPISODE_TYPES))) is None:
            return None
        transformed: Transformed = found.value
        if isinstance(transformed.result, str):
            return transformed
        if (stored := self._work.find(f"{key}-pictures")) is None:
            return None
        (places, kinds), rows = stored.value, range(transformed.result.rows)
        pictures: dict[str, Any] = {
            name: lazy.LazyRows(
                functools.partial(self._read, stored.folder, parts), rows, *kinds[name]
            )
            for name, parts in places.items()
        }
        return transformed._replace(result=_with_pictures(transformed.result, pictures))

    def _read(self, folder: Path, parts: Sequence[_Rows], start: int, stop: int) -> Array:
        """Read rows `start:stop` of what lies in `parts`, one after the other."""
        found, done = [], 0
        for name, first, end in parts:
            if wanted := range(first, end)[max(start - done, 0) : max(stop - done, 0)]:
                found.append(self._array(folder, name).read(wanted.start, wanted.stop))
            done += end - first
        return np.concatenate(found)


def _with_pictures(episode: Episode, pictures: Mapping[str, Array]) -> Episode:
    return replace(
        episode,
        observations={
            name: pictures.get(name, rows) for name, rows in episode.observations.items()
        },
        frames={name: pictures[name] for name in episode.frames},
    )
