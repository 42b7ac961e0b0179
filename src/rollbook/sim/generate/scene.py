"""Read the hand and the objects from a task's observations, or from its simulator."""

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError
from rollbook.core.feature import PREVIOUS, observed
from rollbook.core.rotations import rotation_of
from rollbook.core.task import Body, Observation, Simulator

_HOW_TO_NAME = "name them in `register_task(..., features={...})`, by a Feature's `parts`"


class SceneReader:
    """Finds the named parts in one simulator's observations, for one step or for all rows."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, task = simulator, simulator.task
        self._parts: dict[str, tuple[str, Array]] = {}  # the observation, and its columns
        for name, feature in observed(simulator.features).items():
            for part, columns in feature.part_dimensions.items():
                self._parts.setdefault(part, (name, np.array(columns)))
        widths = {part: len(columns) for part, (_, columns) in self._parts.items()}
        self._objects = [
            part
            for part, width in widths.items()
            if part.endswith(("object", "goal")) and not part.startswith(PREVIOUS) and width >= 3
        ]
        self.has_bodies = bool(simulator.bodies())
        self.has_rotation = widths.get("hand_rotation") == 4
        lacking = [] if widths.get("hand", 0) >= 3 else ["`hand`"]
        lacking += [] if self._objects or self.has_bodies else ["`object` or `goal`"]
        if lacking:
            raise UsageError(
                f"the observations of {task} name no {', and no '.join(lacking)} with a position "
                f"(x, y, z), which generating needs; {_HOW_TO_NAME}"
            )
        if "second_hand" in widths:
            raise UsageError(f"{task} has two hands, and episodes can only be generated for one")
        self._hand = self._parts["hand"][0], self._parts["hand"][1][:3]

    @property
    def names(self) -> set[str]:
        """The observations that it reads."""
        return {name for part, (name, _) in self._parts.items() if not part.startswith(PREVIOUS)}

    def hand(self, observation: Observation) -> Array:
        """Give the hand's position, (..., 3)."""
        return observation[self._hand[0]].take(self._hand[1], axis=-1)

    def hand_rotation(self, observation: Observation) -> Array:
        """Give the hand's rotation, (..., 3, 3). One that is not observed counts as fixed."""
        if self.has_rotation:
            return rotation_of(self._part("hand_rotation", observation))
        return np.broadcast_to(np.eye(3), (*self.hand(observation).shape[:-1], 3, 3))

    def fingers(self, observation: Observation) -> Array:
        """Give how far the gripper is open, (...), in the task's own unit. Without one, 0."""
        if "gripper" not in self._parts:
            return np.zeros(self.hand(observation).shape[:-1])
        return np.asarray(np.abs(self._part("gripper", observation)).mean(axis=-1))

    def bodies(self, observation: Observation) -> dict[str, Body]:
        """Give the objects at one step. A simulator that lists its own must be at that step."""
        if self.has_bodies:
            return dict(self._simulator.bodies())
        found = {}
        for part in self._objects:
            has_rotation = len(self._parts.get(turn := f"{part}_rotation", ("", ()))[1]) == 4
            rotation = rotation_of(self._part(turn, observation)) if has_rotation else np.eye(3)
            found[part] = Body(self._part(part, observation)[:3], rotation)
        return found

    def _part(self, part: str, observation: Observation) -> Array:
        name, columns = self._parts[part]
        return np.asarray(observation[name].take(columns, axis=-1), np.float64)
