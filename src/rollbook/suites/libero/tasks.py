"""LIBERO's 130 tasks and its protocols, without importing it."""

from functools import partial
from typing import Any

from rollbook.core.errors import explain_missing_dependency
from rollbook.core.registry import PROTOCOLS, RECORDINGS, register_suite, resolve
from rollbook.core.task import Simulator, Task
from rollbook.suites.libero import protocols
from rollbook.suites.libero.assets import users_assets
from rollbook.suites.libero.benchmark import PROBLEMS, SIZES, Instructions, Problem
from rollbook.suites.robosuite.tasks import ROBOT_PREFIX, USUAL_CAMERAS

PACKAGES = ("hf-libero", "bddl", "robosuite", "mujoco")


def register() -> None:
    """Add the tasks, their suites and protocols, and the reader of LIBERO's demonstrations."""
    for suite in SIZES:
        tasks = (
            Task(
                problem.task,
                partial(_simulator, problem),
                Instructions(problem),
                packages=PACKAGES,
                tier=f"libero-{suite}",
                usual_cameras=USUAL_CAMERAS,
                robot_prefix=ROBOT_PREFIX,
                assets=users_assets,
            )
            for problem in PROBLEMS
            if problem.suite == suite
        )
        register_suite(f"libero-{suite}", tasks)
    register_suite("LIBERO", [problem.task for problem in PROBLEMS if problem.suite != "90"])
    for name, protocol in protocols.PROTOCOLS.items():
        PROTOCOLS.add(name, protocol)
    RECORDINGS.add("libero", f"{__package__}.recordings:read_recording")


def _simulator(problem: Problem, /, **options: Any) -> Simulator:
    with explain_missing_dependency():
        make = resolve(f"{__package__}.simulator:Libero")
    simulator: Simulator = make(problem, **options)
    return simulator
