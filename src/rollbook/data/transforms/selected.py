"""A selection: a derived dataset that names episodes of its inputs, and reads them there."""

import bisect
import functools
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from pydantic import BaseModel, NonNegativeInt, ValidationError

from rollbook.artifacts.manifest import MAX_BYTES, check_format_version
from rollbook.artifacts.places import MOST_NESTED, read_places
from rollbook.core.dataset import Dataset
from rollbook.core.digests import content_digest
from rollbook.core.documents import read_json, write_compact_json
from rollbook.core.episode import Episode, Frames
from rollbook.core.errors import DataError, UsageError
from rollbook.core.feature import TEXT, cameras_in
from rollbook.core.names import plain_name
from rollbook.core.settings import explain
from rollbook.data.fields import Fields, described, fields_of
from rollbook.data.formats.merging import Merge
from rollbook.data.formats.selection.declaration import SELECTION_FILE
from rollbook.data.formats.store.layout import stated_schema
from rollbook.data.formats.stream import EpisodeStream
from rollbook.data.opening import open_dataset
from rollbook.data.tidying import without_final
from rollbook.data.transforms.chosen import Chosen
from rollbook.data.transforms.steps import options_of, parsed

FORMAT_VERSION = 1
_depth = ContextVar("depth", default=0)  # of the selections that are being opened


class _Input(BaseModel):
    name: str
    position: NonNegativeInt  # among the job's inputs, of which some may have no episode left
    fields: dict[str, Any]
    digest: str  # of its files
    checksum: str  # of the chosen episodes, which still holds if others are added
    episodes: list[NonNegativeInt]


class _Record(BaseModel):
    inputs: list[_Input]
    relabel: list[dict[str, Any]]
    features: list[dict[str, Any]]
    has_final: bool
    splits: dict[str, list[NonNegativeInt]]  # the indices in each. Empty if it has none


def write_selection(
    out: Path,
    stream: EpisodeStream,
    inputs: Mapping[int, Chosen],
    relabellings: Sequence[Mapping[str, Any]],
) -> None:
    """Describe the `stream` of these `inputs`, which go by their positions among the job's."""
    splits: dict[str, list[int]] = {}
    if stream.has_splits:
        for place in stream.places():
            splits.setdefault(place.split, []).append(place.position)
    record = _Record(
        inputs=[
            _Input(
                name=chosen.origin,
                position=position,
                fields=fields_of(chosen.whole).model_dump(mode="json", exclude_defaults=True),
                digest=content_digest(Path(chosen.whole.path)),
                checksum=chosen.checksum(),
                episodes=list(chosen.indices),
            )
            for position, chosen in inputs.items()
        ],
        relabel=list(map(dict, relabellings)),
        features=[{"name": name, **each.as_json()} for name, each in stream.merge.features.items()],
        has_final=stream.has_final,
        splits=splits,
    )
    write_compact_json(
        out / SELECTION_FILE, {"format_version": FORMAT_VERSION, **record.model_dump()}
    )


