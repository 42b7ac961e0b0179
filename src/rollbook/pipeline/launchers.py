"""Which jobs of a local run share a launcher, and what each launcher imports for them."""

import atexit
import os
import secrets
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from rollbook.core import launching
from rollbook.pipeline.job import Job

_COMMON = ("rollbook.pipeline.building", "rollbook.sim.validate", "imagecodecs", "cv2")
_PLAYING = (
    *_COMMON,
    "rollbook.suites.metaworld.simulator",
    "rollbook.sim.collect",
    "rollbook.sim.render",
)
# Several, since all that a launcher has imported counts towards each of its jobs' memory.
_IMPORTS = {
    "simulating": _PLAYING,
    "drawing": (*_PLAYING, "rollbook.rendering.cpu.backend:load_kernels"),
    "converting": (*_COMMON, "rollbook.data.replay.build", "rollbook.data.formats.rlds.export"),
    "reporting": (*_COMMON, "rollbook.reports.data_page", "matplotlib.backends.backend_svg"),
    "learning": (*_COMMON, "rollbook.agents.bc.train", "rollbook.agents.scoring"),
}
_ONE_THREAD = ("OMP", "OPENBLAS", "MKL")  # as Snakemake sets them for a job of one thread


def family_of(job: Job) -> str | None:
    """A job with a user's code gets a fresh Python, since that code may set what imports read."""
    stage = job.stage.removesuffix("_part")
    if job.plugins or job.conda or job.runs_commands:
        return None
    if stage.startswith(("train", "evaluate", "rollouts", "record", "meta_test")):
        return "learning"
    if stage.endswith(("_page", "report")):
        return "reporting"
    is_playing = "metaworld" in job.simulators and not (stage == "validate" and job.inputs[1:])
    return ("drawing" if stage == "render" else "simulating") if is_playing else "converting"


def start_launchers(jobs: Iterable[Job]) -> None:
    """Start one for each family of several jobs. They end with this process."""
    if sys.platform != "linux":
        return
    os.environ[launching.RUN] = run = secrets.token_hex(16)
    environment = os.environ | {f"{name}_NUM_THREADS": "1" for name in _ONE_THREAD}
    for family, count in Counter(map(family_of, jobs)).items():
        if family and count > 1:
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(launching.address(run, family))
                listener.listen(1024)
                command = [
                    sys.executable,
                    "-m",
                    "rollbook",
                    "launcher",
                    str(listener.fileno()),
                    *_IMPORTS[family],
                ]
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=environment,
                    pass_fds=[listener.fileno()],
                )
            atexit.register(_end, process)


def _end(process: subprocess.Popen[bytes]) -> None:
    """Wait for it, so that `time` counts its jobs, unless one is still running."""
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=1)
