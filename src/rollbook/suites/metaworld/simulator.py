"""One task with a start for every seed. Only this file uses Meta-World's private names."""

import dataclasses
import math
import warnings
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.policies import ENV_POLICY_MAP
from numpy.typing import NDArray

from rollbook.core.episode import Array, Floats
from rollbook.core.errors import DataError
from rollbook.core.task import Observation, Simulator, Transition
from rollbook.rendering.pose import Pose, place
from rollbook.suites import states
from rollbook.suites.metaworld import tasks

# Every expert asks for actions outside [-1, 1] and warns of it; we clip as the simulator does.
warnings.filterwarnings("ignore", r"Constant\(s\) may be too high", module="metaworld")

_INSTABILITIES = slice(
    int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADCTRL) + 1
)
_GOAL_SITES = frozenset(
    {
        *("goal", "goal_open", "goal_close", "goal_lock", "goal_unlock"),
        *("mug_goal", "coffee_goal", "goalPress", "goalPull", "pegTop", "hole"),
    }
)
_OUT_OF_SIGHT = (0.0, 0.0, -1e4)  # past every camera's far plane
_PARKED = 10.0  # Meta-World moves a marker that a task does not use to (10, 10, 10)


class MetaWorld(Simulator):
    """A task and its scripted expert. Success at any of 500 steps counts, and ends the episode."""

    fps = tasks.STEPS_PER_SECOND
    cameras = sorted(tasks.CAMERAS, key=lambda name: name != "corner4")
    upside_down = tasks.UPSIDE_DOWN_CAMERAS

    def __init__(self, task: str) -> None:
        self.task = task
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
        self._arm = np.array([self.model.joint(name).qposadr[0] for name in tasks.ARM_JOINTS])
        # Views into the simulator's memory: asking for them anew costs more than copying them.
        self._live = {
            "qpos": self.data.qpos,
            "qvel": self.data.qvel,
            "hand_target": self.data.mocap_pos[0],
        }
        self._instabilities = self.data.warning.number[_INSTABILITIES]
        self.features = tasks.FEATURES | {
            key: dataclasses.replace(tasks.FEATURES[key], shape=self._live[key].shape)
            for key in ("qpos", "qvel")
        }
        self._scratch: mujoco.MjData | None = None
        self._seed = 0
        self._state = np.zeros(tasks.STATE_WIDTH)

    def reset(self, seed: int) -> Observation:
        """Go to the start that belongs to `seed`."""
        self._seed = seed
        self.env.seed(seed)
        # A reset builds the start twice, and clears the physics in between. The first time, the
        # hand need not settle, which is nearly half of the work.
        self.env._reset_hand = self._skip_settling
        self._state, _ = self.env.reset()
        return self._observe(reward=0.0)

    def get_state(self) -> Array:
        """Give the episode's seed, which places what stands still, and all that has changed."""
        return states.pack(self._state_pieces())

    def set_state(self, state: Array) -> Observation:
        """Reset from the state's seed, which moves bodies in the model, and then load the rest."""
        self.reset(states.seed_in(state, self.task))
        after_reset = self._state_pieces()
        pieces = states.unpack(state, after_reset, self.task)
        if (steps := states.from_words(pieces["steps"], self.task)) >= tasks.MAX_STEPS:
            raise DataError(f"{self.task} ends after {tasks.MAX_STEPS} steps; found step {steps}")
        # At the very start, the markers stay where the reset put them.
        if not np.array_equal(pieces["physics"], after_reset["physics"]):
            states.write_physics(self.model, self.data, pieces["physics"])
        self._state, self.env._prev_obs = pieces["observation"], pieces["history"]
        self.env.curr_path_length = steps
        if pieces["first_distance"] >= 0:
            self.env._target_to_obj_init = float(pieces["first_distance"])
        return self._observe(reward=0.0)

    def can_restore(self, goal_marker: str) -> bool:
        """Only Meta-World's own step puts the markers where `upstream` has them."""
        return goal_marker != "upstream"

    def restore(self, observation: Observation) -> None:
        """Take the joints and the hand's target. The reset has placed all else."""
        for key in ("qpos", "hand_target"):
            self._live[key][:] = observation[key]

    def step(self, action: Floats) -> Transition:
        """Execute one action, (4,) in [-1, 1]."""
        self._state, reward, _, _, info = self.env.step(action)
        success = bool(info["success"])
        is_over = success or self.env.curr_path_length == tasks.MAX_STEPS
        return Transition(self._observe(reward), float(reward), success, is_over)

    def expert_action(self) -> Floats:
        """Ask the scripted expert what to do now."""
        # The door experts write into the observation that they are given.
        action: Floats = self._expert.get_action(self._state.copy()).astype(np.float32)
        if not math.isfinite(sum(action.tolist())):
            raise self._not_finite("the expert's action")
        return np.minimum(np.maximum(action, -1), 1)

    @property
    def metadata(self) -> Mapping[str, Any]:
        """`rand_vec`: the numbers that placed this episode's objects and goal."""
        return {"rand_vec": np.array(self.env._last_rand_vec, dtype=np.float64)}

    def pose(self, goal_marker: str) -> Pose:
        """Take a snapshot, with the goal markers `correct`, `hidden` or as `upstream` has them."""
        if goal_marker == "upstream":
            return Pose.of(self.data)
        model = self.model
        self._scratch = self._scratch or mujoco.MjData(model)
        # As they are stored, so that a restored step looks just like a simulated one.
        place(model, self.data, self._scratch, np.float32)
        pose = Pose.of(self._scratch)
        if goal_marker == "hidden":
            markers = [i for i in range(model.nsite) if model.site(i).name in _GOAL_SITES]
            pose.site_xpos[markers] = _OUT_OF_SIGHT
        else:
            for name, site in self.goal_sites().items():
                is_parked = (site == _PARKED).all()
                pose.site_xpos[model.site(name).id] = _OUT_OF_SIGHT if is_parked else site
        return pose

    def goal_sites(self) -> dict[str, NDArray[np.float64]]:
        """Give the places in the world where the task means its goal markers to be."""
        return {name: np.array(site) for name, site in self.env._target_site_config}

    def _state_pieces(self) -> dict[str, Any]:
        # bin-picking measures this in its first step, and scales all later rewards by it.
        first_distance = getattr(self.env, "_target_to_obj_init", None)
        return {
            "seed": states.to_words(self._seed),
            "steps": [self.env.curr_path_length],
            "first_distance": -1 if first_distance is None else first_distance,
            "observation": self._state,
            "history": self.env._prev_obs,
            "physics": states.read_physics(self.model, self.data),
        }

    def _skip_settling(self, *_: object) -> None:
        del self.env._reset_hand
        self.env.init_tcp = self.env.tcp_center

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