class Selected(Dataset):
    """The episodes of a selection, in the one schema that a copy of them would have."""

    has_notes = True  # its features state the bounds of its actions, if there are any

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, plain_name(path.resolve().name.removesuffix(".zarr"))
        document = read_json(file := path / SELECTION_FILE, DataError, MAX_BYTES)
        check_format_version(document, FORMAT_VERSION, file)
        try:
            record = _Record.model_validate(document)
            relabellings = [parsed("relabel", options_of("relabel", o)) for o in record.relabel]
        except ValidationError as error:
            raise DataError(explain(error, str(file))) from None
        except UsageError as error:
            raise DataError(f"{file}: {error}") from None
        self._starts = [0, *accumulate(len(each.episodes) for each in record.inputs)]
        listed = {index: name for name, indices in record.splits.items() for index in indices}
        features = stated_schema(document)
        if not (features and len(self)) or (listed and listed.keys() != set(range(len(self)))):
            raise DataError(f"{file} is damaged: its episodes, splits or features do not fit")
        places = dict(enumerate(read_places(path)))
        self._inputs = [
            self._open(each, places.get(each.position, []), relabellings) for each in record.inputs
        ]
        self._merge = Merge(self._inputs, is_for_mixing=len(self._inputs) > 1, span=range(0))
        self._merge.features, self._has_final = features, record.has_final
        self.features = {**features, "instruction": features.get("instruction", TEXT)}
        self.cameras = cameras_in(features)
        self.fps, self.robot_type = self._merge.fps, self._merge.robot_type
        self.metadata = self._merge.metadata
        self.splits = [listed[index] for index in range(len(self))] if listed else None
        self.is_drawn_on_demand = any(each.whole.is_drawn_on_demand for each in self._inputs)
        self._encodings = functools.cache(self._find_encoding)

    def __len__(self) -> int:
        return self._starts[-1]

    @functools.cached_property
    def original_indices(self) -> Sequence[int]:
        """Each episode's index in the dataset that it first came from."""
        return [index for chosen in self._inputs for index in chosen.original_indices]

    def encoding(self, camera: str) -> str | None:
        """Name the compression that all inputs share, if an export can copy their files."""
        return self._encodings(camera)

    def stored_pictures(self, index: int, camera: str) -> object:
        """Name an episode's pictures as its input does."""
        chosen, own = self._place(index)
        return chosen.stored_pictures(own, camera)

    def clip(self, index: int, name: str) -> Any:
        """Give the place of an episode's pictures in a video."""
        chosen, own = self._place(index)
        return chosen.clip(own, name)

    def video_info(self, name: str) -> Any:
        """Describe a camera's videos."""
        return self._inputs[0].video_info(name)

    def images(self, index: int, camera: str, rows: slice = slice(None)) -> Any:
        """Give some `rows` of an episode's pictures, as they are stored."""
        chosen, own = self._place(index)
        return chosen.images(own, camera, self._within(index, rows))

    def _record(self, index: int) -> Episode:
        chosen, own = self._place(index)
        episode, where = chosen.lazy_episode(own, cameras=()), f"{self.path}, episode {index}"
        episode = self._merge.fit(self._inputs.index(chosen), episode, where)
        episode = episode if self._has_final else without_final(episode)
        return replace(episode, split=None)

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        (chosen, own), rows = self._place(index), self._within(index, rows)
        if self.is_drawn_on_demand:
            chosen.whole.keep_open, chosen.whole.threads = self.keep_open, self.threads
        return chosen.frames(own, camera, rows.start, rows.stop)

    def _within(self, index: int, rows: slice) -> slice:
        """Keep open-ended rows from reaching a final frame that the selection leaves out."""
        is_bounded = (rows.start or 0) >= 0 and (rows.stop or 0) > 0
        if self._has_final or len(self._inputs) == 1 or is_bounded:
            return rows
        return slice(*rows.indices(self._record(index).rows)[:2])

    def _place(self, index: int) -> tuple[Chosen, int]:
        number = bisect.bisect_right(self._starts, index) - 1
        return self._inputs[number], index - self._starts[number]

    def _find_encoding(self, camera: str) -> str | None:
        encoding, *others = {chosen.encoding(camera) for chosen in self._inputs}
        if others or not encoding:
            return None
        is_video = encoding.startswith("video")
        is_copyable = not is_video or all(each.has_own_videos(camera) for each in self._inputs)
        return str(encoding) if is_copyable else None

    def _open(
        self, wanted: _Input, places: Sequence[Path], relabellings: Sequence[Mapping[str, Any]]
    ) -> Chosen:
        """Open an input at the first of its `places` that still has the chosen episodes."""
        if _depth.get() >= MOST_NESTED:
            raise DataError(f"{self.path}: selections are nested deeper than {MOST_NESTED} levels")
        token, fault = _depth.set(_depth.get() + 1), ""
        try:
            for place in filter(Path.exists, places):
                fault = f"{place} no longer has the episodes that were chosen"
                try:
                    whole = open_dataset(described(place, Fields.parse(wanted.fields)))
                except UsageError:
                    continue
                if max(wanted.episodes, default=0) < len(whole):
                    chosen = Chosen(wanted.name, whole, wanted.episodes, relabellings)
                    is_unchanged = content_digest(Path(whole.path)) == wanted.digest
                    if is_unchanged or chosen.checksum() == wanted.checksum:
                        return chosen
        finally:
            _depth.reset(token)
        fault = fault or f"it is not at {places[-1] if places else 'any place that is noted'}"
        raise DataError(
            f"{self.path} is a selection, which reads its episodes from {wanted.name}, and "
            f"{fault}. Put that back, or derive the selection again; in a project, `rollbook run` "
            "does so"
        )
