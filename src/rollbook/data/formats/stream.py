"""The episodes of one or more datasets as one stream, with one schema."""

import functools
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from rollbook.artifacts.kept_work import NO_WORK, KeptWork
from rollbook.core import lazy
from rollbook.core.dataset import Dataset
from rollbook.core.display import printable
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.core.feature import PER_ACTION, TEXT, Feature, Features, cameras_in
from rollbook.core.progress import progress
from rollbook.core.provenance import PROVENANCE_KEY
from rollbook.data.formats.blocks import Place, blocks_in, places_in
from rollbook.data.formats.checksums import Checksums, checksum_of
from rollbook.data.formats.columns import LABELS, Column
from rollbook.data.formats.merging import Merge
from rollbook.data.formats.notes import Notes
from rollbook.data.formats.notes import place as place_columns
from rollbook.data.formats.statistics import ExportStatistics
from rollbook.data.tidying import without_final

_MOST_NAMED = 10


class EpisodeStream:
    """What a format's `write` gets: episodes that are all alike, read one at a time."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        val_share: float,
        *,
        allow_loss: bool = False,
        work: KeptWork = NO_WORK,
    ) -> None:
        self.datasets, self.statistics, self.work = datasets, ExportStatistics(), work
        self.split = ""  # of the episode that was yielded last
        self.source: tuple[Any, int] = (datasets[0], 0)  # its dataset, and its index there
        self.left_out: list[str] = []
        # A writer may set these before it asks for anything else.
        self.is_for_mixing = len(datasets) > 1  # so that all exports of a suite have one schema
        self.needs_equal_endings = False  # a final observation in all episodes, or in none
        self.copied: set[str] = set()  # cameras that it reads only through `iter_images`
        self.is_lazy = False  # whether large fields may be left to be read in pieces
        self.is_collected = all(dataset.is_collected for dataset in datasets)
        self.has_splits = any(dataset.splits for dataset in datasets)
        self.provenances: list[str] = []  # of the episodes so far, as text
        self._val_share, self._allow_loss = val_share, allow_loss
        self._stores_provenance = False  # whether the writer has asked for its column
        self._checksums = functools.lru_cache(2)(lambda number: Checksums(datasets[number]))
        self.schema_of = functools.cache(self._name_schema)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))

    def __iter__(self) -> Iterator[Episode]:
        return map(self.read, self.places())

    def places(self) -> Iterator[Place]:
        """Yield each episode's place, for the writer to `read`."""
        self.statistics, self.provenances, _ = ExportStatistics(), [], self.merge
        with progress("export", len(self)) as advance:
            for place in places_in(self.datasets, self._val_share):
                yield place
                advance(1)

    def blocks(self) -> Iterator[list[Place]]:
        """Yield the places of each block's episodes. A part gets those that start in its span."""
        span = self.work.span or range(len(self))
        with progress("export", len(span)) as advance:
            for places in blocks_in(self.datasets, self._val_share):
                if places[0].position in span:
                    yield places
                    advance(len(places))

    def key_of(self, places: Sequence[Place], *causes: object) -> str:
        """Name work that follows from all of some episodes of one dataset, and from `causes`."""
        if not self.work:
            return ""
        checksums = [self._checksums(place.number)[place.episode] for place in places]
        splits = [place.split for place in places]
        return self.work.key(self.schema_of(places[0].number), checksums, splits, *causes)

    def pictures_key(self, places: Sequence[Place], cameras: Iterable[str], *causes: object) -> str:
        """Name work that follows from some cameras of some episodes, and from `causes`."""
        if not self.work:
            return ""
        checksums = [self._checksums(place.number)[place.episode] for place in places]
        pictures = {name: [each.pictures[name] for each in checksums] for name in cameras}
        return self.work.key(pictures, *causes)

    @property
    def _knows_layouts(self) -> bool:
        """Whether the checksums are at hand, and their layouts hold at the common rate."""
        rates = {dataset.fps for dataset in self.datasets}
        return bool(self.work) and len(rates) == 1 and all(d.opened_at for d in self.datasets)

    def _layout_of(self, number: int, index: int) -> str:
        return self._checksums(number)[index].layout

    def _name_schema(self, number: int) -> str:
        return checksum_of([self.is_collected, self.has_splits, self.merge.describe(number)])

    @functools.cached_property
    def merge(self) -> Merge:
        """The common schema. If it would lose values, this raises before a byte is written."""
        merge = Merge(
            self.datasets,
            is_for_mixing=self.is_for_mixing,
            span=self.work.span,
            layouts=self._layout_of if self._knows_layouts else None,
        )
        lost = {
            n: f"{dataset.path}: {n} cannot be kept"
            for dataset in self.datasets
            for n in dataset.losses
        }
        unshared = sorted(merge.losses.keys() & merge.of_objects) if self.is_collected else []
        if unshared:
            self.warn(f"the tasks' objects differ, so this leaves out {', '.join(unshared)}")
        self.left_out += unshared
        lost |= {name: why for name, why in merge.losses.items() if name not in unshared}
        lost |= {
            f"the names of {k}": f"{why}, which cannot be matched"
            for k, why in merge.unmatched_names.items()
        }
        if self.needs_equal_endings and len(merge.endings) > 1:
            lost["the final observation"] = "only some episodes have a final observation"
        self.lose(lost)
        return merge

    @property
    def features(self) -> Features:
        """The fields of every episode."""
        return {"instruction": TEXT} | self.merge.features

    @property
    def cameras(self) -> set[str]:
        """The names of the cameras that every episode has."""
        return set(cameras_in(self.merge.features))

    @property
    def has_final(self) -> bool:
        """Whether every episode has a final observation."""
        return self.merge.endings == {True}

    def lose(self, reasons: Mapping[str, str]) -> None:
        """Record what is left out, by name with its reason. Without `allow_loss`, raise instead."""
        if reasons and not self._allow_loss:
            lines = [printable(reason) for reason in list(reasons.values())[:_MOST_NAMED]]
            if len(reasons) > len(lines):
                lines.append(f"and {len(reasons) - len(lines)} more")
            advice = "to go on without, pass --allow-loss, or set `allow_loss: true`"
            raise DataError("\n".join(["this would lose values:", *lines, advice]))
        self.left_out += reasons

    def warn(self, text: str) -> None:
        """Print a note, such as that the format needs something which the data lacks."""
        print(f"note: {text}", file=sys.stderr)

    def encoding(self, name: str) -> str | None:
        """Tell how a field's pictures are compressed, if that is the same in all datasets."""
        encodings = {dataset.encoding(name) for dataset in self.datasets}
        return encodings.pop() if len(encodings) == 1 else None

    def iter_images(self, camera: str, episode: Episode) -> Iterator[bytes]:
        """Yield the last episode's pictures as they are stored, reading a few at a time."""
        dataset, index = self.source
        feature = self.features[camera]
        step = lazy.rows_per_piece(feature.shape, feature.dtype)
        spans = (slice(at, min(at + step, episode.rows)) for at in range(0, episode.rows, step))
        return chain.from_iterable(dataset.images(index, camera, span) for span in spans)

    def step_columns(self, *, with_instruction: bool) -> list[Column]:
        """List the fields with a row for each step, under their names as keys."""
        columns = []
        for name, feature in self.merge.features.items():
            role: Any = (
                "camera"
                if feature.kind == "image"
                else "extra"
                if feature.is_extra
                else "observation"
            )
            role = name if name in PER_ACTION else role
            columns.append(Column(name, name, role, feature, name in self.merge.per_action))
        if with_instruction and self.merge.has_step_instructions:
            columns.append(Column("instruction", "instruction", "instruction", TEXT))
        return columns

    def episode_columns(
        self, *texts: str, with_split: bool = False, reserved: Collection[str], separator: str = "/"
    ) -> list[Column]:
        """List the values of whole episodes, each with a key that is not `reserved`.

        `texts` names the text labels to include, and `separator` stands for a `/` in a name. The
        last column is the provenance, which from now on is in each episode's metadata.
        """
        values, names = self.merge.single_values, (*texts, "split") if with_split else texts
        columns = [Column(name, name, "label", TEXT) for name in names]
        for key, feature in values.items():
            if feature and key in (".success", ".seed", ".truncated"):
                columns.append(Column(key[1:], key[1:], "label", feature))
            elif feature:
                columns.append(Column(key, key, "metadata", feature))
        if irregular := tuple(key for key, feature in values.items() if feature is None):
            columns.append(Column("more", "more", "packed", Feature("text", str, names=irregular)))
        columns.append(Column(PROVENANCE_KEY, PROVENANCE_KEY, "metadata", TEXT))
        self._stores_provenance = True
        taken = {*LABELS, *reserved} - {column.name for column in columns if column.role == "label"}
        return place_columns(columns, lambda column: column.name.replace("/", separator), taken)

    def notes(
        self, steps: Sequence[Column], whole: Sequence[Column], derived: Sequence[str] = ()
    ) -> Notes:
        """Make the notes of an export that has these columns, and the `derived` keys besides."""
        about = (self.has_final, self.merge.fps, self.merge.robot_type, self.merge.metadata)
        return Notes(tuple(steps), tuple(whole), tuple(derived), *about)

    def read(self, place: Place, cameras: Collection[str] | None = None) -> Episode:
        """Read an episode, and count it. Any camera that is not among `cameras` is left black."""
        number, index, _, self.split = place
        dataset = self.datasets[number]
        self.source = dataset, index
        wanted = self.cameras if cameras is None else set(cameras)
        if self.is_collected:  # a store's digests vouch for them
            wanted -= self.copied
        episode = dataset.lazy_episode(index, [name for name in dataset.cameras if name in wanted])
        if unread := self.cameras - wanted:
            frames = dict(episode.frames) | {
                name: np.broadcast_to(np.uint8(0), (episode.rows, *self.features[name].shape))
                for name in unread
            }
            episode = replace(
                episode, frames={n: frames[n] for n in dataset.cameras if n in frames}
            )
        episode = self.merge.fit(number, episode, f"{dataset.path}, episode {index}")
        if self.needs_equal_endings and not self.has_final:
            episode = without_final(episode)
        self.statistics.add(episode, self.split)
        self.provenances.append(episode.provenance.as_text() if episode.provenance else "")
        stored = {PROVENANCE_KEY: self.provenances[-1]} if self._stores_provenance else {}
        episode = replace(episode, split=self.split, metadata={**episode.metadata, **stored})
        return episode if self.is_lazy else lazy.loaded(episode)
