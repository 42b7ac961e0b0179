"""Keep the hand on a path, by the demonstration's own actions and by feedback."""

from collections.abc import Generator

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.rotations import rotation_by, rotation_vector
from rollbook.core.task import Observation
from rollbook.sim.generate.paths import Path
from rollbook.sim.generate.response import Response
from rollbook.sim.generate.scene import SceneReader

_FEEDBACK = 0.6  # the share of its miss that the hand is told to make up in a step
# Metres from its path at which the hand is given time to catch up: on its way, and where it grips.
_BEHIND, _BEHIND_AT_REST = 0.015, 0.003
_MOST_WAITING, _MOST_WAITING_IN_ALL = 8, 30  # steps: before one step, and on one path
_OVERTIME = 20  # steps


class Follower:
    """Steers the hand through one episode. Each action is for the last observation it has seen."""

    def __init__(self, scene: SceneReader, response: Response, first: Observation) -> None:
        self._scene, self._response, self.seen = scene, response, first
        self._last_hand = scene.hand(first)
        self._turns = bool((response.axes >= 3).any())

    def see(self, observation: Observation) -> None:
        """Take the observation that the last action led to."""
        self._last_hand, self.seen = self._scene.hand(self.seen), observation

    @property
    def place(self) -> Array:
        """Where the hand would come to rest. Steering by that keeps it from overshooting."""
        hand = self._scene.hand(self.seen)
        return np.asarray(hand + self._response.lag * (hand - self._last_hand))

    @property
    def rotation(self) -> Array:
        """The hand's rotation, (3, 3)."""
        return self._scene.hand_rotation(self.seen)

    def follow(
        self, path: Path, patience: int = _MOST_WAITING_IN_ALL
    ) -> Generator[Array, None, float]:
        """Yield the actions for a path, unclipped. Return the hand's last miss, in metres.

        `patience` is the number of steps that it may add, for the hand to catch up.
        """
        response, miss = self._response, np.zeros(6)
        # The gripper keeps its last command until the hand has arrived for the next.
        earlier = np.vstack([path.actions[:1], path.actions[:-1]])
        is_gripping = np.delete(path.actions - earlier, response.dimensions, axis=1).any(axis=1)
        is_at_rest = np.linalg.norm(path.pushes[:, :3], axis=1) < _BEHIND_AT_REST
        limits = np.where(is_gripping & is_at_rest, _BEHIND_AT_REST, _BEHIND) ** 2
        for step, (place, rotation, push, recorded) in enumerate(zip(*path, strict=True)):
            for waited in range(_MOST_WAITING + 1):
                miss[:3] = place - self.place
                waits = miss[:3] @ miss[:3] > limits[step] and patience and waited < _MOST_WAITING
                if response.is_absolute:
                    aim = rotation_vector(rotation_by(push[3:]) @ rotation)
                    motion = np.concatenate([place + push[:3], aim])
                else:
                    if self._turns:
                        miss[3:] = rotation_vector(rotation @ self.rotation.T)
                    motion = _FEEDBACK * miss if waits else _FEEDBACK * miss + push
                action = (earlier[step] if waits else recorded).copy()
                action[response.dimensions] = motion[response.axes] / response.gains
                yield action
                if not waits:
                    break
                patience -= 1
        return float(np.linalg.norm(miss[:3]))

    def go_on(self, path: Path) -> Generator[Array, None, float]:
        """Keep up a path's last action, since a demonstration may end at the edge of success."""
        last = Path(*(np.repeat(rows[-1:], _OVERTIME, axis=0) for rows in path))
        if not self._response.is_absolute:
            ahead = np.outer(np.arange(1, _OVERTIME + 1), path.pushes[-1, :3])
            last = last._replace(places=last.places + ahead)
            last.pushes[:, 3:] = 0
        return self.follow(last, patience=0)
