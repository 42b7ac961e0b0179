"""The conda environments of jobs that need a simulator which the project's own lacks."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from rollbook.artifacts.staging import replacing
from rollbook.core.errors import UsageError
from rollbook.core.versions import PLANNED_WITH, planned_version
from rollbook.project.notes import STATE
from rollbook.stages.job import Job

_PROJECTS_OWN = Path("workflow/envs/rollbook.yaml")
_FOLDER = STATE / "envs"


def environment_of(job: Job, *, in_conda: bool) -> str:
    """Name the project's environment, or write one with the job's simulators added to it."""
    if not (in_conda and (wanted := _added_for(job))):
        return str(_PROJECTS_OWN.absolute())
    name = "+".join(f"{package}-{version}" for package, version in wanted.items())
    pins = shlex.join(f"{package}=={version}" for package, version in wanted.items())
    # Without their own requirements, which are for windows and input devices and want other pins.
    files = {
        "yaml": _own_text(),
        "post-deploy.sh": f"#!/usr/bin/env bash\npython -m pip install --no-deps {pins}\n",
    }
    _FOLDER.mkdir(parents=True, exist_ok=True)
    for suffix, text in files.items():
        path = _FOLDER / f"{name}.{suffix}"
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            with replacing(path) as file:
                file.write(text.encode())
    return str((_FOLDER / f"{name}.yaml").absolute())


def planned_with(jobs: Iterable[Job]) -> str:
    """Give the shell's assignment that lets a job in any environment find this plan's keys."""
    packages = sorted({package for job in jobs for package in _added_for(job)})
    found = ",".join(f"{package}={planned_version(package) or ''}" for package in packages)
    return f"{PLANNED_WITH}={shlex.quote(found)}"


def _added_for(job: Job) -> dict[str, str]:
    listed = set(re.findall(r"^ *- *([\w.-]+)", _own_text().lower(), re.MULTILINE))
    return {name: job.recipe.simulators[name] for name in job.simulators if name not in listed}


def _own_text() -> str:
    try:
        return _PROJECTS_OWN.read_text(encoding="utf-8")
    except FileNotFoundError:
        raise UsageError(
            f"--use-conda needs {_PROJECTS_OWN}; `rollbook init .` writes it"
        ) from None
