"""rollbook's robosuite is the stock one. A slow test runs this file on robosuite 1.5 too."""

import json
import os
import random
import subprocess
import sys
from contextlib import closing

import h5py
import mujoco
import numpy as np
import pytest

import rollbook
from rollbook.core.episode import Start
from rollbook.core.registry import TASKS
from rollbook.sim.cameras import Cameras
from rollbook.suites.robosuite.control import CompiledControl
from rollbook.suites.robosuite.importing import package_folder
from rollbook.suites.robosuite.scenes import Scene
from rollbook.suites.robosuite.tasks import ENVIRONMENTS
from tests.rendering.cpu.scenes import psnr
from tests.suites.robosuite import stock
from tests.suites.robosuite.demos import HANDOVER, LIFT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp_path")]

LATER = ("robosuite-tool-hang", "robosuite-transport")
has_peoples = pytest.mark.skipif(stock.IS_1_5, reason="only robosuite 1.4 brings demonstrations")


def assert_alike(ours, theirs, tolerance):
    theirs = {name: value for name, value in theirs.items() if not name.endswith("_image")}
    assert list(ours) == list(theirs)
    for name, value in theirs.items():
        # Accelerations follow the solver's tolerance, and one rotation has two quaternions.
        scale = 1e4 if "acc" in name or "proprio" in name else 1
        np.testing.assert_allclose(ours[name], np.ravel(value), 0, tolerance * scale, err_msg=name)


@pytest.mark.parametrize("task", ENVIRONMENTS)
def test_a_seed_gives_stocks_start_whatever_ran_before_and_actions_its_observations(task):
    if task in LATER and stock.robosuite.__version__ == "1.4.0":
        with pytest.raises(rollbook.UsageError, match=r"needs robosuite 1\.4\.1"):
            TASKS.get(task).make()
        return
    simulator = TASKS.get(task).make()
    actions = np.random.default_rng(0).uniform(-0.4, 0.4, (4, *simulator.features["action"].shape))
    simulator.reset(1)
    simulator.step(np.ones_like(actions[0]))
    env = stock.like(simulator)
    assert_alike(simulator.reset(7), stock.reset(env, 7), 1e-12)
    for action in actions:
        outcome, (observation, reward, *_) = simulator.step(action), env.step(action)
        assert_alike(outcome.observation, observation, 1e-5)
        assert outcome.reward == pytest.approx(reward, abs=1e-6)
        assert outcome.success == env._check_success()


CONTROLLERS = {
    "pose": ("Panda", "OSC_POSE", {}, True),
    "position": ("Panda", "OSC_POSITION", {}, True),
    "coupled": ("UR5e", "OSC_POSE", {"uncouple_pos_ori": False}, True),
    "absolute": ("Panda", "OSC_POSE", {"control_delta": False}, True),
    "turning base": ("IIWA", "OSC_POSE", {}, not stock.IS_1_5),
    "impedance": ("Jaco", "OSC_POSE", {"impedance_mode": "variable_kp"}, True),
    "interpolated": ("Panda", "OSC_POSITION", {"interpolation": "linear"}, False),
    "joints": ("Kinova3", "JOINT_POSITION", {}, False),
    "two arms": ("Baxter", "OSC_POSE", {}, False),
}


@pytest.mark.parametrize("case", CONTROLLERS)
def test_a_step_in_free_motion_is_stocks_with_each_controller(case):
    robot, name, changes, is_compiled = CONTROLLERS[case]
    task = "robosuite-two-arm-lift" if robot == "Baxter" else "robosuite-lift"
    more = {"env_configuration": "bimanual"} if robot == "Baxter" and not stock.IS_1_5 else {}
    config = stock.controller(name, robot, **changes)
    simulator = TASKS.get(task).make(robots=robot, controller_configs=config, **more)
    env = stock.like(simulator)
    if stock.IS_1_5 and robot == "Baxter":  # whose stored settings must keep the arms' order
        assert list(env.robots[0].part_controllers)[:2] == ["right", "left"]
    first = simulator.reset(3)
    stock.reset(env, 3)
    assert isinstance(simulator._control, CompiledControl) == is_compiled
    arms = [index for arm in simulator._control.arms for index in arm.controller.qpos_index]
    rng, (low, high) = np.random.default_rng(1), env.action_spec
    for step in range(6):
        action = rng.uniform(low, high) * 0.5
        if case == "absolute":
            action[:6] = [*(first["robot0_eef_pos"] + action[:3] / 10), 2.2, 2.2, 0]
        elif step == 3 and case == "pose":
            action[3:6] = 0  # then robosuite 1.4 keeps its last goal
        simulator.step(action)
        env.step(action)
        ours, theirs = simulator.env.sim.data, env.sim.data
        np.testing.assert_allclose(ours.qpos[arms], theirs.qpos[arms], 0, 1e-9)
        assert is_compiled or np.array_equal(ours.qpos, theirs.qpos)
        for field in ("qpos", "qvel", "qacc_warmstart"):
            getattr(ours, field)[:] = getattr(theirs, field)


