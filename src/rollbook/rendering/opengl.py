"""Find a way to OpenGL without a screen."""

import functools
import importlib
import os
import subprocess
import sys
from typing import Any

from rollbook.core.errors import RollbookError
from rollbook.core.gpus import EGL_DEVICE, egl_device

_PLATFORMS = ("cgl",) if sys.platform == "darwin" else ("egl", "osmesa")
_PROBE = """
import importlib, sys
context = importlib.import_module("mujoco." + sys.argv[1]).GLContext(8, 8)
context.make_current()
from OpenGL import GL
print(GL.glGetString(GL.GL_RENDERER).decode())
context.free()
"""


@functools.cache
def find_opengl() -> tuple[str, str]:
    """Name the first platform that works and the device behind it.

    EGL comes first, since it is the one that reaches a GPU. `MUJOCO_GL` overrides the choice;
    the command line hands it on as `ROLLBOOK_GL`.
    """
    wanted = (os.environ.get("ROLLBOOK_GL") or os.environ.get("MUJOCO_GL", "")).strip().lower()
    failures = []
    platforms = [wanted] if wanted in _PLATFORMS else _PLATFORMS
    for platform, device in (
        (p, d) for p in platforms for d in (_devices() if p == "egl" else [{}])
    ):
        # In a process of its own: PyOpenGL binds to one platform for good, and drivers crash.
        environment = {k: v for k, v in os.environ.items() if k != "PYOPENGL_PLATFORM"}
        probe = subprocess.run(
            [sys.executable, "-c", _PROBE, platform],
            env=environment | device | {"MUJOCO_GL": platform},
            capture_output=True,
            text=True,
            check=False,
        )
        if probe.returncode == 0:
            os.environ.update(device)
            return platform, probe.stdout.strip()
        failures.append(f"{platform}: {probe.stderr.strip().rpartition(chr(10))[2] or 'crashed'}")
    raise RollbookError(
        f"the mujoco back end needs OpenGL, and none works here ({'; '.join(failures)}). "
        "Install EGL (Debian: libegl1 libopengl0 libgl1 libgl1-mesa-dri; conda-forge: mesalib "
        "libopengl libgl) or OSMesa (Debian: libosmesa6), or use `backend: cpu`"
    )


def _devices() -> list[dict[str, str]]:
    """List the ways to choose EGL's device, the job's own GPU first: EGL takes the machine's first.

    A driver that cannot match its devices with CUDA's may follow CUDA's number, or SLURM's where
    that hides the other GPUs. The wrong one then does not start.
    """
    if EGL_DEVICE in os.environ:
        return [{}]
    names = ("CUDA_VISIBLE_DEVICES", "SLURM_STEP_GPUS", "SLURM_JOB_GPUS")
    firsts = (os.environ.get(name, "").partition(",")[0].strip() for name in names)
    own = dict.fromkeys(filter(str.isdecimal, [egl_device() or "", *firsts]))
    return [*({EGL_DEVICE: number} for number in own), {}]


def create_context(width: int, height: int, threads: int) -> Any:
    """Make an OpenGL context. A software driver gets `threads` threads."""
    platform, _ = find_opengl()
    os.environ.setdefault("LP_NUM_THREADS", str(threads))
    if platform != "cgl":
        os.environ["PYOPENGL_PLATFORM"] = platform
    return importlib.import_module(f"mujoco.{platform}").GLContext(width, height)
