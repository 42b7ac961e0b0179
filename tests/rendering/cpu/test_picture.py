"""The cpu back end against MuJoCo's own renderer."""

import numpy as np
import pytest

from rollbook.suites.metaworld.simulator import MetaWorld
from rollbook.suites.metaworld.tasks import CAMERAS
from tests.rendering.cpu.scenes import FLOOR, SUN, draw, model_of, pose_of, psnr

pytestmark = pytest.mark.usefixtures("opengl")

TILTED = 'euler="20 30 40" rgba=".3 .8 .4 1"'
FEATURES = {
    "sphere": '<geom type="sphere" size=".25"/>',
    "ellipsoid": f'<geom type="ellipsoid" size=".3 .1 .2" {TILTED}/>',
    "capsule": f'<geom type="capsule" size=".1 .2" {TILTED}/>',
    "cylinder": f'<geom type="cylinder" size=".15 .2" {TILTED}/>',
    "mesh": f'<geom type="mesh" mesh="wedge" {TILTED}/>',
    "site": '<site size=".03" rgba="1 0 0 1"/>',
    "cube texture": '<geom type="box" size=".2 .15 .1" euler="20 30 40" material="cube"/>',
    "flat texture": '<geom type="box" size=".2 .2 .1" euler="40 0 20" material="uniform"/>',
    "moving body": f'<body><freejoint/><geom type="box" size=".2 .1 .1" {TILTED}/></body>',
    "transparency": (
        '<geom type="box" size=".3 .02 .2" rgba="1 0 0 .4"/>'
        '<geom size=".2" pos=".2 .3 0" rgba="0 1 0 .6"/>'
    ),
    "near plane": '<geom type="box" size=".01 .5 .1" pos=".03 -1 .35" material="cube"/>',
}


@pytest.mark.parametrize("feature", FEATURES)
def test_a_feature_is_drawn_as_mujoco_draws_it(feature):
    model, bare = model_of(SUN + FLOOR + FEATURES[feature]), model_of(SUN + FLOOR)
    stock = draw(model, [pose_of(model)], backend="mujoco")
    ours, without = draw(model, [pose_of(model)]), draw(bare, [pose_of(bare)])
    assert psnr(ours, stock) > 35
    # Its own pixels, with its shadow and its reflection.
    changed = np.abs(stock.astype(int) - without).max(axis=-1) > 20
    assert changed.sum() > 5
    assert psnr(ours[changed], stock[changed]) > psnr(without[changed], stock[changed]) + 15


@pytest.mark.parametrize(("task", "size"), [("window-open-v3", 256), ("hammer-v3", (75, 131))])
def test_every_camera_of_a_task_matches(task, size):
    simulator = MetaWorld(task)
    simulator.reset(0)
    for _ in range(40):
        simulator.step(simulator.expert_action())
    poses = [simulator.pose("correct")]
    ours, stock = (
        draw(simulator.model, poses, cameras=CAMERAS, size=size, backend=backend)
        for backend in ("cpu", "mujoco")
    )
    assert min(map(psnr, ours, stock)) > 35


def test_fast_quality_leaves_out_the_reflection_in_both_back_ends():
    model = model_of(SUN + FLOOR + FEATURES["sphere"])
    poses = [pose_of(model)]
    fast = draw(model, poses, quality="fast")
    assert psnr(fast, draw(model, poses, quality="fast", backend="mujoco")) > 35
    assert psnr(fast, draw(model, poses)) < 35
