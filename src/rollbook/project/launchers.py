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

# Each family's launcher has its own modules and those of the families before it, and no more, since
# all that it has imported counts towards each of its jobs' memory. A `:function` is also called.
_SHARED = {
    "data": (
        "rollbook.sim.validate",
        "rollbook.core.processes",
        "rollbook.project.devices",
        "imagecodecs",
        "PIL.Image",
    ),
    "simulation": ("rollbook.sim.collect", "rollbook.sim.render"),
    "rendering": (),
    "playing": ("rollbook.agents.training", "rollbook.agents.scoring", "rollbook.data.formats.mp4"),
    "learning": (),
    "pages": (
        "rollbook.reports.data_page",
        "rollbook.reports.agent_page",
        "rollbook.reports.pages:compile_shared_templates",
    ),
}
# What a family's launcher alone imports, at its first job, if it has several.
_OWN = {
    "data": ("rollbook.replay.build", "rollbook.data.formats.rlds.export"),
    "rendering": ("rollbook.rendering.cpu.backend:load_kernels",),
    "learning": ("rollbook.agents.bc.train", "torch._dynamo"),  # which every optimiser imports
    "pages": ("matplotlib.backends.backend_svg", "scipy.special"),
}
_ONE_THREAD = ("OMP", "OPENBLAS", "MKL")  # as Snakemake sets them for a job of one thread


def family_of(job: Job) -> str | None:
    """Name a job's launcher, unless it runs in an environment of its own."""
    return None if job.conda else job.stage.imports(job)


def start_launchers(jobs: Sequence[Job], options: Sequence[str]) -> None:
    """Start one for each family among `jobs`. They end with this process.

    They are forks of one process, which has read the parameters that these `options` name.
    """
    families = set(map(family_of, jobs)) - {None}
    if sys.platform != "linux" or len(jobs) < 2 or not families:
        return
    os.environ[launching.RUN] = run = secrets.token_hex(16)
    with ExitStack() as stack:
        launchers, shared = [], list[str]()
        for family, modules in _SHARED.items():
            shared += modules
            if own := [job for job in jobs if family_of(job) == family]:
                listener = stack.enter_context(socket.socket(socket.AF_UNIX))
                listener.bind(launching.address(run, family))
                listener.listen(1024)
                launchers.append((listener.fileno(), shared, _own_imports(family, own)))
                shared = []
        process = subprocess.Popen(
            [sys.executable, "-m", "rollbook", "launcher", json.dumps([launchers, options])],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {f"{name}_NUM_THREADS": "1" for name in _ONE_THREAD},
            pass_fds=[descriptor for descriptor, *_ in launchers],
        )
    atexit.register(_end, process)


def _own_imports(family: str, jobs: Sequence[Job]) -> list[str]:
    """A simulator's package has the name of its module."""
    simulators = sorted({name.replace("-", "_") for job in jobs for name in job.simulators})
    plays = family in ("simulation", "rendering")
    return [*_OWN.get(family, ()), *(simulators if plays else ())] if len(jobs) > 1 else []


def _end(process: subprocess.Popen[bytes]) -> None:
    """Wait for it, so that `time` counts its jobs, unless one is still running."""
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=1)
