"""Check that this machine can run the pipeline."""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from rollbook.core.errors import RollbookError
from rollbook.core.machine import usable_cpus, usable_memory_mb
from rollbook.core.registry import TASKS
from rollbook.core.task import Task
from rollbook.project.params import PARAMS_FILE, load_params
from rollbook.project.plan import Plan


class Diagnosis(NamedTuple):
    """The result of one probe."""

    check: str
    state: Literal["ok", "warning", "error"]
    detail: str


def examine() -> list[Diagnosis]:
    """Run every probe. What only some uses need is a warning when it fails."""
    probes: list[tuple[str, Callable[[], str], bool]] = [
        ("machine", _machine, True),
        ("simulator", _simulator, True),
        ("renderer", _renderer, True),
        ("opengl", _opengl, False),
        ("torch", _torch, True),
        ("snakemake", lambda: metadata.version("snakemake"), True),
        ("dvc", _dvc, False),
    ]
    if PARAMS_FILE.exists():
        probes.append(("params", lambda: f"{len(Plan(load_params()).jobs)} jobs planned", True))
    return [_probe(*probe) for probe in probes]


def _probe(name: str, probe: Callable[[], str], is_needed: bool) -> Diagnosis:
    try:
        return Diagnosis(name, "ok", probe())
    except Exception as error:  # a broken install can raise anything
        return Diagnosis(name, "error" if is_needed else "warning", str(error))


def _machine() -> str:
    return (
        f"Python {sys.version.split()[0]}, {usable_cpus()} cores, "
        f"{usable_memory_mb() / 1000:.0f} GB of memory, "
        f"{shutil.disk_usage(Path.cwd()).free / 1e9:.0f} GB free here"
    )


def _built_in_task() -> Task:
    return next(task for task in TASKS.all().values() if task.has_expert)


def _simulator() -> str:
    from rollbook.sim.collect import Demonstrator
    from rollbook.sim.collect_config import CollectConfig

    task = _built_in_task()
    play = Demonstrator(task.name, CollectConfig(), task.instructions)
    first, second = play(0), play(0)
    if not first.success or first.action.tobytes() != second.action.tobytes():
        raise RollbookError(f"an episode of {task.name} failed, or did not repeat")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in task.packages)
    return f"{versions}; an episode succeeds and repeats"


def _renderer() -> str:
    from rollbook.kernels.compiler import cache_folder
    from rollbook.rendering.config import MAIN_CAMERA, RenderConfig
    from rollbook.sim.cameras import Cameras

    simulator = _built_in_task().make()
    simulator.reset(0)
    with closing(Cameras(simulator, RenderConfig(cameras=(MAIN_CAMERA,)))) as cameras:
        cameras.draw([cameras.shoot(simulator)])
    folder = cache_folder(Path(__file__).parent).parent
    kept = f"in {folder}" if os.access(folder, os.W_OK) else "in memory; set NUMBA_CACHE_DIR"
    return f"the cpu back end draws; compiled code is kept {kept}"


def _opengl() -> str:
    from rollbook.rendering.opengl import find_opengl

    return " on ".join(find_opengl())


def _torch() -> str:
    from rollbook.agents.bc.blocks import Standardiser

    Standardiser(1)
    return metadata.version("torch")


def _dvc() -> str:
    if absent := [name for name in ("git", "dvc", "snakemake") if not shutil.which(name)]:
        raise RollbookError(
            f"`dvc repro` needs {' and '.join(absent)} on PATH; is the environment activated?"
        )
    return metadata.version("dvc")
