"""A file for each episode: ALOHA and ACT, and RoboTwin."""

import json
import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.core.documents import read_json
from rollbook.core.errors import DataError
from rollbook.core.feature import ActionMeaning, Feature
from rollbook.data.formats.columns import plain
from rollbook.data.formats.hdf5 import files
from rollbook.data.formats.hdf5.finding import robotwin_json
from rollbook.data.formats.hdf5.layout import Arrays, GroupLayout, Opener, below, observations_in
from rollbook.data.formats.notes import as_rate

_OBSERVATIONS = ("observations", "observation", "obs")
_RATES = ("fps", "frame_rate", "control_freq", "frequency")
_ALOHA_JOINTS = 14  # of two arms, with their grippers
_JPEG_LENGTHS = "compress_len"  # before padding; a JPEG file marks its own end
# The parts of a RoboTwin action in the order of its `vector`, under their older and newer keys.
_JOINTS = (
    *(f"joint_action/{side}_{part}" for side in ("left", "right") for part in ("arm", "gripper")),
    *(f"action/{side}_{part}_joint_states" for side in ("left", "right") for part in ("arm", "ee")),
)


class AlohaLayout(GroupLayout):
    """`action`, and `observations/` with `qpos` and `images/<camera>`."""

    program = "ALOHA"

    def __init__(self, path: Path, opener: Opener) -> None:
        super().__init__(path, opener, ["."])
        file = opener(path)
        stated = files.attributes_of(file)
        self.fps = next(filter(None, (as_rate(plain(stated.get(key))) for key in _RATES)), None)
        self.has_bgr_images = "compress" in stated or _JPEG_LENGTHS in list(file)

    @staticmethod
    def fits(names: Collection[str]) -> bool:
        """Tell whether a file with these names at its root has this layout."""
        return any(name in names for name in (*_OBSERVATIONS, "action", "actions"))

    def arrays(self, number: int) -> Arrays:
        """Give all arrays of the file but the lengths of its JPEG pictures."""
        return {key: array for key, array in super().arrays(number).items() if key != _JPEG_LENGTHS}

    def observed(self, keys: Collection[str]) -> dict[str, str]:
        """Pick the group of observations, in which a camera goes by its own name.

        Without such a group, all is observed that is neither an action nor a reward.
        """
        for group in _OBSERVATIONS:
            if found := observations_in(group, keys):
                return {key: name.removeprefix("images/") for key, name in found.items()}
        return {key: key for key in keys if "action" not in key and "reward" not in key}

    def described(self, key: str, guessed: Feature) -> Feature:
        """ALOHA's action is a target for each joint of `qpos`."""
        joints = self.arrays(0).get("observations/qpos") if key == "action" else None
        is_targets = joints is not None and joints.shape[1:] == guessed.shape == (_ALOHA_JOINTS,)
        return _as_places(guessed) if is_targets else guessed


class RoboTwinLayout(GroupLayout):
    """`joint_action/` and `observation/<camera>/rgb`, or in newer files `action/` and `vision/`."""

    program = "RoboTwin"
    has_bgr_images = True

    def __init__(self, path: Path, opener: Opener) -> None:
        super().__init__(path, opener, ["."])
        with suppress(KeyError):
            self.fps = as_rate(plain(files.read(self.array(0, "additional_info/frequency"))))

    @staticmethod
    def fits(names: Collection[str]) -> bool:
        """Tell whether a file with these names at its root has this layout."""
        is_older = "joint_action" in names or {"endpose", "observation"} <= set(names)
        return is_older or {"vision", "state", "action"} <= set(names)

    def observed(self, keys: Collection[str]) -> dict[str, str]:
        """Pick the cameras' arrays, the hands' poses and the point cloud."""
        found = below("observation", keys) | below("vision", keys)
        for group in ("endpose", "state", "pointcloud", "third_view_rgb"):
            found |= {key: key for key in below(group, keys)}
        return found

    def action_keys(self, keys: Collection[str]) -> list[str]:
        """Take `joint_action/vector`, or else join the arms and grippers in its order."""
        whole = [key for key in ("joint_action/vector", "joint_action") if key in keys]
        return whole or [key for key in _JOINTS if key in keys]

    def described(self, key: str, guessed: Feature) -> Feature:
        """Actions are targets for the joints, and depth is in millimetres."""
        if key in _JOINTS or key == "joint_action/vector":
            return _as_places(guessed)
        return replace(guessed, unit="mm") if guessed.kind == "depth" else guessed

    def attributes(self, number: int) -> dict[str, Any]:
        """Take the first of the instructions for training, and keep all of them as metadata."""
        about = super().attributes(number)
        if (listing := robotwin_json(self.path)).is_file():
            texts = read_json(listing, DataError)
            seen, unseen = (list(map(str, texts.get(key, []))) for key in ("seen", "unseen"))
            about |= {"seen_instructions": seen, "unseen_instructions": unseen}
            return about | {"instruction": next(iter(seen), "")}
        with suppress(LookupError, TypeError, ValueError):
            texts = json.loads(plain(files.read(self.array(0, "instructions"))))
            about |= {"instruction": str(texts[0])}
        return about


def _as_places(action: Feature) -> Feature:
    place: ActionMeaning = "place"
    return replace(action, meaning=(place,) * math.prod(action.shape))
