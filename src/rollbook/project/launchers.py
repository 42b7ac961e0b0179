"""Which jobs of a local run share a launcher, and what each launcher imports for them."""

import atexit
import os
import secrets
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from rollbook.project import launching
from rollbook.stages.job import Job

_COMMON = ("rollbook.project.building", "rollbook.sim.validate", "imagecodecs")
_PLAYING = (*_COMMON, "rollbook.sim.collect", "rollbook.sim.render")
# Several, since all that a launcher has imported counts towards each of its jobs' memory.
_IMPORTS = {
    "simulation": _PLAYING,
    "rendering": (*_PLAYING, "rollbook.rendering.cpu.backend:load_kernels"),
    "data": (*_COMMON, "rollbook.replay.build", "rollbook.data.formats.rlds.export"),
    "pages": (*_COMMON, "rollbook.reports.data_page", "matplotlib.backends.backend_svg"),
    "learning": (*_COMMON, "rollbook.agents.bc.train", "rollbook.agents.training"),
}
_ONE_THREAD = ("OMP", "OPENBLAS", "MKL")  # as Snakemake sets them for a job of one thread


def family_of(job: Job) -> str | None:
    """Name a job's launcher. A user's code gets none, since it may set what imports read."""
    return None if job.plugins or job.conda or job.runs_commands else job.stage.imports(job)


def start_launchers(jobs: Sequence[Job]) -> None:
    """Start one for each family of several jobs. They end with this process."""
    if sys.platform != "linux":
        return
    os.environ[launching.RUN] = run = secrets.token_hex(16)
    environment = os.environ | {f"{name}_NUM_THREADS": "1" for name in _ONE_THREAD}
    for family, count in Counter(map(family_of, jobs)).items():
        if family and count > 1:
            # A simulator's package has the name of its module.
            own = (job for job in jobs if family_of(job) == family)
            simulators = sorted({name.replace("-", "_") for job in own for name in job.simulators})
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
                    *(simulators if family in ("simulation", "rendering") else ()),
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
