"""A robosuite environment behind `Simulator`.

robosuite's own code builds the scene, draws the start, reads the sensors and judges the task.
rollbook takes over what is slow: compiling the model, the controllers' torques, and the pictures.
"""

import copy
import json
import random
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from rollbook.core.episode import SIMULATOR_OPTIONS, Array, Start
from rollbook.core.errors import DataError, RollbookError, UsageError
from rollbook.core.recording import Distance, RecordingSimulator
from rollbook.core.task import Body, Observation, Transition
from rollbook.suites import states
from rollbook.suites.robosuite import observing
from rollbook.suites.robosuite.arms import action_feature, is_usual_panda
from rollbook.suites.robosuite.bodies import Bodies
from rollbook.suites.robosuite.control import CompiledControl, StockControl
from rollbook.suites.robosuite.importing import import_robosuite, package_folder, series_of
from rollbook.suites.robosuite.options import checked_arguments, of_the_simulation
from rollbook.suites.robosuite.pictures import Moment, WholeModel
from rollbook.suites.robosuite.scenes import Scene
from rollbook.suites.robosuite.tasks import USUAL_CAMERAS, Environment

_MOST_LAYOUTS = 3
_FAR_FROM_RESET = 0.2  # radians. A recording that starts farther off was cut out of a longer one
_OUT_OF_THE_WAY = 5.0  # metres. robosuite drops the objects that a task does not use from 10


