import ctypes.util
import os
import subprocess
import sys

import pytest

import rollbook
from tests.folders import contents

# In a process of its own, since a process is bound to the first OpenGL platform that it loads.
COMPARE_WITH_STOCK = """
import numpy as np
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer
from rollbook.suites.metaworld.tasks import CAMERAS
from rollbook.suites.metaworld.simulator import MetaWorld
from rollbook.rendering.config import RenderConfig
from rollbook.rendering.renderer import make_renderer

simulator = MetaWorld("door-lock-v3")
simulator.reset(0)
simulator.step(simulator.expert_action())
config = RenderConfig(cameras=CAMERAS, size=(48, 64), backend="mujoco")
renderer = make_renderer(simulator.model, config)
ours = renderer.draw([simulator.pose("upstream")])
renderer.close()
stock = MujocoRenderer(simulator.model, simulator.data, width=64, height=48)
for stock.camera_id, camera in enumerate(CAMERAS):
    print(np.array_equal(stock.render("rgb_array"), ours[camera][0]))
stock.close()
"""


@pytest.mark.parametrize("platform", ["egl", "osmesa"])
@pytest.mark.slow
@pytest.mark.slow
def test_every_camera_gives_the_pixels_of_the_stock_renderer(platform):
    library = {"egl": "EGL", "osmesa": "OSMesa"}[platform]
    if not ctypes.util.find_library(library) and "CI" not in os.environ:
        pytest.skip(f"lib{library} is not installed")
    environment = {k: v for k, v in os.environ.items() if k != "PYOPENGL_PLATFORM"}
    result = subprocess.run(
        [sys.executable, "-c", COMPARE_WITH_STOCK],
        env=environment | {"MUJOCO_GL": platform},
        capture_output=True,
        text=True,
    )
    assert result.stdout.split() == ["True"] * 7, result.stderr


@pytest.mark.slow
def test_a_store_from_the_mujoco_back_end_is_valid_and_repeats(opengl, tmp_path):
    rollbook.collect("coffee-button-v3", tmp_path / "e", rollbook.CollectConfig(episodes=1))
    options = "--backend mujoco --quality fast --cameras gripperPOV --size 32"
    for workers in "12":
        line = f"rollbook render e {options} --workers {workers} --out {workers}"
        environment = {k: v for k, v in os.environ.items() if k != "LP_NUM_THREADS"}
        subprocess.run([sys.executable, "-m", *line.split()], cwd=tmp_path, env=environment)
    assert rollbook.validate(tmp_path / "1").ok
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_egl_takes_the_first_of_the_jobs_gpus_that_starts(opengl):
    script = """
import os
from rollbook.rendering.opengl import find_opengl
print(find_opengl()[0], os.environ["MUJOCO_EGL_DEVICE_ID"])
"""
    job = {"CUDA_VISIBLE_DEVICES": "99", "SLURM_JOB_GPUS": "0,1", "MUJOCO_GL": "egl"}
    found = subprocess.check_output([sys.executable, "-c", script], env=os.environ | job, text=True)
    assert found.split() == ["egl", "0"]
