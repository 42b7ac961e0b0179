"""Find the picture that belongs to each row of an episode."""

from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.data.formats.videos import Clip, frame_times


class Timing(NamedTuple):
    """Where an episode's pictures lie in their video."""

    times: Array  # of each row's picture, in seconds
    is_known: bool = True  # if not, the rows were given the pictures in order, which is a guess

    def is_contiguous(self, fps: float) -> bool:
        """Tell whether the pictures follow each other a step apart."""
        return _is_on_grid(self.times - self.times[0], fps, tolerance=0.01)


def find_timing(clip: Clip, end: float, timestamps: Array, fps: float) -> Timing:
    """Match rows with pictures by `from_timestamp + timestamp`, as LeRobot does.

    A recorder that drops frames or runs slowly still writes one picture for each row, while its
    timestamps run ahead. So where there are as many pictures as rows, they are taken in order.

    Args:
        clip: The episode's part of a video.
        end: Where the next episode starts in that video, in seconds, or infinity.
        timestamps: Each row's time, in seconds.
        fps: Steps a second.

    """
    in_order = clip.start + np.arange(len(timestamps)) / fps
    if _is_on_grid(timestamps, fps, tolerance=0.5):
        return Timing(in_order)
    pictures = frame_times(clip.path)
    pictures = pictures[(pictures > clip.start - 0.5 / fps) & (pictures < end - 0.5 / fps)]
    if len(pictures):
        wanted = clip.start + timestamps
        nearest = np.searchsorted((pictures[1:] + pictures[:-1]) / 2, wanted)
        is_found = bool((np.abs(pictures[nearest] - wanted) <= 0.501 / fps).all())
        distinct = len(np.unique(nearest))
        if len(pictures) == len(timestamps) and not (is_found and distinct == len(pictures)):
            return Timing(pictures)
        if is_found and (distinct > 1 or len(timestamps) == 1):
            return Timing(pictures[nearest])
    is_own_length = clip.stop is not None and round((clip.stop - clip.start) * fps) == len(in_order)
    return Timing(in_order, is_known=is_own_length)


def _is_on_grid(times: Array, fps: float, tolerance: float) -> bool:
    """Tell whether time `n` is within `tolerance` steps of step `n`."""
    return bool((np.abs(times * fps - np.arange(len(times))) < tolerance).all())
