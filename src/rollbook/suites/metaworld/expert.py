"""Meta-World's scripted experts as a policy, to be scored like any other."""

from collections.abc import Mapping

import numpy as np
from metaworld.policies import ENV_POLICY_MAP

from rollbook.core.episode import Array, Floats
from rollbook.core.errors import unknown_name


class ExpertPolicy:
    """Meta-World's scripted experts as one `Policy`, which reads the observation `state`."""

    def reset(self, task: str) -> None:
        """Choose the task's expert."""
        if task not in ENV_POLICY_MAP:
            raise unknown_name("Meta-World task", task, ENV_POLICY_MAP)
        self._expert = ENV_POLICY_MAP[task]()

    def act(self, observations: Mapping[str, Array]) -> Floats:
        """Map `observations["state"]`, (B, 39), to actions (B, 4)."""
        # A copy: the door experts write into the observation that they are given.
        states = np.array(observations["state"], np.float64)
        return np.array([self._expert.get_action(row) for row in states], np.float32).clip(-1, 1)
