"""ManiSkill's trajectories: groups `traj_<n>` at the root, described by a JSON file beside."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError
from rollbook.core.feature import ActionMeaning, Feature
from rollbook.data.formats.hdf5 import files
from rollbook.data.formats.hdf5.finding import maniskill_json
from rollbook.data.formats.hdf5.layout import (
    GroupLayout,
    Opener,
    as_privileged,
    below,
    ending_of,
    observations_in,
)
from rollbook.data.formats.notes import as_rate
from rollbook.data.formats.reading import blaming

_EPISODE = re.compile(r"(?:traj|trajectory|episode|demo)_?(\d+)")
# The dimensions of one arm's motion, which the gripper's follows. Joints are counted for a Panda.
_CONTROL_MODES: dict[str, tuple[ActionMeaning, ...]] = {
    "pd_ee_delta_pos": ("change",) * 3,
    "pd_ee_target_delta_pos": ("change",) * 3,
    "pd_ee_delta_pose": ("change",) * 6,
    "pd_ee_target_delta_pose": ("change",) * 6,
    "pd_ee_pose": ("place",) * 6,
    "pd_joint_delta_pos": ("change",) * 7,
    "pd_joint_target_delta_pos": ("change",) * 7,
    "pd_joint_pos": ("place",) * 7,
    "pd_joint_vel": ("velocity",) * 7,
}


class ManiSkillLayout(GroupLayout):
    """Each episode has one observation more than it has actions."""

    program = "ManiSkill"

    def __init__(self, path: Path, opener: Opener) -> None:
        names = list(file := opener(path))
        super().__init__(path, opener, files.episode_names(filter(_EPISODE.fullmatch, names)))
        self.left_out = [name for name in names if not _EPISODE.fullmatch(name)]
        self.metadata = files.attributes_of(file)
        self._listed: dict[str, dict[str, Any]] = {}
        if (description := maniskill_json(path)).is_file():
            with blaming(description):
                self._read_description(dict(read_json(description, DataError, MAX_BYTES)))

    @staticmethod
    def fits(names: Collection[str]) -> bool:
        """Tell whether a file with these names at its root has this layout."""
        return any(map(_EPISODE.fullmatch, names))

    def observed(self, keys: Collection[str]) -> dict[str, str]:
        """Pick `obs`. Until it is replayed, a trajectory has only the simulator's `env_states`."""
        found = observations_in("obs", keys) or observations_in("observations", keys)
        return found or {key: key for key in below("env_states", keys)}

    def described(self, key: str, guessed: Feature) -> Feature:
        """Say what the control mode makes of the actions. Integer depth is in millimetres."""
        if key == "actions":
            modes = self.control_modes
            motion = _CONTROL_MODES.get(min(modes), ()) if len(modes) == 1 else ()
            if motion and guessed.shape == (len(motion) + 1,):
                return replace(guessed, meaning=(*motion, "other"))
        if below("env_states", [key]) and key in self.observed(self.arrays(0)):
            return as_privileged(guessed)
        is_millimetres = guessed.kind == "depth" and guessed.dtype.kind in "iu" and self._listed
        return replace(guessed, unit="mm") if is_millimetres else guessed

    def attributes(self, number: int) -> dict[str, Any]:
        """Give the episode's entry in the JSON file. Success is that of the last step."""
        about = super().attributes(number)
        with suppress(KeyError):
            about |= ending_of(self.array(number, "terminated"), self.array(number, "truncated"))
        with suppress(KeyError):
            about["success"] = bool(
                files.read(self.array(number, "success"), slice(-1, None)).any()
            )
        listed = dict(self._listed.get(self._groups[number], {}))
        with suppress(LookupError, TypeError):
            about["success"] = listed["info"]["success"]  # ManiSkill2's
        if "episode_seed" in listed:
            listed["seed"] = listed.pop("episode_seed")
        listed.pop("elapsed_steps", None)
        return about | listed

    def _read_description(self, description: dict[str, Any]) -> None:
        episodes = description.pop("episodes", [])
        self._listed = {f"traj_{episode['episode_id']}": dict(episode) for episode in episodes}
        self.control_modes = frozenset(str(episode.get("control_mode")) for episode in episodes)
        self.metadata = {**self.metadata, **description}
        environment = description.get("env_info") or {}
        self.task = str(environment.get("env_id") or "")
        arguments = environment.get("env_kwargs") or {}
        self.fps = as_rate((arguments.get("sim_config") or arguments).get("control_freq"))
        if robots := arguments.get("robot_uids"):
            self.robot_type = robots if isinstance(robots, str) else ", ".join(robots)