def test_sawyer_moves_although_mujoco_refuses_the_flat_mesh_of_its_stock_model():
    simulator = TASKS.get("robosuite-lift").make(robots="Sawyer")
    before = simulator.reset(0)["robot0_eef_pos"]
    after = simulator.step(np.array([0, 0, -1, 0, 0, 0, 0])).observation["robot0_eef_pos"]
    assert after[2] < before[2] - 0.002


def one_step_errors(simulator, env, xml, state, actions):
    """Yield for each action the largest difference in qpos, and whether a finger touches."""
    simulator.begin(Start(None, state, xml))
    stock.load(env, xml, state)
    ours, theirs = simulator.env.sim.data, env.sim.data
    for action in actions:
        outcome = simulator.step(action)
        env.step(action)
        names = (env.sim.model.geom_id2name(g) or "" for g in theirs._data.contact.geom.ravel())
        yield np.abs(ours.qpos - theirs.qpos).max(), any("finger" in name for name in names)
        assert simulator.env._check_success() == env._check_success() == bool(outcome.reward)
        for field in ("qpos", "qvel", "qacc_warmstart"):
            getattr(ours, field)[:] = getattr(theirs, field)


def test_each_step_of_a_grasp_is_within_a_tenth_of_a_millimetre_of_stocks(tmp_path):
    path = stock.record(tmp_path / "demo.hdf5", 1) if stock.IS_1_5 else LIFT
    with h5py.File(path) as file:
        demo = file["data/demo_1"]
        xml, state, actions = demo.attrs["model_file"], demo["states"][0], demo["actions"][()]
    simulator = TASKS.get("robosuite-lift").make(controller_configs=stock.controller())
    steps = list(one_step_errors(simulator, stock.like(simulator), xml, state, actions))
    first_touch = [touches for _, touches in steps].index(True)
    errors = np.array([error for error, _ in steps])
    assert errors[:first_touch].max() < 1e-9
    assert errors.max() < 1e-4
    assert simulator.env._check_success()


@pytest.mark.parametrize("task", ["robosuite-lift", "robosuite-handover"])
def test_a_model_that_is_given_a_scenes_numbers_equals_the_compiled_one(task):
    simulator, folders = TASKS.get(task).make(), (package_folder("robosuite") / "models/assets",)
    scenes = []
    for seed in (1, 2):
        simulator.reset(seed)
        scenes.append(Scene(simulator.env.model.get_xml(), folders))
    assert scenes[0].layout == scenes[1].layout
    model, wanted = (scene.compile_physics() for scene in scenes)
    assert not np.array_equal(model.geom_size, wanted.geom_size)
    scenes[1].write_to(model, mujoco.MjData(model))
    for name in (name for name in dir(model) if isinstance(getattr(model, name), np.ndarray)):
        np.testing.assert_array_equal(getattr(model, name), getattr(wanted, name), name)


def test_a_saved_state_goes_on_to_the_bit_in_another_simulator():
    first, second = (TASKS.get("robosuite-lift").make() for _ in range(2))
    observation = first.reset(5)
    for step in range(28):
        observation = first.step(stock.lifting(observation, step)).observation
    np.testing.assert_equal(second.set_state(first.get_state()), observation)
    for step in range(28, 33):
        outcome, again = (each.step(stock.lifting(observation, step)) for each in (first, second))
        np.testing.assert_equal(outcome, again)
        observation = outcome.observation


