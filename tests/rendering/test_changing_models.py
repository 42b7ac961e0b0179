"""A task that changes its model is drawn as that model is, wherever pictures are taken."""

import copy
from contextlib import closing

import av
import gymnasium as gym
import mujoco
import numpy as np
import pytest

import rollbook
from rollbook import RenderConfig
from rollbook.core.tables import read_csv
from rollbook.rendering.opengl import create_context
from rollbook.sim import cameras as cameras_module
from rollbook.sim.cameras import Cameras
from rollbook.suites.gymnasium.simulator import GymSimulator
from tests.extending.conftest import forgetful  # noqa: F401
from tests.rendering.cpu.scenes import FLOOR, SUN, model_of, psnr

pytestmark = pytest.mark.usefixtures("opengl")

SIZE, STEPS = (48, 64), 3
# The spot casts no shadow, since OpenGL would speckle the floor below it with shadow acne.
WORLD = f"""{SUN}{FLOOR}
<light name="spot" pos="-1 -.5 1.5" dir="1 .5 -1.5" diffuse=".7 .5 .3" exponent="0"
  castshadow="false"/>
<geom name="wedge" type="mesh" mesh="wedge" pos="-.7 0 -.2" material="cube"/>
<geom type="hfield" hfield="hills" pos=".7 0 -.2"/>
<site name="mark" pos="-.3 -.3 0" size=".1" rgba="1 0 0 1"/>
<body name="ball"><joint type="slide" axis="1 0 0"/><geom name="ball" size=".2 .3 .1"/></body>
"""
ASSETS = '<hfield name="hills" nrow="2" ncol="2" size=".3 .3 .5 .1"/>'
SMALL_SHADOWS = '<visual><quality shadowsize="512"/></visual>'


def build(more=""):
    return model_of(more + WORLD, ASSETS, SMALL_SHADOWS)


def put(field, index, value):
    def change(model, amount):
        getattr(model, field)[index] = value(amount)

    return change


def new_model(model, amount):
    box = '<body name="box{}" pos="{} .4 .3"><geom type="box" size=".1 .1 {}"/></body>'
    return build("".join(box.format(n, n / 3, amount / 3) for n in range(1 + int(3 * amount))))


CHANGES = {
    "light colour": put("light_diffuse", 0, lambda a: a),
    "light direction": put("light_dir", 0, lambda a: (2 * a - 1, 0.5, -0.7)),
    "light cone": put("light_cutoff", 1, lambda a: 60 * a),
    "light off": put("light_active", 0, lambda a: a > 0.5),
    "headlight": lambda model, a: model.vis.headlight.ambient.fill(a / 2),
    "angle of view": put("cam_fovy", 0, lambda a: 40 + 50 * a),
    "camera place": put("cam_pos", 0, lambda a: (a - 0.5, -1.2, 0.4)),
    "colour": put("geom_rgba", -1, lambda a: (a, 1 - a, 0, 1)),
    "size": put("geom_size", -1, lambda a: 0.1 + a / 4),
    "shape": put("geom_type", -1, lambda a: 2 if a > 0.5 else 6),
    "group": put("geom_group", -1, lambda a: 4 * (a > 0.5)),
    "site": put("site_size", 0, lambda a: 0.05 + a / 5),
    "floor size": put("geom_size", 0, lambda a: (0.5 + a, 0.5 + a, 0.1)),
    "material": put("geom_matid", 0, lambda a: 2 * (a > 0.5)),
    "emission": put("mat_emission", 0, lambda a: a),
    "other texture": put("mat_texid", (0, 1), lambda a: 1 + (a > 0.5)),
    "repeats": put("mat_texrepeat", 0, lambda a: 1 + 5 * a),
    "texels": put("tex_data", np.s_[::3], lambda a: int(255 * a)),
    "heights": put("hfield_data", 3, lambda a: a),
    "vertices": put("mesh_vert", 0, lambda a: (-a / 2, -a / 2, -a / 2)),
    "near plane": lambda model, a: setattr(model.vis.map, "znear", 0.01 + a * 0.55),
    "new model": new_model,
}


class Randomised(gym.Env):
    """Changes its model at each reset, and again at its second step."""

    observation_space = gym.spaces.Box(-9, 9, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, *changes):
        self.changes, self.model = changes, build()
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.amount = 0, self.np_random.uniform(0.05, 0.3) + 0.65 * (seed % 2)
        self.change(self.amount)
        return np.float32([self.amount]), {}

    def change(self, amount):
        for change in self.changes:
            self.model = change(self.model, amount) or self.model
        self.data = mujoco.MjData(self.model)

    def step(self, action):
        self.steps += 1
        if self.steps == 2:
            self.change(1 - self.amount)
        self.data.qpos[0] = self.steps / 10
        return np.float32([self.amount]), 0.0, False, False, {"success": self.steps == STEPS}


def stock_picture(env, size=SIZE):
    """Draw with a new OpenGL context, which has therefore seen only the present model."""
    model, data = copy.copy(env.model), copy.copy(env.data)
    mujoco.mj_forward(model, data)
    with pytest.MonkeyPatch.context() as patch:
        make = lambda width, height: create_context(width, height, 1)  # noqa: E731
        patch.setattr("mujoco.gl_context.GLContext", make, raising=False)
        with mujoco.Renderer(model, *size) as renderer:
            renderer.update_scene(data, "corner")
            return renderer.render()


