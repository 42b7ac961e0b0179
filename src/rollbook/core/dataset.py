"""What every reader offers, whatever its format."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.feature import Features, cameras_in, features_of
from rollbook.core.names import Aliased

MAX_EPISODES = 10**6
MAX_IMAGE_SIDE = 8192


class Dataset(ABC):
    """Episodes by index. Threads may call `frames` at the same time.

    A reader sets `features`, or only `cameras` if its format has no schema.
    """

    format: str
    path: Path
    name: str
    task: str = ""  # the task of all its episodes, if it says so
    fps: float | None = None  # steps a second
    robot_type: str | None = None
    metadata: Mapping[str, Any] = MappingProxyType({})  # all else that it says of itself
    aliases: Mapping[str, str] = MappingProxyType({})  # a field's second name
    splits: Sequence[str] | None = None  # each episode's, if it has splits of its own
    weight: float | None = None  # its share of an agent's samples, if the parameters give one
    left_out: Sequence[str] = ()  # fields that an `Episode` has no place for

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

    @property
    def losses(self) -> Sequence[str]:
        """What the files hold and its episodes do not."""
        return self.left_out

    def encoding(self, camera: str) -> str | None:
        """Tell how a camera is compressed, if it can be copied like that."""
        return None

    def __fspath__(self) -> str:
        return str(self.path)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _record(self, index: int) -> Episode:
        """Read an episode without its frames."""

    @abstractmethod
    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        """Read some rows, at least one, of a camera."""

    def episodes(self, cameras: Sequence[str] | None = None) -> Iterator[Episode]:
        """Yield every episode, with frames from `cameras` (by default all)."""
        return (self.episode(index, cameras) for index in range(len(self)))

    def episode(self, index: int, cameras: Sequence[str] | None = None) -> Episode:
        """Read one episode, with frames from `cameras` (by default all)."""
        record = self._record(index := range(len(self))[index])
        frames = {n: self.frames(index, n) for n in (self.cameras if cameras is None else cameras)}
        return dataclasses.replace(
            record,
            frames=Aliased(frames, self.aliases),
            fps=self.fps or record.fps,
            split=self.splits[index] if self.splits else record.split,
            features=self.features,
        )

    def frames(self, index: int, camera: str, start: int = 0, stop: int | None = None) -> Frames:
        """Read rows `start` to `stop` of an episode from one camera, as (N, H, W, 3)."""
        if (name := Aliased(dict.fromkeys(self.cameras), self.aliases).true_name(camera)) is None:
            raise UsageError(f"{self.path}: {unknown_name('camera', camera, self.cameras)}")
        return self._frames(range(len(self))[index], name, slice(start, stop))

    def rows(self, index: int, name: str, start: int, stop: int) -> Array:
        """Do so for a camera or for any observation, such as depth."""
        if name in self.cameras:
            return self.frames(index, name, start, stop)
        rows: Array = self._record(index).observations[name][start:stop]
        return rows


class EpisodeList(Dataset):
    """Episodes that are in memory."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self._episodes, self.features = episodes, features_of(episodes[0])
        self.fps = episodes[0].fps
        if all(each.split for each in episodes):
            self.splits = [each.split or "" for each in episodes]

    def __len__(self) -> int:
        return len(self._episodes)

    def _record(self, index: int) -> Episode:
        return self._episodes[index]

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        return self._episodes[index].frames[camera][rows]
