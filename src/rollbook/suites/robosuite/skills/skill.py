"""What a skill is, and how an expert chooses among its skills."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from rollbook.core.episode import Array
from rollbook.suites.robosuite.skills.steering import OPEN, Move, back_away, turn_towards
from rollbook.suites.robosuite.skills.world import World, hand_boxes

# The hand covers a quarter of what an action aims at before the next comes, so actions aim farther.
_GAIN_OF_SHIFT, _GAIN_OF_TURN = 1.6, 1.2
_FULL_SHIFT, _FULL_TURN = 0.05, 0.5  # metres and radians of an action of 1
_LET_GO = 0.007  # metres that the fingers may still lag behind their motors


class Skill(ABC):
    """One part of a task, which is done to one body."""

    def __init__(self, body: int, is_done: Callable[[], bool]) -> None:
        self.body, self.is_done = body, is_done

    @abstractmethod
    def move(self, world: World) -> Move:
        """Choose what the hand does now."""

    def is_under_way(self, world: World) -> bool:
        """Tell whether it must go on, even if the task's own rule already counts it as done."""
        return world.holds(self.body)


class Expert:
    """Does the first of its skills that is not done."""

    def __init__(self, world: World, skills: Sequence[Skill]) -> None:
        self._world, self._skills = world, skills

    def action(self) -> Array:
        """Give the change of the hand's position and rotation, and the gripper's command, (7,)."""
        world = self._world
        world.look()
        aim, grip = self._move()
        shift = (aim[:3, 3] - world.hand[:3, 3]) * _GAIN_OF_SHIFT / _FULL_SHIFT
        turn = turn_towards(world.hand[:3, :3], aim[:3, :3]) * _GAIN_OF_TURN / _FULL_TURN
        parts = [part / max(np.abs(part).max(), 1) for part in (shift, turn)]
        return np.concatenate([*parts, [grip]])

    def _move(self) -> Move:
        world, skills = self._world, self._skills
        if under_way := next((skill for skill in skills if skill.is_under_way(world)), None):
            return under_way.move(world)
        due = next((skill for skill in skills if not skill.is_done()), None)
        others = {skill.body for skill in skills} - {due.body if due else None}
        if any(map(world.is_between_fingers, others)):  # let go of it before leaving
            if world.aimed_opening < 0.039 or world.aimed_opening > world.opening + _LET_GO:
                return Move(world.hand, OPEN)
        elif due:
            return due.move(world)
        return Move(back_away(world.hand, hand_boxes(world.opening), world.boxes), OPEN)