@pytest.mark.usefixtures("opengl")
@pytest.mark.parametrize("task", ["robosuite-lift", "robosuite-can", "robosuite-handover"])
def test_pictures_are_upright_and_within_38_db_of_stocks(task):
    names, simulator = ["agentview", "robot0_eye_in_hand"], TASKS.get(task).make()
    sizes = {"camera_heights": 256, "camera_widths": 256, "camera_names": names}
    env = stock.like(simulator, has_offscreen_renderer=True, use_camera_obs=True, **sizes)
    view = rollbook.RenderConfig(cameras=names, size=256)
    with closing(Cameras(simulator, view)) as cameras, closing(env):
        for seed in (1, 2):
            simulator.reset(seed)
            stock.reset(env, seed)
            for _ in range(3):
                action = np.resize([0.3, 0.5, -1, 0.3, 0, 0.5, 1], env.action_dim)
                simulator.step(action)
                observation = env.step(action)[0]
            for name, (ours,) in cameras.draw([cameras.shoot(simulator)]).items():
                assert psnr(ours, observation[f"{name}_image"][::-1]) > 38, (seed, name)


def test_stocks_own_recordings_are_simulated_with_its_observations(tmp_path):
    path = stock.record(tmp_path / "demo.hdf5")
    for mode in ("states", "actions"):
        summary = rollbook.simulate(path, mode, rollbook.SimulateConfig(mode=mode)).summary
        report = summary["replay_report"]
        assert (report["replays_succeeding"], report["mismatched"]) == (2, [])
        assert rollbook.validate(mode).checks["resimulation"] == "passed"
    episode = rollbook.Store("states").episode(1)
    env = stock.make("Lift", robots="Panda", controller_configs=stock.controller())
    with h5py.File(path) as file:
        demo = file["data/demo_2"]
        stock.load(env, demo.attrs["model_file"], demo["states"][0])
        for step, state in enumerate(demo["states"]):
            env.sim.set_state_from_flattened(state)
            env.sim.forward()
            ours = {name: rows[step] for name, rows in episode.observations.items()}
            assert_alike(ours, env._get_observations(force_update=True), 1e-7)
            assert step == 0 or episode.reward[step - 1] == env.reward()


@has_peoples
def test_peoples_demonstrations_succeed_in_both_modes_and_with_both_arms():
    for mode in ("states", "actions"):
        summary = rollbook.simulate(LIFT, mode, rollbook.SimulateConfig(mode=mode)).summary
        assert (summary["episodes"], summary["steps"]) == (3, 1384)
        assert all(episode.success for episode in rollbook.Store(mode).episodes())
        assert summary["replay_report"]["largest_drift"] < 0.003
    report = rollbook.simulate(HANDOVER, "handover").summary["replay_report"]
    assert (report["recordings_succeeding"], report["mismatched"]) == (7, [])
    episode = rollbook.Store("handover").episode(4)
    assert episode.action.shape == (253, 14)
    assert all(
        np.ptp(episode.observations[f"robot{n}_eef_pos"], axis=0).max() > 0.1 for n in (0, 1)
    )


def test_it_needs_no_opengl_or_opencv_and_leaves_the_process_as_it_was(tmp_path):
    script = """
import json, os, random, sys
sys.modules["OpenGL"] = None
import numpy as np, rollbook
np.random.seed(1), random.seed(1)
with rollbook.make_env("robosuite-lift", "agentview", 32) as env:
    env.reset(seed=4)
    env.step(env.action_space.sample())
loaded = open("/proc/self/maps").read()
libraries = [name for name in ("libGL", "libEGL", "libOSMesa", "cv2") if name in loaded]
print(json.dumps([os.environ["MUJOCO_GL"], libraries, np.random.rand(), random.random()]))
"""
    variables = os.environ | {"MUJOCO_GL": "disabled", "HOME": str(tmp_path / "home")}
    variables["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))  # noqa: PTH111
    ended = subprocess.run(
        [sys.executable, "-c", script], env=variables, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert ended.stderr == b""
    expected = [np.random.RandomState(1).rand(), random.Random(1).random()]
    assert json.loads(ended.stdout) == ["disabled", [], *expected]
    assert not (tmp_path / "home").exists()
