"""The interface of every reader, whatever its format."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from rollbook.core import lazy
from rollbook.core.digests import FileDigests
from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.feature import Features, cameras_in, features_of
from rollbook.core.identity import content_digest
from rollbook.core.names import Aliased
from rollbook.core.provenance import PROVENANCE_KEY, Provenance

MAX_EPISODES = 10**6
MAX_IMAGE_SIDE = 8192


class Dataset(ABC):
    """A sequence of episodes, read by index. Threads may call `frames` at the same time.

    A subclass defines `__len__`, `_record` and `_frames`. It sets `features`, or only `cameras`
    if its format has no schema.
    """

    format: str
    path: Path
    name: str
    task: str = ""  # the task of all its episodes, if it says so
    fps: float | None = None  # steps a second
    is_rate_assumed = False  # its format demanded a rate, and what was exported had none
    robot_type: str | None = None
    metadata: Mapping[str, Any] = MappingProxyType({})  # any other values of the whole dataset
    aliases: Mapping[str, str] = MappingProxyType({})  # another name for some fields
    splits: Sequence[str] | None = None  # each episode's split, if the files state it
    provenances: Sequence[Provenance] | None = None  # by episode, if stored separately
    origin: str = ""  # for episodes that have none yet, if the user or a pattern gives one
    weight: float | None = None  # its share of an agent's samples, if the parameters give one
    left_out: Sequence[str] = ()  # fields that an `Episode` has no place for
    damage: Sequence[str] = ()  # faults found on opening, despite which the rest can be read
    # rollbook's simulator wrote it. So all episodes have the same fields, their digests are
    # stored, and any rows of a field can be read without the rest of their episode.
    is_collected: bool = False
    is_drawn_on_demand: bool = False  # its images are rendered when they are read
    keep_open = threads = 1  # for that: how many simulators may stay open, and their threads
    opened_at: int | None = None  # in nanoseconds since 1970, if `open_dataset` has opened it

    @functools.cached_property
    def features(self) -> Features:
        """Each field by its name: observations, cameras, actions, the reward, the instruction."""
        cameras = vars(self).get("cameras", getattr(type(self), "cameras", ()))
        names = cameras if isinstance(cameras, Sequence) else ()
        frames = {name: self._frames(0, name, slice(0, 1)) for name in names}
        return features_of(dataclasses.replace(self._record(0), frames=frames))

    @functools.cached_property
    def cameras(self) -> tuple[str, ...]:
        """The names of the images among `features`, the main one first."""
        return cameras_in(self.features)

    @functools.cached_property
    def original_indices(self) -> Sequence[int]:
        """Each episode's index in the dataset that it first came from."""
        first = self._record(0)
        if not (self.provenances or first.provenance) and PROVENANCE_KEY not in first.metadata:
            return range(len(self))
        provenances = (episode.provenance for episode in self.lazy_episodes(cameras=()))
        return [provenance.index for provenance in provenances if provenance]

    @property
    def losses(self) -> Sequence[str]:
        """The names of what the files hold and the episodes lack, which an export would lose."""
        return self.left_out

    def encoding(self, camera: str) -> str | None:
        """Name the compression of `camera`, if an export can copy its images undecoded."""
        return None

    def stored_pictures(self, index: int, camera: str) -> object:
        """Give values that decide an episode's frames, to be hashed in their place.

        A reader that can name their stored bytes more cheaply than by decoding them does so.
        """
        return self.lazy_episode(index, [camera]).frames[camera]

    def files_beside(self) -> Sequence[Path]:
        """List the files outside its `path` that it reads too."""
        return ()

    @functools.cached_property
    def file_digests(self) -> FileDigests:
        """The digests of its files, for `stored_pictures`."""
        return FileDigests(self.path)

    def episode_name(self, index: int) -> str:
        """Give what the files call an episode, such as `demo_7`, if they name it."""
        return ""

    def __fspath__(self) -> str:
        return str(self.path)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _record(self, index: int) -> Episode:
        """Read episode `index` without its frames."""

    @abstractmethod
    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        """Read `rows`, at least one, of one camera in episode `index`, as (N, H, W, 3)."""

    def episodes(self, cameras: Sequence[str] | None = None) -> Iterator[Episode]:
        """Yield every episode, with frames from `cameras` (by default all)."""
        return (self.episode(index, cameras) for index in range(len(self)))

    def episode(self, index: int, cameras: Sequence[str] | None = None) -> Episode:
        """Read one episode into memory.

        Args:
            index: The episode's index. A negative one counts from the end.
            cameras: The cameras whose frames to read. By default all; `()` reads none.

        """
        return lazy.loaded(self.lazy_episode(index, cameras))

    def lazy_episodes(self, cameras: Sequence[str] | None = None) -> Iterator[Episode]:
        """Yield every episode, with frames from `cameras`. Large fields are read on use."""
        return (self.lazy_episode(index, cameras) for index in range(len(self)))

    def lazy_episode(self, index: int, cameras: Sequence[str] | None = None) -> Episode:
        """Read episode `index`, with frames from `cameras`. Large fields are read on use."""
        record = self._record(index := range(len(self))[index])
        names = self.cameras if cameras is None else cameras
        frames = {name: self._lazy_frames(index, name, record.rows) for name in names}
        metadata = dict(record.metadata)
        provenance = self.provenances[index] if self.provenances else record.provenance
        stored = metadata.pop(PROVENANCE_KEY, "")
        if not isinstance(stored, str) or stored:
            provenance = Provenance.from_text(stored, f"{self.path}, episode {index}")
        episode = dataclasses.replace(
            record,
            frames=Aliased(frames, self.aliases),
            fps=self.fps or record.fps,
            split=self.splits[index] if self.splits else record.split,
            features=self.features,
            metadata=metadata,
            provenance=provenance,
        )
        if provenance is None:  # this is the dataset that it comes from
            provenance = Provenance(content_digest(episode), index)
        elif not self.origin:
            return episode
        return dataclasses.replace(episode, provenance=provenance.taken_from(self.origin))

    def episode_without_images(self, index: int) -> Episode:
        """Read one episode without frames. A store also leaves out depth and the like."""
        return self.lazy_episode(index, cameras=())

    def frames(self, index: int, camera: str, start: int = 0, stop: int | None = None) -> Frames:
        """Read some of one camera's frames, as uint8 (N, H, W, 3).

        Args:
            index: The episode's index.
            camera: One of `cameras`.
            start: The first row.
            stop: The row after the last. By default, the episode's end.

        """
        if (name := Aliased(dict.fromkeys(self.cameras), self.aliases).true_name(camera)) is None:
            raise UsageError(f"{self.path}: {unknown_name('camera', camera, self.cameras)}")
        return self._frames(range(len(self))[index], name, slice(start, stop))

    def rows(self, index: int, name: str, start: int, stop: int) -> Array:
        """Read rows `start:stop` of the camera or observation `name` in episode `index`."""
        if name in self.cameras:
            return self.frames(index, name, start, stop)
        return np.asarray(self._record(index).observations[name][start:stop])

    def _lazy_frames(self, index: int, camera: str, count: int) -> Frames:
        feature = self.features.get(camera)
        if feature is None or lazy.fits_one_piece((count, *feature.shape), feature.dtype):
            return self.frames(index, camera)
        read = functools.partial(self.frames, index, camera)
        where = f"{getattr(self, 'path', 'the episodes')}, episode {index}, {camera}"
        return lazy.lazy_rows(read, (count, *feature.shape), feature.dtype, where)


class EpisodeList(Dataset):
    """A dataset of episodes that are already in memory."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self._episodes, self.features = episodes, features_of(episodes[0])
        self.fps = episodes[0].fps
        if all(episode.split for episode in episodes):
            self.splits = [episode.split or "" for episode in episodes]

    def __len__(self) -> int:
        return len(self._episodes)

    def _record(self, index: int) -> Episode:
        return self._episodes[index]

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        return self._episodes[index].frames[camera][rows]
