"""When robosuite takes its observations, and what they are."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollbook.core.feature import Feature
from rollbook.core.task import Observation

_PARTS = {
    "robot0_eef_pos": "hand",
    "robot0_eef_quat": "hand_rotation",
    "robot0_gripper_qpos": "gripper",
    "robot1_eef_pos": "second_hand",
    "robot1_eef_quat": "second_hand_rotation",
    "robot1_gripper_qpos": "second_gripper",
}


class SamplingClock:
    """Tells after which substep robosuite reads its sensors.

    That is mostly a step's last. But each reading that is forced, as after a reset or after loading
    a state, moves the clock on by a substep, and so all later readings come that much earlier.
    """

    def __init__(self, env: Any) -> None:
        self._substep, self._period = env.model_timestep, 1.0 / env.control_freq
        self.elapsed, self.has_sampled = self._substep, True  # a reset has forced one

    def tick(self) -> bool:
        """Move on by a substep, and tell whether the sensors are read now."""
        self.elapsed += self._substep
        is_due, self.has_sampled = not self.has_sampled, True
        if self.elapsed >= self._period:
            self.elapsed, self.has_sampled = self.elapsed % self._period, False
        return is_due


def read_sensors(env: Any) -> Observation:
    """Read all of the environment's sensors now."""
    for observable in env._observables.values():
        observable.update(0.0, env._obs_cache, force=True)
    return last_reading(env)


def last_reading(env: Any) -> Observation:
    """Give the observation as it was last read. A single number becomes an array of one."""
    return {
        name: np.array(value, np.float64, ndmin=1)
        for name, value in env._get_observations().items()
    }


def observation_features(env: Any, parts: Mapping[str, str]) -> dict[str, Feature]:
    """Describe the observations. `parts` names the part that each of some positions is."""
    features = {}
    for name, value in last_reading(env).items():
        part = {**_PARTS, **parts}.get(name)
        sensor = env._observables.get(name)
        is_robots = (sensor.modality if sensor else name).startswith("robot")
        features[name] = Feature(
            "vector",
            np.float64,
            value.shape,
            parts=(part,) * value.size if part else None,
            privileged=None if is_robots else tuple(range(value.size)),
        )
    return features
