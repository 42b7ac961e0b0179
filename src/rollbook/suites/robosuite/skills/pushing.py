"""The skill of sliding a flat dish over the table."""

from collections.abc import Callable

from rollbook.suites.robosuite.skills import geometry
from rollbook.suites.robosuite.skills.collision import CENTRE, HALF
from rollbook.suites.robosuite.skills.geometry import UP, length, pose_of, shifted
from rollbook.suites.robosuite.skills.placing import Spot
from rollbook.suites.robosuite.skills.skill import Skill
from rollbook.suites.robosuite.skills.steering import CLOSE, REST, Move, steer
from rollbook.suites.robosuite.skills.world import World, hand_boxes

_TIPS = 0.012  # metres from the dish's underside to the hand, when the fingertips are in the dish
_AHEAD = 0.025


class Push(Skill):
    """Put the fingertips into a dish, and drag it by its rim."""

    def __init__(
        self, body: int, spot: Callable[[World], Spot], is_done: Callable[[], bool]
    ) -> None:
        super().__init__(body, is_done)
        self._spot = spot

    def is_under_way(self, world: World) -> bool:
        """It takes hold of nothing."""
        return False

    def move(self, world: World) -> Move:
        """Get into the dish, and then head for the spot."""
        dish = geometry.hull(world.boxes_of(self.body))
        inside = pose_of(REST, dish[CENTRE] + UP * (_TIPS - dish[HALF, 2]))
        offset = world.hand[:3, 3] - inside[:3, 3]
        if offset[2] < 0.008 and length(offset[:2]) < 0.85 * dish[HALF, :2].min():
            way = (self._spot(world).frame[:3, 3] - dish[CENTRE]) * (1, 1, 0)
            heading = way / max(length(way), 1e-6)
            return Move(shifted(inside, heading * (offset @ heading + _AHEAD)), CLOSE)
        others = world.boxes_apart_from(self.body)
        return Move(steer(world.hand, inside, UP, hand_boxes(world.opening), others), CLOSE)
