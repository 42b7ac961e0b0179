"""An episode of Minari's, whichever way it is stored, and its usual storage in HDF5."""

import math
from abc import abstractmethod
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.feature import Feature
from rollbook.data.formats.columns import plain
from rollbook.data.formats.hdf5 import files
from rollbook.data.formats.hdf5.finding import natural_order
from rollbook.data.formats.hdf5.layout import (
    Arrays,
    GroupLayout,
    Layout,
    Opener,
    below,
    ending_of,
    observations_in,
)
from rollbook.data.formats.minari import spaces
from rollbook.data.formats.minari.spaces import ACTIONS, OBSERVATIONS, Space

ENDINGS = ("terminations", "truncations")
_SUCCESS_FLAGS = ("infos/success", "infos/is_success")
_COUNTS = ("id", "total_steps")


class MinariLayout(Layout):
    """Each episode has one observation more than it has actions."""

    program = "Minari"
    has_final = True
    leaves: Mapping[str, Space]  # of both spaces, by key; empty if they are not stated

    @abstractmethod
    def stated(self, number: int) -> dict[str, Any]:
        """Give the single values that are stored with an episode."""

    def steps(self, arrays: Arrays) -> int:
        """Count the rewards, which every episode has."""
        return arrays["rewards"].shape[0]

    def observed(self, keys: Collection[str]) -> dict[str, str]:
        """Pick `observations`."""
        return observations_in(OBSERVATIONS, keys)

    def action_keys(self, keys: Collection[str]) -> list[str]:
        """List the parts of a `Tuple` or `Dict` in the order of the space."""
        stored = sorted(below(ACTIONS, keys), key=natural_order)
        in_order = [*(key for key in self.leaves if key in stored), *stored]
        is_text = {key for key, leaf in self.leaves.items() if leaf["type"] == "Text"}
        return [key for key in dict.fromkeys(in_order) if key not in is_text]

    def described(self, key: str, guessed: Feature) -> Feature:
        """Give an action the bounds of its space."""
        with suppress(*spaces.UNUSABLE):
            if below(ACTIONS, [key]) and math.prod(spaces.shape_of(self.leaves[key])) == math.prod(
                guessed.shape
            ):
                low, high = (tuple(end.ravel()) for end in spaces.bounds_of(self.leaves[key]))
                if np.isfinite([*low, *high]).any():
                    return replace(guessed, low=low, high=high)
        return guessed

    def attributes(self, number: int) -> dict[str, Any]:
        """Add how the episode ended, and whether `infos` reports success after any action."""
        about = {key: value for key, value in self.stated(number).items() if key not in _COUNTS}
        if str(plain(about.get("seed"))) == "None":  # as Minari 0.3 and 0.4 write no seed
            about.pop("seed", None)
        if self.notes and self.notes.steps:
            return about
        with suppress(KeyError):
            about |= ending_of(*(self.array(number, key) for key in ENDINGS))
        for key in _SUCCESS_FLAGS:
            with suppress(KeyError):
                flags = files.read(self.array(number, key))
                if flags.dtype.kind in "biuf" and flags.ndim:
                    steps = self.array(number, "rewards").shape[0]
                    about.setdefault("success", bool((flags[-steps:] > 0).any()))
        return about


class MinariGroups(MinariLayout, GroupLayout):
    """`main_data.hdf5`, with a group for each episode."""

    def __init__(self, path: Path, opener: Opener) -> None:
        GroupLayout.__init__(self, path, opener, files.episode_names(opener(path)))

    def arrays(self, number: int) -> Arrays:
        """Give the episode's arrays, with a `Tuple`'s parts in the order of their numbers."""
        arrays = GroupLayout.arrays(self, number)
        return {key: arrays[key] for key in sorted(arrays, key=natural_order)}

    def stated(self, number: int) -> dict[str, Any]:
        """Give the attributes of the episode's group."""
        return GroupLayout.attributes(self, number)
