"""rollbook's LIBERO is the stock one, and each protocol is its project's script."""

import json
import os
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import rollbook
from rollbook.core.registry import TASKS
from rollbook.sim.evaluation.evaluate import Evaluation, play
from rollbook.suites.libero import messages
from rollbook.suites.libero.benchmark import PROBLEMS
from rollbook.suites.libero.simulator import initial_states
from tests.folders import REPOSITORY
from tests.rendering.cpu.scenes import psnr
from tests.suites.libero import stock
from tests.suites.libero.comparing import compare
from tests.test_docs import examples

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("assets")]

LIGHT = "libero-10-2"  # has a stove, which each reset places anew, and small textures
STEPS = 6


def test_all_tasks_have_the_benchmarks_order_instructions_and_initial_states():
    assert len(PROBLEMS) == 130
    for problem in PROBLEMS:
        theirs = stock.suite(problem.suite)
        (instruction,) = TASKS.get(problem.task).instructions
        assert instruction == theirs.get_task(problem.number).language
        wanted = theirs.get_task_init_states(problem.number)
        np.testing.assert_array_equal(initial_states(problem), wanted, strict=True)


@pytest.mark.usefixtures("opengl")
@pytest.mark.parametrize(
    ("task", "size"),
    [
        *((f"libero-{name}", 256) for name in ("object-0", "goal-7", "90-86")),
        *((f"libero-{name}", None) for name in ("spatial-4", "object-5", "goal-0", "10-3", "10-8")),
    ],
)
def test_the_same_actions_give_stocks_observations_success_and_pictures(task, size):
    found = compare(task, size)
    assert found.free < 1e-7
    assert found.one_step < 1e-3
    assert found.agrees
    assert found.succeeded
    assert len(found.psnr) == (2 if size else 0)
    assert all(figure > 40 for figure in found.psnr.values())


def actions_of(step):
    return np.array([0.5, -0.3, -0.6, 0.2, 0.1, -0.4, 0.8]) * np.cos(step + np.arange(7))


class Listener:
    """Keeps what it is sent. Its actions depend on the step alone."""

    def __init__(self, chunk):
        self.chunk, self.heard = chunk, []

    def reset(self, task):
        self.step = 0

    def act(self, observations):
        self.heard.append({key: observations[key] for key in observations.to_send})
        chunk = [actions_of(self.step + ahead) for ahead in range(self.chunk)]
        self.step += min(self.chunk, 5)
        return np.array([chunk] * len(observations["prompt"]))


def state_of(observation):
    from robosuite.utils.transform_utils import quat2axisangle

    turn = quat2axisangle(observation["robot0_eef_quat"])
    return np.r_[observation["robot0_eef_pos"], turn, observation["robot0_gripper_qpos"]]


def turned(observation, camera):
    return np.ascontiguousarray(observation[f"{camera}_image"][::-1, ::-1])


def openpi_sends(observation, text):
    front, wrist = (
        np.array(Image.fromarray(turned(observation, camera)).resize((224, 224), Image.BILINEAR))
        for camera in stock.CAMERAS
    )
    fields = {"image": front, "wrist_image": wrist, "state": state_of(observation)}
    return {f"observation/{key}": value for key, value in fields.items()} | {"prompt": text}


def openvla_sends(observation, text):
    """How it scales a picture is held against TensorFlow below."""
    image = messages.for_openvla(observation["agentview_image"][None, ::-1])[0]
    return {"image": image, "state": state_of(observation), "instruction": text, "prompt": text}


def lerobot_sends(observation, text):
    front, wrist = (turned(observation, camera) for camera in stock.CAMERAS)
    fields = {"images.image": front, "images.image2": wrist}
    fields["state"] = state_of(observation).astype(np.float32)
    return {f"observation.{k}": value for k, value in fields.items()} | {
        "task": text,
        "prompt": text,
    }


def libero_sends(observation, text):
    names = {"agentview_rgb": "agentview_image", "eye_in_hand_rgb": "robot0_eye_in_hand_image"}
    names |= {"gripper_states": "robot0_gripper_qpos", "joint_states": "robot0_joint_pos"}
    return {key: observation[name] for key, name in names.items()} | {"prompt": text}


def scripts_starts(protocol, size, episodes):
    """Yield the stock environment and the first observation of each of a script's episodes."""
    if protocol in ("openpi", "openvla"):
        env, states = stock.make(LIGHT, size)
        with closing(env):
            env.seed({"openpi": 7, "openvla": 0}[protocol])
            for index in range(episodes):
                yield env, stock.begin(env, states[index])
        return
    for index in range(episodes):  # these two have an environment for each episode
        env, states = stock.make(LIGHT, size)
        with closing(env):
            if protocol == "lerobot":
                env.reset()
            env.seed(1000 + index if protocol == "lerobot" else 10_000)
            waiting = [stock.OPEN] * 10 if protocol == "lerobot" else [np.zeros(7)] * 5
            yield env, stock.begin(env, states[index], waiting)


SCRIPTS = {  # the size of its pictures, the steps between two messages, and a message
    "openpi": (256, 5, openpi_sends),
    "openvla": (256, 1, openvla_sends),
    "lerobot": (360, 1, lerobot_sends),
    "libero": (128, 1, libero_sends),
}


