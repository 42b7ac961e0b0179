"""`data/<demo>/...` and `mask/`: robomimic, robosuite, LIBERO, RoboCasa and Isaac Lab."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rollbook.core.episode import Array
from rollbook.core.feature import ActionMeaning, Feature
from rollbook.data.findings import Finding
from rollbook.data.formats.columns import plain
from rollbook.data.formats.hdf5 import files
from rollbook.data.formats.hdf5.layout import GroupLayout, Opener, as_privileged, below
from rollbook.data.formats.notes import as_rate, notes_from
from rollbook.data.tidying import as_array

NOTES, MASK, NEXT = "rollbook", "mask/", "next_"
_SPLITS = ("train", "valid", "val", "test")
_COUNTS = ("total", "num_demos")
_CONVENTION = "macros_image_convention"  # robosuite's: `opengl` is bottom-up, `opencv` upright
_LARGEST_CHANGE = 1.001  # the controllers take changes from -1 to 1
# What JSON of another shape than expected raises.
_UNUSABLE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


class RobomimicLayout(GroupLayout):
    """Observations lie under `obs/`, and again one step later under `next_obs/`."""

    program = "robomimic"

    def __init__(self, path: Path, opener: Opener) -> None:
        file = opener(path)
        data = files.child(file, "data")
        self._demos = files.episode_names(data)
        super().__init__(path, opener, [f"data/{demo}" for demo in self._demos])
        stated = files.attributes_of(file)
        self.notes = notes_from(stated.pop(NOTES), path) if NOTES in stated else None
        stated |= files.attributes_of(data)
        values = {key: plain(value) for key, value in stated.items() if key not in _COUNTS}
        environment = _environment(values)
        self.task = str(environment.get("env_name") or "")
        self._controller = None if self.notes else environment.get("controller_configs")
        # In rollbook's own files the notes say the rest, since transforms may have changed it.
        if not self.notes:
            self.fps, self.robot_type = _rate(environment), _robots(environment)
            self.is_upside_down = str(values.get(_CONVENTION)) == "opengl"
            self.metadata = values | ({_CONVENTION: "opencv"} if self.is_upside_down else {})
        self.left_out = [name for name in file if name not in ("data", "mask")]
        self._masks = _read_masks(file)
        self._split_pairs = _split_pairs(self._masks)
        self.splits = self._read_splits()
        self._other_masks = [name for name in self._masks if not self._is_just_a_split(name)]

    @staticmethod
    def fits(names: Collection[str]) -> bool:
        """Tell whether a file with these names at its root has this layout."""
        return "data" in names

    def observed(self, keys: Collection[str]) -> dict[str, str]:
        """Pick `obs/`. robosuite's raw demonstrations have only the simulator's `states`."""
        if (found := below("obs", keys)) or self.notes:
            return found
        return {key: key for key in below("states", keys)}

    def next_key(self, key: str) -> str | None:
        """Give `next_obs/<name>` for `obs/<name>`."""
        return NEXT + key

    def described(self, key: str, guessed: Feature) -> Feature:
        """Mark the simulator's and the objects' state as privileged, and say what actions mean."""
        if self.notes:
            return guessed
        is_simulators = below("states", [key]) and key in self.observed(self.arrays(0))
        if is_simulators or key == "obs/object":
            return as_privileged(guessed)
        with suppress(*_UNUSABLE):
            if key == "actions":
                return replace(
                    guessed, meaning=_meaning(self._controller, files.read(self.array(0, key)))
                )
        return guessed

    def attributes(self, number: int) -> dict[str, Any]:
        """Give the demo's attributes, and whether it is in each mask that is not a split."""
        demo, stated = self._demos[number], super().attributes(number)
        stated.pop("num_samples", None)
        return {MASK + name: demo in self._masks[name] for name in self._other_masks} | stated

    def faults(self, number: int, index: int) -> Iterator[Finding]:
        """Find a demo that is in the masks of two splits."""
        demo = self._demos[number]
        for first, second in self._split_pairs:
            if demo in self._masks[first] and demo in self._masks[second]:
                message = f"{demo} is in two splits, {MASK}{first} and {MASK}{second}"
                yield Finding("split_leak", "error", message, index, field="split")

    def _read_splits(self) -> list[str] | None:
        """Give each demo's split. One in two counts as `train`, so it is never held out."""
        if len(self) and "split" in self._group(0).attrs:
            return [str(plain(self._group(n).attrs.get("split"))) for n in range(len(self))]
        if not (splits := [name for name in _SPLITS if name in self._masks]):
            return None
        return [
            next((split for split in splits if demo in self._masks[split]), "unused")
            for demo in self._demos
        ]

    def _is_just_a_split(self, mask: str) -> bool:
        if not self.splits or mask not in self.splits:
            return False
        members = {
            demo for demo, split in zip(self._demos, self.splits, strict=True) if split == mask
        }
        return members == self._masks[mask].intersection(self._demos)


