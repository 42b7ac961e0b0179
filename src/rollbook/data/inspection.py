"""Summarise the contents of a dataset, for `rollbook inspect`."""

from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.digests import size_of
from rollbook.core.errors import UsageError
from rollbook.core.feature import observed
from rollbook.core.progress import progress
from rollbook.core.registry import FORMATS, Format, resolve
from rollbook.data.fields import DataPath, FieldsLike, fields_of
from rollbook.data.formats.yarr.folder import ReplayFolder
from rollbook.data.formats.yarr.record import describe_record
from rollbook.data.formats.yarr.summary import summarise
from rollbook.data.opening import format_at, open_dataset
from rollbook.data.patterns import expanded
from rollbook.data.remote.address import is_pattern, shown
from rollbook.data.remote.cache import pin_of
from rollbook.data.remote.fetching import copy_of, fetched

_MOST_INSTRUCTIONS = 100


def inspect(path: DataPath, fields: FieldsLike = None) -> dict[str, Any]:
    """Describe a dataset or a replay folder: its format, counts, fields and instructions.

    Args:
        path: The dataset's file, folder or URL. Of a remote LeRobot dataset, no video is fetched.
            A pattern gives `datasets`, with the description of each by its origin.
        fields: Which fields are the action, the cameras and so on, where the reader cannot know.

    """
    if is_pattern(path):
        members = {fields_of(each).origin: each for each in expanded([path], fields, _of_each)}
        return {"path": shown(path), "datasets": {k: inspect(v) for k, v in members.items()}}
    copy = copy_of(path, needed=_without_videos)
    remote: dict[str, Any] = {"path": pin["url"], **pin} if (pin := pin_of(copy.path)) else {}
    remote |= {"bytes": copy.size} if copy.size else {}
    if not (declared := format_at(copy.path)).holds_episodes:
        return {"path": str(path), **summarise(ReplayFolder(copy.path)), **remote}
    return _describe(open_dataset(copy.path, fields_of(path, fields)), declared) | remote


def _without_videos(names: Collection[str]) -> Collection[str]:
    """Pick the files to fetch: all, unless a format says that it can be read without some."""
    for declared in FORMATS.all().values():
        if (pick := declared.files_without_videos) and (some := resolve(pick)(names)):
            return list(some)
    return names


def _of_each(names: Collection[str]) -> Collection[str]:
    """Pick the files to fetch of several datasets, each in a folder."""
    folders = defaultdict(list)
    for name in names:
        folder, slash, rest = name.partition("/")
        folders[folder + slash].append(rest)
    return [folder + rest for folder, own in folders.items() for rest in _without_videos(own)]


def inspect_record(path: Path | str, record: int | str) -> dict[str, Any]:
    """Describe one record of a replay folder: each key's type, shape and range.

    Args:
        path: The replay folder.
        record: The record's number, or a name such as `initial`.

    """
    if format_at(local := fetched(path)).holds_episodes:
        raise UsageError(f"{shown(path)} is not a replay folder, so it has no records to view")
    return {"path": shown(path), **describe_record(ReplayFolder(local), record)}


def _describe(dataset: Dataset, declared: Format) -> dict[str, Any]:
    """Go through all episodes, without their frames, and count what they hold."""
    splits: dict[str, Counter[str]] = {}
    instructions: Counter[str] = Counter()
    lengths, successes, extremes = [], [], []
    actions, metadata = 0, set[str]()
    with progress(f"inspect {dataset.name}", len(dataset)) as advance:
        for index, episode in enumerate(dataset.lazy_episodes(cameras=())):
            lengths.append(episode.rows if declared.counts_final_as_step else len(episode))
            actions += len(episode)
            successes.append(episode.success)
            instructions.update(dict.fromkeys(episode.instructions or [episode.instruction], 1))
            metadata |= episode.metadata.keys()
            finite = episode.action[np.isfinite(episode.action)]
            extremes += [float(finite.min()), float(finite.max())] if finite.size else []
            if dataset.splits:
                counts = splits.setdefault(dataset.splits[index], Counter())
                counts.update(episodes=1, steps=lengths[-1])
            advance(1)
    del instructions[""]
    return {
        "path": str(dataset.path),
        "format": dataset.format,
        "name": dataset.name,
        "fps": dataset.fps,
        **({"alignment": dataset.alignment} if hasattr(dataset, "alignment") else {}),
        "robot_type": dataset.robot_type,
        "task": dataset.task,
        "episodes": len(dataset),
        "steps": sum(lengths),
        "actions": actions,
        "splits": {name: dict(counts) for name, counts in splits.items()},
        "length": {"min": min(lengths), "mean": round(np.mean(lengths), 1), "max": max(lengths)},
        "successes": None if None in successes else successes.count(True),
        "cameras": {c: list(dataset.features[c].shape[:2]) for c in dataset.cameras},
        "features": {name: feature.as_json() for name, feature in dataset.features.items()},
        "observations": {
            key: {"shape": list(feature.shape), "dtype": feature.dtype.name}
            for key, feature in observed(dataset.features).items()
        },
        "extras": [name for name, feature in dataset.features.items() if feature.is_extra],
        "episode_metadata": sorted(metadata),
        "action": {
            "dtype": episode.action.dtype.name,
            "shape": list(episode.action.shape[1:]),
            "min": min(extremes, default=None),
            "max": max(extremes, default=None),
        },
        "distinct_instructions": len(instructions),
        "instructions": dict(instructions.most_common(_MOST_INSTRUCTIONS)),
        "left_out": list(dataset.losses),
        "bytes": size_of(dataset.path),
    }
