"""Find where a LeRobot folder's tables, videos and list of episodes contradict each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import shorten
from rollbook.data.findings import Finding
from rollbook.data.formats.lerobot.index import Index
from rollbook.data.formats.lerobot.timing import Timing
from rollbook.data.formats.videos import Clip, count_frames


def check_info(index: Index, absent_videos: Iterable[str]) -> Iterator[Finding]:
    """Report what `info.json` says wrongly of the whole dataset."""
    if index.version_fault:
        yield Finding("version", "error", index.version_fault)
    for key in absent_videos:
        message = (
            f"info.json lists {key}, and none of its videos was downloaded, "
            f"such as {index.clip(0, key).path}; the dataset is read without it"
        )
        yield Finding("absent_cameras", "error", message, field=key)


def check_indices(index: Index, number: int, counters: Mapping[str, Array]) -> Iterator[Finding]:
    """Compare an episode's `index`, `frame_index` and `episode_index` with its listing."""
    row = index.rows[number]
    with index.reading(number) as place:
        if place.path != (listed := index.table(number)):
            files = [f"{path.parent.name}/{path.name}" for path in (listed, place.path)]
            message = "its file_index names {}, and its rows are in {}".format(*files)
            yield Finding("indices", "error", message, number, field="data/file_index")
    step = np.arange(row["length"])
    expected = {"episode_index": row["episode_index"] + 0 * step, "frame_index": step}
    if "index" in counters:
        expected["index"] = row.get("dataset_from_index", counters["index"][0]) + step
    for name in (name for name in expected if name in counters):
        if (wrong := np.flatnonzero(counters[name] != expected[name])).size:
            first = int(wrong[0])
            message = f"{name} is {counters[name][first]}, and should be {expected[name][first]}"
            yield Finding("indices", "error", message, number, first, name)


def check_tasks(index: Index, number: int, texts: Iterable[str]) -> Iterator[Finding]:
    """Find a row whose task, of `texts`, is none of those that the list gives its episode."""
    listed = [text.strip() for text in index.listed_tasks(number)]
    for step, text in enumerate(texts):
        if any(listed) and text.strip() not in listed:
            message = (
                f"task_index stands for {shorten(text)}, "
                f"and the list of episodes gives the task {shorten(listed[0])}"
            )
            yield Finding("tasks", "error", message, number, step, "instruction")
            return


def check_splits(number: int, splits: Sequence[str]) -> Iterator[Finding]:
    """Find an episode that the ranges in `info.json` put into several `splits`."""
    if len(splits) > 1:
        message = f"info.json puts this episode in two splits, {splits[0]} and {splits[1]}"
        yield Finding("split_leak", "error", message, number, field="split")


def check_length(
    index: Index, number: int, key: str, name: str, fps: float, timing: Timing
) -> Iterator[Finding]:
    """Find a video that has more or fewer pictures than the episode has rows."""
    clip, rows = index.clip(number, key), index.rows[number]["length"]
    count = count_frames(clip.path) if clip.stop is None else round((clip.stop - clip.start) * fps)
    if count != rows:
        message = f"{key} has {count} pictures for {rows} rows"
        if count < rows:
            message += ": too few"
        elif not timing.is_known:
            message += ": too few for the rows' timestamps"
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
