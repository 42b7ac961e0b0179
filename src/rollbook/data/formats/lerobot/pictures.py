"""Read the pictures of a LeRobot folder: from videos, from the tables, or from files they name."""

import bisect
import functools
import math
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.digests import FileDigests
from rollbook.core.episode import Array
from rollbook.core.errors import DataError
from rollbook.core.feature import Feature
from rollbook.data.formats import kinds, videos
from rollbook.data.formats.lerobot import depth, layout
from rollbook.data.formats.lerobot.index import Index
from rollbook.data.formats.lerobot.tables import Tables
from rollbook.data.formats.lerobot.timing import Timing, find_timing
from rollbook.data.formats.reading import blaming
from rollbook.data.formats.videos import Clip
from rollbook.data.images import decode_numbers

_EPISODES_TRIED = 3  # for a field's first picture, since the first may be the damaged one
_TIMINGS_KEPT = 4096


class Pictures:
    """The fields that are stored as videos or as image files."""

    def __init__(
        self, root: Path, stated: Mapping[str, Any], fps: float, index: Index, tables: Tables
    ) -> None:
        """`stated` holds the features of `info.json`."""
        self._root, self._stated, self._fps = root, stated, fps
        self._index, self._tables = index, tables
        self.timing = functools.lru_cache(_TIMINGS_KEPT)(self._find_timing)
        self._timestamps = functools.lru_cache(4)(self._read_timestamps)
        self.is_copyable = functools.cache(self._is_copyable)
        self._clip_starts = functools.cache(self._list_clip_starts)

    def is_video(self, key: str) -> bool:
        """Tell whether a field is stored as videos."""
        return bool(self._stated.get(key, {}).get("dtype") == "video")

    def absent_videos(self) -> list[str]:
        """List the fields that have no video at all, if other fields have theirs.

        That is what a download of some cameras leaves, and so does a stale entry in `info.json`.
        """
        keys, numbers = list(filter(self.is_video, self._stated)), range(self._index.listed)
        absent = []
        for key in keys:
            with suppress(DataError):  # which reading the field reports
                if not any(os.path.lexists(self._clip(number, key).path) for number in numbers):
                    absent.append(key)
        return absent if absent != keys else []

    def colours(self, number: int, key: str, rows: slice) -> Array | list[bytes]:
        """Read some rows of a camera: frames from a video, or else image files."""
        if not self.is_video(key):
            return self._files(number, key, rows)
        path, times = self._clip(number, key).path, self.timing(number, key).times
        return videos.read_video(path, times[rows], self._fps)

    def stored_as(self, number: int, key: str, digests: FileDigests) -> object:
        """Name the bytes of a video that an episode's frames are decoded from."""
        path, times = self._clip(number, key).path, self.timing(number, key).times
        if cause := videos.why_absent(path):
            raise DataError(cause)
        if self._index.is_v2:  # whose files hold one episode each
            return [digests.of(path), times, self._fps]
        return [videos.packets_for(path, digests.of(path), times, self._fps), self._fps]

    def numbers(self, number: int, key: str, rows: slice) -> Array:
        """Read some rows of a field, such as depth, with all the bits that it has."""
        if not self.is_video(key):
            return decode_numbers(self._files(number, key, rows))
        path, times = self._clip(number, key).path, self.timing(number, key).times
        about = depth.video_info(self._stated[key])
        pixels = depth.pixel_format(*videos.stored_format(path), about)
        stored = videos.read_video(path, times[rows], self._fps, pixels)
        return depth.decode_depth(stored, about) if depth.is_quantised(about) else stored

    def describe(self, key: str, name: str) -> Feature | None:
        """Tell a camera from depth and other numbers. None for depth that cannot be read at all."""
        stated, camera = self._stated[key], Feature("image", np.uint8)
        is_depth = depth.is_depth(stated)
        for number in range(min(len(self._index.rows), _EPISODES_TRIED)):
            with suppress(DataError), blaming(self._root):
                if self.is_video(key) and not is_depth and not self._holds_numbers(number, key):
                    return camera
                found = kinds.of_decoded(name, self.numbers(number, key, slice(0, 1))[0])
                if found.kind != "depth" and not is_depth:
                    return found
                return Feature("depth", found.dtype, found.shape, unit=depth.unit_of(stated))
        return None if is_depth else camera

    def stated_size(self, key: str) -> tuple[int, int] | None:
        """Give the height and width that `info.json` states, whichever axis has the channels."""
        shape = self._stated[key].get("shape")
        if not isinstance(shape, list) or len(shape) != 3:
            return None
        height, width = shape[1:] if shape[0] in (1, 3, 4) and shape[2] > 4 else shape[:2]
        return int(height), int(width)

    def _holds_numbers(self, number: int, key: str) -> bool:
        """Tell whether a video that is not marked as depth has something other than colours."""
        name, bits = videos.stored_format(self._clip(number, key).path)
        is_grey, is_named_depth = name.startswith("gray"), "depth" in key.lower()
        return (is_grey or is_named_depth) if bits > 8 else (is_grey and is_named_depth)

    def _clip(self, number: int, key: str) -> Clip:
        with blaming(self._root / "meta", number):
            return self._index.clip(number, key)

    def _files(self, number: int, key: str, rows: slice) -> list[bytes]:
        with self._index.reading(number, rows) as place:
            cells = self._tables.wide_rows(place.path, key, place.start, place.stop).to_pylist()
        return [self._file(cell) for cell in cells]

    def _file(self, cell: Any) -> bytes:
        if isinstance(cell, bytes) or cell["bytes"] is not None:
            return cell if isinstance(cell, bytes) else bytes(cell["bytes"])
        return layout.fill_path(self._root, cell["path"]).read_bytes()

    def _find_timing(self, number: int, key: str) -> Timing:
        clip, count = self._clip(number, key), self._index.rows[number]["length"]
        with self._index.reading(number) as place:
            stated = self._timestamps(place.path)
        times = np.arange(count) / self._fps if stated is None else stated[place.start : place.stop]
        end = math.inf
        if clip.stop is not None:
            starts = self._clip_starts(key)[clip.path]
            later = bisect.bisect_right(starts, clip.start)
            end = starts[later] if later < len(starts) else end
        return find_timing(clip, end, times.astype(float), self._fps)

    def _read_timestamps(self, path: Path) -> Array | None:
        has_times = "timestamp" in self._tables.footer(path)[0].schema.to_arrow_schema().names
        return self._tables.column(path, "timestamp") if has_times else None

    def _list_clip_starts(self, key: str) -> dict[Path, list[float]]:
        starts = defaultdict(list)
        for number in range(self._index.listed):
            clip = self._clip(number, key)
            starts[clip.path].append(clip.start)
        return {path: sorted(times) for path, times in starts.items()}

    def _is_copyable(self, key: str) -> bool:
        """Tell whether each episode's rows show one unbroken stretch of its video."""
        for number in range(len(self._index.rows)):
            with suppress(DataError):  # an episode that cannot be read is not copied either
                if not self.timing(number, key).is_contiguous(self._fps):
                    return False
        return True
