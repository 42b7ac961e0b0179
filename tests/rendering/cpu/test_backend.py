import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

from rollbook.core.errors import UsageError
from rollbook.kernels import compiler
from rollbook.rendering import lister
from rollbook.rendering.cpu import lighting, raster, shading, textures
from rollbook.suites.metaworld.simulator import MetaWorld
from tests.folders import REPOSITORY
from tests.rendering.cpu.scenes import FLOOR, draw, model_of, pose_of, psnr

CAMERAS = ("corner2", "gripperPOV")


@pytest.fixture(scope="module")
def window():
    """A model, and poses from two episodes between which its fixed shapes move."""
    simulator = MetaWorld("window-open-v3")
    poses = []
    for seed in (0, 1):
        simulator.reset(seed)
        for step in range(60):
            if step % 20 == 0:
                poses.append(simulator.pose("correct"))
            simulator.step(simulator.expert_action())
    return simulator.model, poses


def test_a_frame_depends_neither_on_threads_nor_on_earlier_frames(window):
    model, poses = window
    frames = draw(model, poses, cameras=CAMERAS)
    np.testing.assert_array_equal(draw(model, poses, workers=3, cameras=CAMERAS), frames)
    np.testing.assert_array_equal(draw(model, poses[::-1], cameras=CAMERAS)[:, ::-1], frames)


def test_a_backdrop_gives_the_picture_that_drawing_everything_gives(window, monkeypatch):
    with_backdrop = draw(*window, cameras="corner2")
    monkeypatch.setattr(lister, "is_fixed_body", lambda *_: False)
    assert psnr(draw(*window, cameras="corner2"), with_backdrop) > 65


@pytest.mark.parametrize("size", [1, (3, 9), (200, 2)])
def test_the_smallest_sizes_draw(window, size, opengl):
    model, poses = window
    stock = draw(model, poses[:1], cameras=CAMERAS, size=size, backend="mujoco")
    assert psnr(draw(model, poses[:1], cameras=CAMERAS, size=size), stock) > 25


def test_what_cannot_be_drawn_is_named():
    model = model_of('<flexcomp name="f" type="grid" count="2 2 1" dim="2" spacing=".1 .1 .1"/>')
    with pytest.raises(UsageError, match=r"a flex; use `backend: mujoco`"):
        draw(model, [pose_of(model)])


def test_each_kernel_has_one_signature_as_its_cache_needs(window):
    draw(*window, cameras=CAMERAS)
    model = model_of(FLOOR)
    draw(model, [pose_of(model)], size=1, quality="fast")
    kernels = {
        value
        for module in (lighting, raster, shading, textures)
        for value in vars(module).values()
        if isinstance(value, Dispatcher) and not value.targetoptions.get("forceinline")
    }
    assert len(kernels) > 10
    assert {len(each.signatures) for each in kernels} == {1}


def test_a_kernel_runs_although_its_cache_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(compiler, "cache_folder", lambda _: tmp_path / "file/cache")
    assert compiler.kernel(lambda number: number + 1)(1) == 2


def test_rendering_loads_no_opengl_even_if_mujoco_gl_names_one(episodes, tmp_path):
    script = """
import atexit
atexit.register(lambda: print(open("/proc/self/maps").read()))
from rollbook.cli.app import main
main()
"""
    arguments = ["render", episodes, "--size", "16", "--out", tmp_path / "out"]
    loaded = subprocess.check_output(
        [sys.executable, "-c", script, *arguments], env=os.environ | {"MUJOCO_GL": "egl"}, text=True
    )
    assert "libmujoco" in loaded
    assert not [name for name in ("libGL", "libEGL", "libOpenGL", "libOSMesa") if name in loaded]


@pytest.mark.slow
def test_parallel_jobs_share_an_empty_cache_and_a_later_job_compiles_nothing(episodes, tmp_path):
    def start(name, **variables):
        command = ["rollbook", "render", episodes, "--size", "16", "--out", tmp_path / name]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        return subprocess.Popen([sys.executable, "-m", *command], env=environment)

    def cache():
        return {path: path.stat().st_ino for path in (tmp_path / "cache").rglob("*.nb?")}

    assert [job.wait() for job in [start("a"), start("b")]] == [0, 0]
    before = cache()
    shutil.copytree(REPOSITORY / "src", tmp_path / "another copy")
    assert start("c", PYTHONPATH=str(tmp_path / "another copy")).wait() == 0
    assert before
    assert cache() == before
    assert len({next(tmp_path.glob(f"{name}/manifest-*")).read_text() for name in "abc"}) == 1
