"""One task with a start for every seed. Only this file uses Meta-World's private names."""

import math
import warnings
from typing import NamedTuple

import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.policies import ENV_POLICY_MAP
from numpy.typing import NDArray

from rollbook.core.episode import Floats
from rollbook.core.errors import DataError
from rollbook.envs.metaworld.catalogue import check_task

# Every expert asks for actions outside [-1, 1] and warns of it; we clip as the simulator does.
warnings.filterwarnings("ignore", r"Constant\(s\) may be too high", module="metaworld")

_ARM_JOINTS = [f"right_j{index}" for index in range(7)]
_INSTABILITIES = slice(
    int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADCTRL) + 1
)

Observation = dict[str, Floats]


class Transition(NamedTuple):
    """What follows an action."""

    observation: Observation
    reward: float
    success: bool


class Simulator:
    """A task and its scripted expert. An episode depends on its seed and actions alone."""

    def __init__(self, task: str) -> None:
        self.task = check_task(task)
        # The registered environments ignore seeds and draw from 50 fixed starts. These settings
        # make each reset draw from the generator that `seed` sets, and show the goal.
        self.env = ALL_V3_ENVIRONMENTS[task]()
        self.env._partially_observable = False
        self.env._freeze_rand_vec = False
        self.env._set_task_called = True
        self.env.seeded_rand_vec = True
        del self.env.sawyer_observation_space  # cached with bounds that clip the goal to zero
        self.model: mujoco.MjModel = self.env.model
        self.data: mujoco.MjData = self.env.data
        self._expert = ENV_POLICY_MAP[task]()
        self._arm = np.array([self.model.joint(name).qposadr[0] for name in _ARM_JOINTS])
        # Views into the simulator's memory: asking for them anew costs more than copying them.
        self._live = {
            "qpos": self.data.qpos,
            "qvel": self.data.qvel,
            "hand_target": self.data.mocap_pos[0],
        }
        self._instabilities = self.data.warning.number[_INSTABILITIES]
        self._seed = 0
        self._state = np.empty(0)

    def reset(self, seed: int) -> Observation:
        """Go to the start that belongs to `seed`."""
        self._seed = seed
        self.env.seed(seed)
        self._state, _ = self.env.reset()
        return self._observe(reward=0.0)

    def step(self, action: Floats) -> Transition:
        """Execute one action, (4,) in [-1, 1]."""
        self._state, reward, _, _, info = self.env.step(action)
        return Transition(self._observe(reward), float(reward), bool(info["success"]))

    def expert_action(self) -> Floats:
        """Ask the scripted expert what to do now."""
        # The door experts write into the observation that they are given.
        action: Floats = self._expert.get_action(self._state.copy()).astype(np.float32)
        if not math.isfinite(sum(action.tolist())):
            raise self._not_finite("the expert's action")
        return np.minimum(np.maximum(action, -1), 1)

    @property
    def rand_vec(self) -> NDArray[np.float64]:
        """The numbers that placed this episode's objects and goal."""
        return np.array(self.env._last_rand_vec, dtype=np.float64)

    def goal_sites(self) -> dict[str, NDArray[np.float64]]:
        """Give the places in the world where the task means its goal markers to be."""
        return {name: np.array(place) for name, place in self.env._target_site_config}

    def _observe(self, reward: float) -> Observation:
        observation = {"state": self._state.astype(np.float32)}
        for key, values in self._live.items():
            observation[key] = values.astype(np.float32)
        observation["proprio"] = observation["qpos"][self._arm]
        # MuJoCo answers a NaN in its state by resetting itself, and only a counter tells of it.
        if any(self._instabilities.tolist()):
            raise self._not_finite("the physics")
        for key, values in observation.items():
            if not math.isfinite(sum(values.tolist())):
                raise self._not_finite(key)
        if not math.isfinite(reward):
            raise self._not_finite("the reward")
        return observation

    def _not_finite(self, what: str) -> DataError:
        return DataError(
            f"{self.task}, seed {self._seed}, step {self.env.curr_path_length}: "
            f"NaN or infinity in {what}"
        )
