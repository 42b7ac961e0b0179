"""gymnasium's HalfCheetah, asked to run one way or at one speed, and stepped as arrays."""

from collections.abc import Sequence
from importlib import resources

import mujoco
import numpy as np
from mujoco.rollout import Rollout

from rollbook.core.episode import Array
from rollbook.suites.families.family import Family, Play, Spaces, Step, Task
from rollbook.suites.families.registration import DirectionOptions, VelocityOptions

_SUBSTEPS = 5
_START_NOISE = 0.1
_CONTROL_COST = 0.05
_JOINTS = 9  # a state is the time, then their positions and their speeds
_X, _Z = 1, 2


class Cheetah(Family):
    """Sees 20 numbers: its joints' positions but the first, their speeds, and its torso's place."""

    spaces = Spaces(20, 6)
    tasks_at_once = 2

    def __init__(self, horizon: int, options: DirectionOptions) -> None:
        self.horizon, self._options = horizon, options
        scene = resources.files("gymnasium") / "envs/mujoco/assets/half_cheetah.xml"
        self._model = mujoco.MjModel.from_xml_string(scene.read_text())
        self._torso = self._model.body("torso").pos.copy()
        if isinstance(options, VelocityOptions):
            self.return_limits = (-np.inf, 0)

    def sample_tasks(self, count: int, rng: np.random.Generator, *, held_out: bool) -> list[Task]:
        """Draw speeds or directions."""
        if isinstance(self._options, VelocityOptions):
            speeds = rng.uniform(self._options.low, self._options.high, count)
            return [{"velocity": speed} for speed in speeds]
        return [{"direction": way} for way in rng.choice([-1, 1], count)]

    def play(
        self, tasks: Sequence[Task], episodes: int, rngs: Sequence[np.random.Generator]
    ) -> Play:
        """Step all cheetahs in one call to MuJoCo."""
        states = np.zeros((len(tasks), episodes, 1 + 2 * _JOINTS))
        for own, rng in zip(states, rngs, strict=True):
            own[:, 1 : 1 + _JOINTS] = rng.uniform(-_START_NOISE, _START_NOISE, (episodes, _JOINTS))
            own[:, 1 + _JOINTS :] = rng.normal(0, _START_NOISE, (episodes, _JOINTS))
        is_paced = isinstance(self._options, VelocityOptions)
        wanted = np.array([[task["velocity" if is_paced else "direction"]] for task in tasks])
        data, seconds = mujoco.MjData(self._model), _SUBSTEPS * self._model.opt.timestep
        actions = yield Step(self._observe(states, states))
        with Rollout(nthread=0) as simulator:
            while True:
                torques = (actions.astype(np.float64) / self._options.action_scale).clip(-1, 1)
                controls = torques.reshape(-1, 1, self.spaces.actions).repeat(_SUBSTEPS, axis=1)
                flat = states.reshape(len(controls), -1)
                path = simulator.rollout(self._model, data, flat, controls)[0]
                path = path.reshape(len(tasks), episodes, _SUBSTEPS, -1)
                speeds = (path[:, :, -1, _X] - states[..., _X]) / seconds
                progress = -np.abs(speeds - wanted) if is_paced else wanted * speeds
                rewards = progress - _CONTROL_COST * np.square(torques).sum(axis=-1)
                states = path[:, :, -1]
                # MuJoCo places bodies before it integrates, so the torso lags by a substep.
                actions = yield Step(self._observe(states, path[:, :, -2]), rewards)

    def _observe(self, states: Array, placed: Array) -> Array:
        torso = self._torso + placed[..., [_X, _X, _Z]] * (1, 0, 1)
        return np.concatenate([states[..., _Z:], torso], axis=-1, dtype=np.float32)
