"""Which jobs of a local run share a launcher, and what each launcher imports for them."""

import atexit
import json
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from rollbook.project import launching
from rollbook.stages.job import Job

_SIMULATING = ("rollbook.sim.collect", "rollbook.sim.render")
_AGENTS = (*_SIMULATING, "rollbook.agents.training", "rollbook.agents.scoring")
# Several, since all that a launcher has imported counts towards each of its jobs' memory.
_IMPORTS = {
    "simulation": _SIMULATING,
    "rendering": _SIMULATING,
    "data": ("rollbook.replay.build", "rollbook.data.formats.rlds.export"),
    "pages": ("rollbook.reports.data_page", "matplotlib.backends.backend_svg"),
    "playing": _AGENTS,
    "learning": (*_AGENTS, "rollbook.agents.bc.train"),
}
_KERNELS = "rollbook.rendering.cpu.backend:load_kernels"
_ONE_THREAD = ("OMP", "OPENBLAS", "MKL")  # as Snakemake sets them for a job of one thread


def family_of(job: Job) -> str | None:
    """Name a job's launcher, unless it runs in an environment of its own."""
    return None if job.conda or job.runs_commands else job.stage.imports(job)


def start_launchers(jobs: Sequence[Job], options: Sequence[str]) -> None:
    """Start one for each family among `jobs`. They end with this process.

    They are forks of one process, which has read the parameters that these `options` name.
    """
    families = dict.fromkeys(filter(None, map(family_of, jobs)))
    if sys.platform != "linux" or len(jobs) < 2 or not families:
        return
    os.environ[launching.RUN] = run = secrets.token_hex(16)
    with ExitStack() as stack:
        imports = {}
        for family in families:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(launching.address(run, family))
            listener.listen(1024)
            own = [job for job in jobs if family_of(job) == family]
            imports[listener.fileno()] = _imports_for(family, own)
        process = subprocess.Popen(
            [sys.executable, "-m", "rollbook", "launcher", json.dumps([imports, options])],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {f"{name}_NUM_THREADS": "1" for name in _ONE_THREAD},
            pass_fds=list(imports),
        )
    atexit.register(_end, process)


def _imports_for(family: str, jobs: Sequence[Job]) -> list[str]:
    """A simulator's package has the name of its module."""
    simulators = sorted({name.replace("-", "_") for job in jobs for name in job.simulators})
    kernels = [_KERNELS] if family == "rendering" and "mujoco" in simulators else []
    return [
        *_IMPORTS[family],
        *kernels,
        *(simulators if family in ("simulation", "rendering") else ()),
    ]


def _end(process: subprocess.Popen[bytes]) -> None:
    """Wait for it, so that `time` counts its jobs, unless one is still running."""
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=1)
