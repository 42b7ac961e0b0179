"""Find where a LeRobot folder's tables, videos and list of episodes contradict each other."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from rollbook.core.episode import Array
from rollbook.data.checks.findings import Finding
from rollbook.data.formats.lerobot.index import Clip, Index
from rollbook.data.formats.mp4 import count_frames


def check_indices(index: Index, number: int, counters: Mapping[str, Array]) -> Iterator[Finding]:
    """Hold an episode's counters against its entry in the list."""
    row = index.rows[number]
    step = np.arange(row["length"])
    due = {"episode_index": row["episode_index"] + 0 * step, "frame_index": step}
    if "index" in counters:
        due["index"] = row.get("dataset_from_index", counters["index"][0]) + step
    for name in (name for name in due if name in counters):
        if (wrong := np.flatnonzero(counters[name] != due[name])).size:
            first = int(wrong[0])
            message = f"{name} is {counters[name][first]}, and should be {due[name][first]}"
            yield Finding("indices", "error", message, number, first, name)


def check_length(index: Index, number: int, key: str, name: str, fps: float) -> Iterator[Finding]:
    """Find a video that has more or fewer pictures than the episode has rows."""
    clip, rows = index.clip(number, key), index.rows[number]["length"]
    count = count_frames(clip.path) if clip.stop is None else round((clip.stop - clip.start) * fps)
    if count != rows:
        message = f"{key} has {count} pictures for {rows} rows" + ": too few" * (count < rows)
        yield Finding(
            "video_length", "error", message, number, min(count, rows), name, count - rows
        )


def find_overlaps(index: Index, key: str, name: str, fps: float) -> Iterator[Finding]:
    """Find episodes that point at another's pictures. The one that is out of line is blamed."""
    clips, by_file = [index.clip(number, key) for number in range(index.listed)], defaultdict(list)
    for number, clip in enumerate(clips):
        by_file[clip.path].append((clip.start, number))

    def neighbours(number: int) -> int:
        places = (n for n in (number, number + 1) if 0 < n < len(clips))
        return sum(_follows(clips[n - 1], clips[n], fps) for n in places)

    for path, starts in by_file.items():
        for (start, one), (later, other) in pairwise(sorted(starts)):
            if later < start + (index.rows[one]["length"] - 0.5) / fps:
                owner, blamed = sorted((one, other), key=lambda n: (-neighbours(n), n))
                message = f"{key} points at the pictures of episode {owner}, in {path.name}"
                yield Finding("shared_video", "error", message, blamed, 0, name)


def _follows(before: Clip, clip: Clip, fps: float) -> bool:
    if clip.path != before.path:
        return clip.path > before.path and clip.start < 0.5 / fps
    return abs(clip.start - (before.stop or 0)) < 0.5 / fps
