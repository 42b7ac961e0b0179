"""Turn demonstrations into chains of keyframe records, and report on the folder."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.dataset import Dataset
from rollbook.core.documents import read_json, write_json
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError
from rollbook.core.parts import parts_of
from rollbook.core.progress import progress
from rollbook.core.registry import TASKS
from rollbook.data.fields import DataPath
from rollbook.data.formats.yarr.folder import ReplayFolder
from rollbook.data.formats.yarr.layout import FINAL, INDEX_FILE, INFO_FILE, REPORT_FILE, SUFFIX
from rollbook.data.formats.yarr.summary import summarise
from rollbook.data.formats.yarr.text import summary_text
from rollbook.data.formats.yarr.writer import write_replay
from rollbook.data.opening import open_dataset
from rollbook.replay.config import ReplayConfig
from rollbook.replay.keyframes import at_least, route_of

FORMAT_VERSION = 1


class Link(NamedTuple):
    """One record's place in its chain."""

    start: int  # the chain's first row
    depth: int  # how many records come before it
    row: int
    place: int  # its target's index among the keyframes; past the last for a final record


class Demo:
    """An episode with its keyframes. Unless it names a hand and a gripper, all steps are."""

    def __init__(self, number: int, episode: Episode, config: ReplayConfig, least: int) -> None:
        self.number, self.episode, last = number, episode, episode.rows - 1
        self.has_route = (route := route_of(episode, config)) is not None
        if route is not None:
            self.keyframes = at_least(route.keyframes, least)
            self._starts = range(0, last, config.augment_every or last)
            self.actions_to = np.c_[route.places, _hand_rotations(episode), ~route.is_closed]
        else:
            self.keyframes, self._starts = list(range(1, last + 1)), range(1)
            self.actions_to = np.concatenate([episode.action[:1], episode.action])

    def links(self) -> Iterator[Link]:
        """Lead from each start through the keyframes after it, and close with a final record."""
        for start in self._starts:
            ahead = [row for row in self.keyframes if row > start]
            for depth, row in enumerate([start, *ahead]):
                yield Link(start, depth, row, len(self.keyframes) - len(ahead) + depth)

    def labels(self, link: Link) -> dict[str, Any]:
        """Give the keys that every kind of record holds."""
        left = len(self.keyframes) - link.place
        target = self.keyframes[link.place] if left else -1
        action = self.actions_to[target] if left else np.zeros_like(self.actions_to[0])
        return {
            "lang_goal": np.array([self.episode.instruction], object),
            "demo": True,
            "timeout": False,
            "episode_idx": self.number,
            "initial_frame": link.start,
            "sample_frame": link.row,
            "keypoint_idx": link.place,
            "keypoint_frame": self.keyframes[link.place - 1] if link.place else -1,
            "next_keypoint_frame": target,
            "action": action.astype(np.float32),
            "reward": float(left == 1),
            "terminal": left == 1 if left else FINAL,
        }


class Chains(NamedTuple):
    """How a folder's records are made."""

    config: ReplayConfig
    records: Callable[[Demo], Iterator[dict[str, Any]]]
    has_all_cameras: bool = False
    least: int = 1  # the fewest keyframes that a demo gets
    only_indexed: tuple[str, ...] = ()  # keys that stay out of the records


def build_replay(out: Path, *paths: DataPath, config: ReplayConfig) -> dict[str, Any]:
    """Write the episodes that did not fail as a replay folder, and return its counts."""
    datasets = [open_dataset(path) for path in paths]
    if actionless := next((data for data in datasets if "action" not in data.features), None):
        raise DataError(f"{actionless.path} has no actions; name them with `fields`")
    return write_chains(out, datasets, Chains(config, _with_observations))


def write_chains(out: Path, datasets: Sequence[Dataset], chains: Chains) -> dict[str, Any]:
    """Write a replay folder of the records that `chains` makes, and return its counts."""
    keyframes: dict[str, list[int]] = {}
    cameras = None if chains.has_all_cameras else chains.config.cameras

    def records() -> Iterator[dict[str, Any]]:
        episodes = (episode for data in datasets for episode in data.lazy_episodes(cameras))
        with progress("replay", sum(map(len, datasets))) as advance:
            for number, episode in enumerate(episodes):
                if episode.success is not False and episode.rows > 1:
                    demo = Demo(number, episode, chains.config, chains.least)
                    keyframes[str(number)] = demo.keyframes
                    yield from chains.records(demo)
                advance(1)

    write_replay(out, records(), chains.only_indexed, packed=chains.config.packed)
    if not keyframes:
        raise DataError(f"{datasets[0].path} has no successful episode of two or more observations")
    if (most := max(map(len, keyframes.values()))) < chains.least:
        raise DataError(f"no episode has {chains.least} steps for a chain; the longest has {most}")
    counts = _report(out, {"format_version": FORMAT_VERSION, "keyframes": keyframes})
    extras = {name for data in datasets for name, field in data.features.items() if field.is_extra}
    left_out = sorted(extras.union(*(data.losses for data in datasets)))
    return counts | {"episodes": len(keyframes), "left_out": left_out}


def unpack_replay(out: Path, packed: Path) -> dict[str, Any]:
    """Write a packed folder's records as the files that YARR reads, and return its counts."""
    folder = ReplayFolder(packed)
    for number in folder.sizes:
        (out / f"{number}{SUFFIX}").write_bytes(folder.file(number).read_bytes())
    for name in (INFO_FILE, INDEX_FILE):
        if (packed / name).exists():
            shutil.copyfile(packed / name, out / name)
    report = (
        read_json(packed / REPORT_FILE, DataError, MAX_BYTES)
        if (packed / REPORT_FILE).exists()
        else {}
    )
    counts = _report(
        out, {key: report[key] for key in ("format_version", "keyframes") if key in report}
    )
    return counts | {"episodes": counts["demos"], "left_out": []}


def _hand_rotations(episode: Episode) -> Array:
    """Give the hand's quaternion in each row, (rows, 4), or (rows, 0) if nothing states it."""
    task = TASKS.find(episode.task)
    fixed = np.tile((task and task.hand_rotation) or (), (episode.rows, 1))
    return parts_of(episode).get("hand_rotation", fixed)


def _report(out: Path, more: dict[str, Any]) -> dict[str, Any]:
    summary = summarise(ReplayFolder(out))
    write_json(out / REPORT_FILE, summary | more)
    (out / "report.txt").write_text(summary_text(summary) + "\n", encoding="utf-8")
    return {key: summary[key] for key in ("files", "demos", "non_terminal", "terminal", "final")}


def _with_observations(demo: Demo) -> Iterator[dict[str, Any]]:
    observations: dict[str, Array] = dict(demo.episode.observations)
    for camera, frames in demo.episode.frames.items():
        observations[f"{camera}_rgb"] = frames.transpose(0, 3, 1, 2)
    if demo.has_route:
        parts = parts_of(demo.episode)
        observations["low_dim_state"] = np.c_[parts["hand"], parts["gripper"]]
    for link in demo.links():
        seen = {key: np.array(rows[link.row], order="C") for key, rows in observations.items()}
        yield seen | demo.labels(link)
