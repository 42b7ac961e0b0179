"""Encode and summarise one camera's frames for a LeRobot export, a block of episodes at a time."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rollbook.artifacts.kept_work import Found
from rollbook.core.episode import Array, Episode, Frames
from rollbook.data.formats.blocks import Place
from rollbook.data.formats.lerobot.files import VideoFiles
from rollbook.data.formats.lerobot.statistics import histogram_of, summarise_histogram
from rollbook.data.formats.store.layout import KEYFRAME_INTERVAL, VIDEO_ENCODING
from rollbook.data.formats.stream import EpisodeStream


class Shot(NamedTuple):
    """What the list of episodes says of one episode's frames."""

    figures: dict[str, Any]
    # If they were encoded: which of the block's files holds them, and from when to when.
    clip: tuple[int, float, float] | None


class Camera:
    """Call `begin` for each block, `add` for each of its episodes, and then `end`."""

    def __init__(self, stream: EpisodeStream, name: str, videos: VideoFiles | None) -> None:
        """Frames are encoded into `videos`. Without those, they are only summarised."""
        self._stream, self.name, self._videos = stream, name, videos
        # A store's videos are not worth decoding whole: LeRobot's own statistics are of a sample.
        self._samples = videos is None and stream.encoding(name) == VIDEO_ENCODING
        self.histogram: Array = np.zeros((3, 256), np.int64)  # of the blocks that have ended
        self._found: Found | None = None

    def key_of(self, places: Sequence[Place]) -> str:
        """Name the work on a block."""
        settings = self._videos and self._videos.settings
        return self._stream.pictures_key(places, [self.name], settings, self._samples)

    @property
    def needs_frames(self) -> bool:
        """Whether the block's episodes must come with this camera's frames."""
        return not (self._found or self._samples)

    def begin(self, places: Sequence[Place]) -> None:
        """Start a block, with the files of an earlier export if that had the same frames."""
        work, self._key = self._stream.work, self.key_of(places)
        self._first = len(self._videos.paths) if self._videos else 0
        self._shots: list[Shot] = []
        self._counts, self._found = np.zeros_like(self.histogram), work.find(self._key, [Shot])
        if self._found:
            self._counts = self._found.value[1]
        if self._found and self._videos:
            for name in self._found.files:
                work.link(self._found, name, self._videos.next_path())

    def add(self, episode: Episode) -> tuple[dict[str, Any], dict[str, Any]]:
        """Give an episode's statistics, and its columns in the list if its frames are encoded."""
        shot = self._found.value[0][len(self._shots)] if self._found else self._shoot(episode)
        self._shots.append(shot)
        if not (self._videos and shot.clip):
            return shot.figures, {}
        file, start, stop = shot.clip
        return shot.figures, self._videos.columns(self._first + file, start, stop)

    def end(self) -> None:
        """Close the block's files, and keep them for the next export."""
        files = self._videos.close_files(self._first) if self._videos else []
        self._stream.work.keep(self._key, (self._shots, self._counts), files)
        self.histogram += self._counts

    def _shoot(self, episode: Episode) -> Shot:
        rows = episode.frames[self.name][: len(episode)]
        frames: Iterable[Frames] = rows
        clip = None
        if self._samples:
            dataset, index = self._stream.source
            steps = range(0, len(episode), KEYFRAME_INTERVAL)
            frames = (dataset.frames(index, self.name, step, step + 1)[0] for step in steps)
        elif self._videos:
            (file, start, stop), frames = self._videos.encode(rows)
            clip = file - self._first, start, stop
        self._counts += (counts := histogram_of(frames))
        return Shot(summarise_histogram(counts), clip)