def simulator_of(env):
    return GymSimulator("randomised", lambda: env, None, None, None, None)


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGES)
def test_each_field_shows_as_it_was_when_the_shot_was_taken(name):
    simulator = simulator_of(env := Randomised(CHANGES[name]))
    views = (RenderConfig(cameras="corner", size=SIZE, backend=each) for each in ("cpu", "mujoco"))
    cpu, opengl = (Cameras(simulator, view) for view in views)
    with closing(cpu), closing(opengl), rollbook.Renderer(env.model, *SIZE) as stand_in:
        shots, wanted = [], []
        for seed in (0, 1):
            simulator.reset(seed)
            shots.append(cpu.shoot(simulator))
            wanted.append(stock_picture(env))
            if stand_in.model is env.model:
                mujoco.mj_forward(env.model, env.data)
                stand_in.update_scene(env.data, "corner")
                assert psnr(stand_in.render(), wanted[-1]) > 36
        assert psnr(*wanted) < 33
        np.testing.assert_array_equal(opengl.draw(shots)["corner"], wanted)
        assert min(map(psnr, cpu.draw(shots)["corner"], wanted)) > 36


MIXED = [CHANGES[name] for name in ("new model", "light colour", "texels", "angle of view")]


def stock_episode(seed, size=SIZE):
    (env := Randomised(*MIXED)).reset(seed=seed)
    return [stock_picture(env, size)] + [
        env.step(0) and stock_picture(env, size) for _ in range(STEPS)
    ]


@pytest.fixture
def _task():
    rollbook.register_task("randomised", make=lambda: Randomised(*MIXED), expert=lambda _: [0.5])


@pytest.mark.usefixtures("_task")
def test_stored_frames_and_those_drawn_on_demand_are_each_steps_own(monkeypatch):
    rollbook.collect("randomised", "episodes", rollbook.CollectConfig(episodes=2))
    rollbook.render("episodes", "stored", RenderConfig(cameras="corner", size=SIZE), workers=2)
    monkeypatch.setattr(cameras_module, "_MOST_MODEL_BYTES", 0)  # a batch ends at each change
    rollbook.render(
        "episodes", "lazy", RenderConfig(cameras="corner", size=SIZE, frames="on_demand")
    )
    stored, lazy = rollbook.Store("stored"), rollbook.Store("lazy")
    for index in (1, 0):
        frames = stored.frames(index, "corner")
        assert min(map(psnr, frames, stock_episode(stored.episode_without_images(index).seed))) > 36
        np.testing.assert_array_equal(lazy.frames(index, "corner"), frames)


@pytest.mark.usefixtures("_task")
@pytest.mark.slow
def test_a_policy_and_a_video_see_each_episodes_own_model(tmp_path):
    seen = []

    class Watching:
        def reset(self, task):
            pass

        def act(self, observations):
            seen.append(observations["corner"])
            return np.zeros((len(seen[-1]), 1))

    view = RenderConfig(cameras="corner", size=SIZE)
    config = rollbook.EvaluateConfig(episodes=2, videos=2, render=view)
    rollbook.evaluate_policy(Watching(), "randomised", config, out="scores")
    rows = read_csv(tmp_path / "scores/episodes.csv")
    for number, row in enumerate(rows):
        assert min(map(psnr, np.array(seen)[:, number], stock_episode(row["seed"]))) > 36
    with av.open(f"scores/{rows[1]['video']}") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    wanted = stock_episode(rows[1]["seed"], (256, 256))
    assert min(map(psnr, frames, wanted)) > 25 > psnr(frames[0], wanted[2])


def test_a_look_starts_from_each_episodes_colours():
    simulator = simulator_of(Randomised(CHANGES["colour"]))
    view = RenderConfig(cameras="corner", size=SIZE, look={"colours": 0.1})
    with closing(Cameras(simulator, view)) as cameras:
        shots = [simulator.reset(seed) and cameras.shoot(simulator) for seed in (0, 1)]
        green, red = cameras.draw(shots)["corner"][:, 24, 32].astype(int)
    assert green[1] > 1.5 * green[0]
    assert red[0] > 1.5 * red[1]


def test_a_new_models_bodies_are_labelled_by_name_and_unknown_ones_are_refused():
    hidden = '<body name="spare" pos="0 -9 0"><geom size=".1"/></body>'
    env = Randomised(lambda model, amount: build(hidden) if amount < 0.5 else new_model(0, 0.1))
    simulator = simulator_of(env)
    view = RenderConfig(cameras="corner", size=SIZE, modalities=["segmentation"])
    with closing(Cameras(simulator, view)) as cameras:
        simulator.reset(0)
        body = cameras.draw([cameras.shoot(simulator)])["corner_segmentation"][0, 24, 32]
        assert (env.model.body("ball").id, body) == (2, 1)
        assert cameras.fields["corner_segmentation"].labels[body] == "ball"
        simulator.reset(1)
        with pytest.raises(rollbook.UsageError, match="no label for box0"):
            cameras.draw([cameras.shoot(simulator)])


def test_a_new_model_without_the_camera_is_refused():
    bare = "<mujoco><worldbody><geom size='1'/></worldbody></mujoco>"
    simulator = simulator_of(Randomised(lambda *_: mujoco.MjModel.from_xml_string(bare)))
    simulator.reset(0)
    with closing(Cameras(simulator, RenderConfig(cameras="corner", size=8))) as cameras:
        shot = cameras.shoot(simulator)
        with pytest.raises(rollbook.UsageError, match="lacks the camera corner"):
            cameras.draw([shot])