@pytest.mark.usefixtures("opengl")
@pytest.mark.parametrize("protocol", SCRIPTS)
def test_a_policy_receives_what_the_projects_script_would_send_it(protocol):
    (size, every, sends), (text,) = SCRIPTS[protocol], TASKS.get(LIGHT).instructions
    policy, config = Listener(10 if every > 1 else 1), {"protocol": protocol, "episodes": 2}
    evaluation = Evaluation({LIGHT: [text]}, rollbook.EvaluateConfig(**config), max_steps=STEPS)
    play(lambda: policy, evaluation)
    assert len(policy.heard) == -(-STEPS // every)
    simulator = TASKS.get(LIGHT).make(protocol=protocol)
    for row, (env, observation) in enumerate(scripts_starts(protocol, size, 2)):
        simulator.reset(row)
        np.testing.assert_array_equal(simulator.env.sim.model.body_pos, env.sim.model.body_pos)
        for step in range(STEPS):
            if step in (0, 5):
                ours, theirs = policy.heard[step // every], sends(observation, text)
                assert list(ours) == list(theirs)
                for key, value in theirs.items():
                    assert_same(ours[key][row], value, key)
            action = actions_of(step)
            if protocol == "openvla":  # from 0 to 1 into -1 to 1, made binary, and inverted
                action[-1] = -np.sign(2 * action[-1] - 1)
            stock.draw(env, step == 4)
            observation = env.step(action)[0]


def assert_same(ours, theirs, key):
    if isinstance(theirs, str):
        assert ours == theirs
    elif theirs.ndim == 3:
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert psnr(ours, theirs) > 40, key
    else:
        np.testing.assert_allclose(ours, theirs, 0, 1e-6, err_msg=key, strict=True)


@pytest.mark.parametrize(
    ("protocol", "limits"),
    [("openpi", (220, 520)), ("lerobot", (280, 520)), ("libero", (600, 600))],
)
def test_an_episode_ends_at_the_scripts_limit(protocol, limits):
    for task, limit in zip(("libero-spatial-0", LIGHT), limits, strict=True):
        simulator = TASKS.get(task).make(protocol=protocol)
        simulator.reset(0)
        simulator.env.timestep = limit - 2
        assert [simulator.step(np.zeros(7)).truncated for _ in range(2)] == [False, True]


TENSORFLOW = """
import sys, numpy as np, tensorflow as tf
picture = tf.io.decode_image(tf.image.encode_jpeg(np.load(sys.argv[1])[::-1, ::-1]))
picture = tf.image.resize(picture, (224, 224), "lanczos3", antialias=True)
picture = tf.cast(tf.clip_by_value(tf.round(picture), 0, 255), tf.uint8)
margin = (1 - 0.9**0.5) / 2
box = [[margin, margin, 1 - margin, 1 - margin]]
floats = tf.image.convert_image_dtype(picture, tf.float32)[None]
middle = tf.clip_by_value(tf.image.crop_and_resize(floats, box, [0], (224, 224))[0], 0, 1)
np.save(sys.argv[1], tf.image.convert_image_dtype(middle, tf.uint8, saturate=True))
"""


def test_openvlas_picture_is_the_one_that_tensorflow_makes(tmp_path):
    with rollbook.make_env(LIGHT, "agentview", 256) as env:
        upright = env.reset(options={"init_state": 0})[0]["agentview"]
    np.save(path := tmp_path / "picture.npy", upright[::-1])
    subprocess.run([REPOSITORY / ".venv-readers/bin/python", "-c", TENSORFLOW, path], check=True)
    gaps = np.abs(messages.for_openvla(upright[None])[0].astype(int) - np.load(path))
    assert gaps.max() <= 1
    assert gaps.mean() < 0.01


def test_a_start_does_not_depend_on_what_ran_before_and_a_saved_state_goes_on():
    first, second = (TASKS.get(LIGHT).make(protocol="openpi") for _ in range(2))
    first.reset(1)
    first.step(np.ones(7))
    np.testing.assert_equal(first.reset(3), second.reset(3))
    for step in range(4):
        state, outcome = first.get_state(), first.step(actions_of(step))
        second.set_state(state)
        np.testing.assert_equal(second.step(actions_of(step)), outcome)


def test_the_manuals_example_runs(capsys):
    (example,) = examples("python libero")
    exec(*example.values)
    assert capsys.readouterr().out.startswith("(256, 256, 3)")


def test_it_asks_nothing_and_needs_no_opengl_torch_or_home(tmp_path):
    script = f"""
import json, sys
sys.modules["OpenGL"] = sys.modules["torch"] = None
import rollbook
from gymnasium.utils.env_checker import check_env
with rollbook.make_env("{LIGHT}", "agentview", 32) as env:
    check_env(env, skip_render_check=True)
    shape = env.reset(options={{"init_state": 49}})[0]["agentview"].shape
print(json.dumps([shape, "libGL" in open("/proc/self/maps").read()]))
"""
    variables = os.environ | {"MUJOCO_GL": "disabled", "HOME": str(tmp_path / "home")}
    variables["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))  # noqa: PTH111
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    ended = subprocess.run([sys.executable, "-Wignore", "-c", script], env=variables, **options)
    assert ended.stderr == ""
    assert json.loads(ended.stdout) == [[32, 32, 3], False]
    assert not (tmp_path / "home").exists()