class Robosuite(RecordingSimulator):
    """An episode from a seed ends at its first success, or at the task's step limit."""

    _observation: Observation  # the latest
    # Of the episode under way, and made when they are first asked for.
    _expert: Any
    _bodies: Bodies | None

    def __init__(
        self, task: str, environment: Environment, /, robosuite: str | None = None, **arguments: Any
    ) -> None:
        """`robosuite` is the series that it must be, and `arguments` are the environment's."""
        self.task, self._environment = task, environment
        self._robosuite = module = import_robosuite(robosuite)
        arguments = {"robots": ["Panda"] * environment.robots} | arguments
        if isinstance(arguments["robots"], str):
            arguments["robots"] = [arguments["robots"]]
        self._simulations: OrderedDict[str, Any] = OrderedDict()  # by layout, the last used last
        self._own: tuple[str, Scene] | None = None  # the XML that robosuite last built
        self._recorded: Scene | None = None
        self._seed: int | None = None  # that the episode under way repeats from
        env_class = self._env_class()
        self.env: Any = env_class.__new__(env_class)  # type: ignore[call-overload]
        self.env._initialize_sim, self.env._destroy_sim = self._load_scene, lambda: None
        self.env._load_model, self._draws_model = self._build_first_model, False
        named = checked_arguments(module, env_class, arguments)
        self._options = {"robosuite": series_of(module.__version__), **of_the_simulation(named)}
        named = copy.deepcopy(named)  # robosuite writes into them
        with _blaming(f"robosuite cannot make {task} with these settings"), self._drawing_from(0):
            self.env.__init__(**named, **self._own_arguments())
        del self.env._load_model
        self.env.hard_reset = self._draws_model
        self._reset(0)
        self.features = observing.observation_features(self.env, self._parts())
        self.features["action"] = action_feature(self.env)
        self.fps = int(self.env.control_freq)

    @property
    def cameras(self) -> list[str]:  # type: ignore[override]
        """The scene's cameras, the main one first."""
        names = filter(None, self.env.sim.model.camera_names)
        return sorted(names, key=lambda name: name != USUAL_CAMERAS[0])

    @property
    def model(self) -> mujoco.MjModel:
        """The present scene with its meshes and textures, which is only compiled for pictures."""
        return WholeModel.of(self._scene).model

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The robots, their controllers and the like, without which the episode cannot repeat."""
        return {SIMULATOR_OPTIONS: json.dumps(self._options, sort_keys=True)}

    def reset(self, seed: int) -> Observation:
        """Go to the start that robosuite draws after `numpy.random.seed(seed)`."""
        return self._reset(seed)

    def begin(self, start: Start) -> Observation:
        """Go to a start. A recorded one is loaded as robosuite's own playback loads it."""
        if start.scene is None or start.state is None:
            return super().begin(start)
        if self._recorded is None and self._draws_model and self._seed:
            self._reset(0)  # some tasks judge by the sizes in robosuite's last own model
        self._recorded = Scene(start.scene, self._asset_folders())
        self.env.deterministic_reset = True
        try:
            with _blaming(
                f"the model does not fit {self.task} in robosuite {self._robosuite.__version__}"
            ):
                self._restart()
        finally:
            self.env.deterministic_reset = False
        self._scratch, at_reset = mujoco.MjData(self._physics), self._data.qpos.copy()
        self._load_recorded(start.state)
        steered = [index for arm in self._control.arms for index in arm.controller.qpos_index]
        if np.abs(self._data.qpos - at_reset)[steered].max() > _FAR_FROM_RESET:
            self._control.aim_at_present()
        elif self._data.time > 0:  # LIBERO's files lack the first five steps
            self._control.forget_reset()
        self._is_in_play = np.abs(self._positions(start.state)) < _OUT_OF_THE_WAY
        for joint in np.flatnonzero(self._physics.jnt_type == mujoco.mjtJoint.mjJNT_FREE):
            span = slice(first := self._physics.jnt_qposadr[joint], first + 7)
            self._is_in_play[span] = self._is_in_play[span].all()
        return self._observe()

    def step(self, action: Array) -> Transition:
        """Execute one action."""
        env, action = self.env, np.array(action, np.float64)
        env.timestep += 1
        for number in range(self._control.substeps):
            self._control.substep(action, number)
            if self._clock.tick():
                self._observe()
        env.cur_time += env.control_timestep
        return self._judged(action)

    @property
    def has_expert(self) -> bool:
        """Whether its task has an expert, and its robot and controller are those that it knows."""
        return self._environment.has_expert and is_usual_panda(self._control.arms, self.features)

    def expert_action(self) -> Array:
        """Ask the task's expert what to do in the present state."""
        if self._expert is None:
            if not self._environment.has_expert:
                return super().expert_action()
            if not self.has_expert:
                raise UsageError(
                    f"the expert of {self.task} needs a Panda with its own gripper and robosuite's "
                    "default OSC_POSE controller"
                )
            from rollbook.suites.robosuite.skills.skill import Expert
            from rollbook.suites.robosuite.skills.world import World

            world = World(self._physics, self._data, self._control.arms[0])
            self._expert = Expert(world, self._skills(world))
        # As precise as a store keeps its labels.
        return np.asarray(self._expert.action().astype(np.float32), np.float64)

    def bodies(self) -> Mapping[str, Body]:
        """Give the objects and fixtures, and each drawer, door and knob of them."""
        if self._bodies is None:
            site = self._physics.site(self._control.arms[0].gripper.important_sites["grip_site"])
            self._bodies = Bodies(self.env, self._physics, self._data, site.bodyid[0])
        return self._bodies.now()

    def visit(self, state: Array, action: Array | None = None) -> Transition:
        """Go to a recorded state, and compute what follows from it."""
        if action is not None:
            self._control.skip(np.array(action, np.float64))
        self._load_recorded(state)
        outcome = self._judged(action)
        return outcome._replace(observation=self._observe())

    def recorded_state(self) -> Array:
        """Give the time, `qpos` and `qvel`."""
        return np.concatenate([[self._data.time], self._data.qpos, self._data.qvel])

    def distance(self, first: Array, second: Array) -> Distance:
        """Compare two states, apart from the objects that the task does not use."""
        model, arms = self._physics, self._control.arms
        gaps = np.abs(self._positions(first) - self._positions(second))
        fingers = [model.joint(name).qposadr[0] for arm in arms for name in arm.gripper.joints]
        sites = [model.site(arm.gripper.important_sites["grip_site"]).id for arm in arms]
        places, turns = zip(
            *(self._frames_at(state, sites) for state in (first, second)), strict=True
        )
        return Distance(
            float(gaps[self._is_in_play].max()),
            float(np.linalg.norm(places[0] - places[1], axis=1).max()),
            float(np.linalg.norm(turns[0] - turns[1], axis=1).max() / 2**0.5),  # for small angles
            float(gaps[fingers].max(initial=0)),
        )

    def get_state(self) -> Array:
        """Give the episode's seed and step, the physics, and what the controllers remember."""
        if self._recorded or self._seed is None or not isinstance(self._control, CompiledControl):
            raise UsageError(
                f"{self.task} can save its state only in an episode from a seed, and under "
                "operational space control"
            )
        return states.pack(self._state_pieces())

    def set_state(self, state: Array) -> Observation:
        """Reset from the state's seed, which repeats the scene, and load the rest."""
        self.reset(states.seed_in(state, self.task))
        self.get_state()  # which refuses a controller whose memory is unknown
        pieces = states.unpack(state, self._state_pieces(), self.task)
        if (steps := states.from_words(pieces["steps"], self.task)) == self.env.timestep:
            return self._observation
        self.env.timestep, self._clock.elapsed = steps, float(pieces["clock"][0])
        self._clock.has_sampled = bool(pieces["clock"][1])
        states.write_physics(self._physics, self._data, pieces["physics"])
        for number, arm in enumerate(self._control.arms):
            arm.controller.goal_ori = pieces[f"goal {number}"]
            arm.gripper.current_action = pieces[f"grip {number}"]
        self._control.forget_reset()
        self._observe()
        self._observation = {name: pieces[name] for name in self._observation}
        self.env._obs_cache |= self._observation
        return self._observation

    def pose(self, goal_marker: str) -> Any:
        """Give the scene at the instant of the last observation."""
        return WholeModel.of(self._scene).pose(self._moment, self._physics)

    def _env_class(self) -> type:
        known = self._robosuite.environments.base.REGISTERED_ENVS
        if self._environment.name not in known:
            raise UsageError(f"{self.task} needs robosuite 1.4.1 or later")
        env_class: type = known[self._environment.name]
        return env_class

    def _own_arguments(self) -> dict[str, Any]:
        """Give further arguments of the environment, which no data file may set."""
        return {}

    def _asset_folders(self) -> tuple[Path, ...]:
        return (package_folder("robosuite") / "models/assets",)

    def _parts(self) -> Mapping[str, str]:
        """Name the observations that are the positions of its object and its goal."""
        return self._environment.parts

    def _skills(self, world: Any) -> Any:
        from rollbook.suites.robosuite.experts import skills_for

        return skills_for(self._environment.name, self.env, world)

    def _build_first_model(self) -> None:
        """Note whether robosuite's model has something drawn in it, such as the size of a cube."""
        before = self._chance()
        type(self.env)._load_model(self.env)
        self._draws_model = self._chance() != before

    def _reset(self, seed: int) -> Observation:
        self._seed, self._recorded = seed, None
        with self._drawing_from(seed):
            self._restart()
        return self._observation

    def _restart(self) -> None:
        """Let robosuite reset, and take over from there."""
        env = self.env
        if env.deterministic_reset or not env.hard_reset:  # robosuite then loads no model itself
            self._load_scene(is_rebuilt=False)
        env.reset()
        is_compiled = CompiledControl.suits(env) and not self._environment.reads_forces
        self._control: Any = (CompiledControl if is_compiled else StockControl)(env)
        for arm in self._control.arms:
            arm.gripper.current_action = np.zeros(arm.gripper.dof)
        self._clock, self._has_succeeded = observing.SamplingClock(env), False
        self._expert = self._bodies = None
        self._moment = Moment.of(self._physics, self._data)
        self._observation = observing.last_reading(env)

    def _load_scene(self, *, is_rebuilt: bool = True) -> None:
        """Stand in for the method with which robosuite compiles its model."""
        env = self.env
        if self._own is None or is_rebuilt:
            xml = env.model.get_xml()
            if self._own is None or xml != self._own[0]:
                self._own = xml, Scene(xml, self._asset_folders())
        self._scene = scene = self._recorded or self._own[1]
        make = self._robosuite.utils.binding_utils.MjSim
        env.sim = self._simulations.pop(scene.layout, None) or make(scene.compile_physics())
        self._simulations[scene.layout] = env.sim
        if len(self._simulations) > _MOST_LAYOUTS:
            self._simulations.popitem(last=False)
        self._physics, self._data = env.sim.model._model, env.sim.data._data
        scene.write_to(self._physics, self._data)
        env.sim.reset()
        env.sim.forward()
        env.initialize_time(env.control_freq)
        # These serve robosuite's own segmentation, and name geoms that older recordings lack.
        env.model.generate_id_mappings = lambda sim: None

    def _load_recorded(self, state: Array) -> None:
        model, data = self._physics, self._data
        if np.shape(state) != (1 + model.nq + model.nv,):
            raise DataError(
                f"a state has {np.size(state)} numbers, and the model needs "
                f"{1 + model.nq + model.nv}: the time, {model.nq} positions and {model.nv} speeds"
            )
        if not (np.abs(state) < mujoco.mjMAXVAL).all():
            raise DataError("a state has a number that is not finite, or beyond MuJoCo's range")
        data.time, data.qpos, data.qvel = state[0], self._positions(state), state[1 + model.nq :]
        data.ctrl[:] = data.qacc_warmstart[:] = 0
        mujoco.mj_forward(model, data)

    def _frames_at(self, state: Array, sites: list[int]) -> tuple[Array, Array]:
        self._scratch.qpos = self._positions(state)
        mujoco.mj_kinematics(self._physics, self._scratch)
        return self._scratch.site_xpos[sites], self._scratch.site_xmat[sites]

    def _positions(self, state: Array) -> Array:
        return state[1 : 1 + self._physics.nq]

    def _observe(self) -> Observation:
        self._moment = Moment.of(self._physics, self._data)
        self._observation = observing.read_sensors(self.env)
        return self._observation

    def _judged(self, action: Array | None) -> Transition:
        reward, is_ended, _ = self.env._post_action(action)
        self._has_succeeded |= bool(self.env._check_success())
        if self._recorded:
            return Transition(self._observation, float(reward), self._has_succeeded, False)
        is_ended = bool(is_ended) or self._has_succeeded
        is_cut = not is_ended and self.env.timestep >= self._environment.max_steps
        return Transition(
            self._observation, float(reward), self._has_succeeded, is_ended or is_cut, is_cut
        )

    def _state_pieces(self) -> dict[str, Any]:
        pieces = {
            "seed": states.to_words(self._seed or 0),
            "steps": [self.env.timestep],
            "clock": [self._clock.elapsed, self._clock.has_sampled],
            "physics": states.read_physics(self._physics, self._data),
        }
        for number, arm in enumerate(self._control.arms):
            pieces[f"goal {number}"] = arm.controller.goal_ori
            pieces[f"grip {number}"] = np.broadcast_to(
                arm.gripper.current_action, len(arm.gripper.actuators)
            )
        return pieces | self._observation

    @contextmanager
    def _drawing_from(self, seed: int) -> Iterator[None]:
        """Seed the generators that robosuite draws from, and put the user's states back after."""
        users = np.random.get_state(), random.getstate()
        np.random.seed(seed if seed < 2**32 else states.to_words(seed))
        random.seed(seed)
        if hasattr(self.env, "rng"):  # since 1.5
            self.env.rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state
        try:
            yield
        finally:
            np.random.set_state(users[0])
            random.setstate(users[1])

    def _chance(self) -> object:
        """Give a value that changes whenever robosuite draws a random number."""
        own = self.env.rng.bit_generator.state if hasattr(self.env, "rng") else None
        _, words, place, *_ = np.random.get_state()
        return np.asarray(words).tobytes(), place, own


@contextmanager
def _blaming(cause: str) -> Iterator[None]:
    """Robosuite checks little, so settings or a model that do not suit it raise anything."""
    try:
        yield
    except RollbookError:
        raise
    except Exception as error:
        detail = str(error).partition(". Available")[0][:300]
        raise DataError(f"{cause}: {type(error).__name__}: {detail}") from None
