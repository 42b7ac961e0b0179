"""The chosen episodes of several datasets as one dataset, without a copy."""

import bisect
import functools
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode, Frames
from rollbook.core.feature import TEXT, Feature, cameras_in
from rollbook.core.names import plain_name
from rollbook.data.fields import DataPath, FieldsLike
from rollbook.data.formats.merging import Merge
from rollbook.data.formats.stream import EpisodeStream
from rollbook.data.opening import open_dataset
from rollbook.data.patterns import expanded
from rollbook.data.splits import VAL_SHARE
from rollbook.data.tidying import without_final
from rollbook.data.transforms.chosen import Chosen


class Joined(Dataset):
    """Episodes in the one schema that a copy of them would have."""

    format = "selection"
    has_notes = True  # its features state the bounds of its actions, if there are any

    def __init__(
        self,
        path: Path,
        inputs: Sequence[Chosen],
        features: dict[str, Feature],
        splits: Sequence[str] | None,
        *,
        has_final: bool,
    ) -> None:
        """`features` and `has_final` are those of the inputs' `EpisodeStream`."""
        self.path, self.name = path, plain_name(path.resolve().name.removesuffix(".zarr"))
        self._inputs, self._starts = inputs, [0, *accumulate(map(len, inputs))]
        self._merge = Merge(inputs, is_for_mixing=len(inputs) > 1, span=range(0))
        self._merge.features, self._has_final, self.splits = features, has_final, splits
        self.features = {**features, "instruction": features.get("instruction", TEXT)}
        self.cameras = cameras_in(features)
        self.fps, self.robot_type = self._merge.fps, self._merge.robot_type
        self.metadata = self._merge.metadata
        self.is_drawn_on_demand = any(each.whole.is_drawn_on_demand for each in inputs)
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
        episode = self._merge.fit(bisect.bisect_right(self._starts, index) - 1, episode, where)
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


def open_matches(pattern: DataPath, fields: FieldsLike) -> Joined:
    """Open all datasets that a pattern matches as one."""
    datasets = map(open_dataset, expanded([pattern], fields))
    inputs = [Chosen(each.origin, each, range(len(each)), ()) for each in datasets]
    stream = EpisodeStream(inputs, VAL_SHARE)
    stream.needs_equal_endings = True
    splits = [place.split for place in stream.places()] if stream.has_splits else None
    return Joined(Path(pattern), inputs, stream.merge.features, splits, has_final=stream.has_final)