def _read_masks(file: h5py.File) -> dict[str, set[str]]:
    arrays = files.arrays_in(files.child(file, "mask")) if "mask" in list(file) else {}
    return {name: set(as_array(files.read(array)).ravel()) for name, array in arrays.items()}


def _split_pairs(masks: Collection[str]) -> list[tuple[str, str]]:
    """Pair the masks that must not overlap, such as `better_train` and `better_valid`."""
    pairs = [("train", "valid"), ("train", "val"), ("train", "test"), ("valid", "test")]
    pairs.append(("val", "test"))
    prefixes = {mask.removesuffix(split) for mask in masks for split in _SPLITS}
    named = (
        (prefix + first, prefix + second) for prefix in sorted(prefixes) for first, second in pairs
    )
    return [pair for pair in named if pair[0] in masks and pair[1] in masks]


def _environment(attributes: dict[str, Any]) -> dict[str, Any]:
    """Gather its name and arguments from robosuite's `env_info` and robomimic's `env_args`."""
    name = attributes.get("env")
    environment: dict[str, Any] = {"env_name": name} if isinstance(name, str) else {}
    with suppress(*_UNUSABLE):
        environment = dict(json.loads(attributes["env_info"])) | environment
    with suppress(*_UNUSABLE):
        environment |= dict(json.loads(attributes["env_args"]))
        environment |= dict(environment["env_kwargs"]) | {"env_name": environment["env_name"]}
    return environment


def _meaning(controller: Any, actions: Array) -> tuple[ActionMeaning, ...] | None:
    """Give each dimension's meaning, for one or two arms with or without a gripper."""
    parts = controller.get("body_parts", {})  # since robosuite 1.5
    arm = parts.get("arms", parts).get("right", controller)
    moved = {"OSC_POSE": 6, "OSC_POSITION": 3}[arm["type"]]
    is_change = arm.get("control_delta", True) and arm.get("input_type", "delta") == "delta"
    # Diffusion Policy's `_abs` files hold absolute poses, and still state `control_delta`.
    if is_change and np.abs(actions).max() > _LARGEST_CHANGE:
        return None
    motion: tuple[ActionMeaning, ...] = ("change" if is_change else "place",) * moved
    one_arm: tuple[tuple[ActionMeaning, ...], ...] = (motion, (*motion, "other"))
    known = (dimensions * arms for arms in (1, 2) for dimensions in one_arm)
    return next((meanings for meanings in known if (len(meanings),) == actions.shape[1:]), None)


def _rate(environment: dict[str, Any]) -> float | None:
    with suppress(*_UNUSABLE):
        simulation = environment["sim_args"]  # Isaac Lab's
        return as_rate(round(1 / (float(simulation["dt"]) * int(simulation["decimation"])), 6))
    return as_rate(environment.get("control_freq"))


def _robots(environment: dict[str, Any]) -> str | None:
    with suppress(*_UNUSABLE):
        return ", ".join(np.ravel(environment["robots"]))
    return None
