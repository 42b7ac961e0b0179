"""Write drawn frames to a store, in the way that `render.frames` asks for."""

import shutil
from typing import Any

import numpy as np

from rollbook.core.episode import Array, Episode, Frames
from rollbook.data.formats.store.layout import JPEG_QUALITY, STAND_INS, VIDEO_FPS_IF_UNKNOWN
from rollbook.data.formats.store.reader import Store
from rollbook.data.formats.store.resumable import ResumableStore
from rollbook.data.images import encode_jpegs
from rollbook.sim.cameras import Cameras
from rollbook.sim.on_demand import digests_of


class FrameWriter:
    """Appends the fields that `cameras` draw, and each episode after its last frame."""

    def __init__(self, target: ResumableStore, cameras: Cameras, fps: float | None) -> None:
        self._target, self._cameras, self._way = target, cameras, cameras.view.frames
        self._fps = fps or VIDEO_FPS_IF_UNKNOWN
        self._videos: dict[str, Any] = {}  # of the unfinished episode, by camera

    def add(self, drawn: dict[str, Array], ends: Episode | None) -> None:
        """Append some rows of each field. If they end an episode, `ends` is that."""
        kept = {name: self._as_kept(name, rows) for name, rows in drawn.items()}
        while ends is not None and self._videos:
            self._videos.popitem()[1].close()
        self._append(kept, ends)

    def copy(self, part: Store, index: int, episode: Episode) -> None:
        """Take an episode's frames over from another store, as they are kept there."""
        kept = {}
        for name, feature in self._cameras.fields.items():
            is_plain = feature.kind == "image" and self._way == "lossless"
            kept[name] = part.frames(index, name) if is_plain else part.stored(name, index)
            if feature.kind == "image" and self._way == "video":
                video = self._target.writer.next_video(name)
                video.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(part.clip(index, name).path, video)
        self._append(kept, episode)

    def _as_kept(self, name: str, rows: Array) -> Array:
        is_image = self._cameras.fields[name].kind == "image"
        if self._way == "on_demand":
            return digests_of(rows, is_image=is_image)
        if is_image and self._way == "jpeg":
            return np.array(encode_jpegs(rows, JPEG_QUALITY), object)
        return self._encode(name, rows) if is_image and self._way == "video" else rows

    def _encode(self, camera: str, frames: Frames) -> Array:
        """Append frames to their episode's video, and give their summaries."""
        from rollbook.data.formats.store.videos import EpisodeVideo

        if camera not in self._videos:
            path, size = self._target.writer.next_video(camera), (frames.shape[1], frames.shape[2])
            self._videos[camera] = EpisodeVideo(path, size, self._fps)
        summaries: Array = self._videos[camera].add(frames)
        return summaries

    def _append(self, kept: dict[str, Array], ends: Episode | None) -> None:
        writer = self._target.writer
        for field, rows in kept.items():
            name = array_name(field, self._cameras)
            is_frames = name == field and self._cameras.fields[field].kind == "image"
            add = writer.add_frames if is_frames else writer.add_rows
            steps = len(rows) - (ends is not None)
            add(name, rows[:steps])
            add(name, rows[steps:], final=True)
        if ends is not None:
            writer.add(ends, with_origin=True)
            self._target.save_if_due()


def array_name(field: str, cameras: Cameras) -> str:
    """Name the array that holds a drawn field, or that stands in for it."""
    way = cameras.view.frames
    is_elsewhere = way == "on_demand" or (way == "video" and cameras.fields[field].kind == "image")
    return field + STAND_INS[way] if is_elsewhere else field
