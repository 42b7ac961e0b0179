"""Turn demonstrations into chains of keyframe records, and report on the folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.catalogue import layout_of
from rollbook.core.documents import write_json
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError
from rollbook.core.progress import progress
from rollbook.data.fields import DataPath
from rollbook.data.formats.yarr.folder import ReplayFolder
from rollbook.data.formats.yarr.layout import FINAL, REPORT_FILE
from rollbook.data.formats.yarr.summary import summarise
from rollbook.data.formats.yarr.text import summary_text
from rollbook.data.formats.yarr.writer import write_replay
from rollbook.data.opening import open_dataset
from rollbook.data.replay.config import ReplayConfig
from rollbook.data.replay.keyframes import find_keyframes, gripper_closed

FORMAT_VERSION = 1
_HAND_ROTATION = (0.0, 0.5**0.5, 0.0, 0.5**0.5)  # x, y, z, w: Meta-World never turns the hand


def build_replay(out: Path, *paths: DataPath, config: ReplayConfig) -> dict[str, Any]:
    """Write the episodes that did not fail as a replay folder, and return its counts."""
    datasets = [open_dataset(path) for path in paths]
    if idle := next((each for each in datasets if "action" not in each.features), None):
        raise DataError(f"{idle.path} has no actions; name them with `fields`")
    keyframes: dict[str, list[int]] = {}

    def records() -> Iterator[dict[str, Any]]:
        episodes = (episode for each in datasets for episode in each.episodes(config.cameras))
        with progress("replay", sum(map(len, datasets))) as advance:
            for number, episode in enumerate(episodes):
                if episode.success is not False and episode.rows > 1:
                    demo = _Demo(number, episode, config)
                    keyframes[str(number)] = demo.keyframes
                    yield from demo.records()
                advance(1)

    write_replay(out, records())
    if not keyframes:
        raise DataError(f"{paths[0]} has no successful episode of two or more observations")
    summary = summarise(ReplayFolder(out))
    report = summary | {"format_version": FORMAT_VERSION, "keyframes": keyframes}
    write_json(out / REPORT_FILE, report)
    (out / "report.txt").write_text(summary_text(summary) + "\n", encoding="utf-8")
    counts = ("files", "demos", "non_terminal", "terminal", "final")
    extras = {name for d in datasets for name, each in d.features.items() if each.is_extra}
    left_out = sorted(extras.union(*(each.losses for each in datasets)))
    return {key: summary[key] for key in counts} | {
        "episodes": len(keyframes),
        "left_out": left_out,
    }


class _Demo:
    """Where no column is known to be the hand, every step is a keyframe."""

    def __init__(self, number: int, episode: Episode, config: ReplayConfig) -> None:
        self._number, self._episode = number, episode
        self._observations: dict[str, Array] = dict(episode.observations)
        for camera, frames in episode.frames.items():
            self._observations[f"{camera}_rgb"] = frames.transpose(0, 3, 1, 2)
        last = episode.rows - 1
        if layout := layout_of(episode):
            state = episode.observations["state"]
            self.keyframes = find_keyframes(episode, state[:, layout.hand], config.path_tolerance)
            self._starts = range(0, last, config.augment_every or last)
            self._observations["low_dim_state"] = state[:, layout.robot]
            rotations = np.tile(_HAND_ROTATION, (len(state), 1))
            self._actions_to = np.c_[state[:, layout.hand], rotations, ~gripper_closed(episode)]
        else:
            self.keyframes, self._starts = list(range(1, last + 1)), range(1)
            self._actions_to = np.concatenate([episode.action[:1], episode.action])

    def records(self) -> Iterator[dict[str, Any]]:
        """Lead from each start through the keyframes after it, and close with a final record."""
        for start in self._starts:
            row = start
            for place, keyframe in enumerate(self.keyframes):
                if keyframe > start:
                    is_last = keyframe == self.keyframes[-1]
                    yield self._record(start, row, place, keyframe) | {
                        "action": self._actions_to[keyframe].astype(np.float32),
                        "reward": float(is_last),
                        "terminal": is_last,
                    }
                    row = keyframe
            yield self._record(start, row, len(self.keyframes), -1) | {
                "action": np.zeros_like(self._actions_to[0], np.float32),
                "reward": 0.0,
                "terminal": FINAL,
            }

    def _record(self, start: int, row: int, place: int, keyframe: int) -> dict[str, Any]:
        return {
            **{key: np.array(rows[row], order="C") for key, rows in self._observations.items()},
            "lang_goal": np.array([self._episode.instruction], object),
            "demo": True,
            "timeout": False,
            "episode_idx": self._number,
            "initial_frame": start,
            "sample_frame": row,
            "keypoint_idx": place,
            "keypoint_frame": self.keyframes[place - 1] if place else -1,
            "next_keypoint_frame": keyframe,
        }
