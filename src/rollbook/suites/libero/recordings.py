"""Recognise the demonstrations in LIBERO's files."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from rollbook.core.dataset import Dataset
from rollbook.core.episode import SIMULATOR_OPTIONS, Episode
from rollbook.core.errors import UsageError, shorten
from rollbook.core.recording import Recording
from rollbook.core.task_lookup import simulator_options
from rollbook.suites.libero.benchmark import PROBLEMS
from rollbook.suites.robosuite.options import of_the_simulation
from rollbook.suites.robosuite.recordings import environment_in, scene_in, states_in

_TASKS = {problem.task for problem in PROBLEMS}
_BDDL = "bddl_file_name"
_NEEDS = {"robosuite": ("1.4.0", "1.4.0")}


def read_recording(episode: Episode, dataset: Dataset, task: str | None) -> Recording | None:
    """Give the recording in an episode, if it is LIBERO's. `task` is the user's own choice."""
    stated = {**dataset.metadata, **episode.metadata}
    if episode.task in _TASKS and SIMULATOR_OPTIONS in stated:  # rollbook has simulated it
        task, options = episode.task, simulator_options(episode)
    elif _BDDL in stated or task in _TASKS:
        task = _task_named_in(stated, Path(dataset.path)) or task
        if task not in _TASKS:
            raise UsageError(
                f"its task, {shorten(stated[_BDDL], 200)}, is none of LIBERO's 130. If it is one "
                "under another name, name that with --task"
            )
        options = of_the_simulation(environment_in(stated)[1])
        options.pop(_BDDL, None)
    else:
        return None
    scene = scene_in(stated, Path(dataset.path))
    return Recording(str(task), options, scene, states_in(episode), {}, _NEEDS)


def _task_named_in(stated: Mapping[str, Any], path: Path) -> str | None:
    """Find the task by the path of its definition, or else by the name of the file itself."""
    own = path / str(stated["file"]) if path.is_dir() and "file" in stated else path
    for named in (PurePosixPath(str(stated.get(_BDDL))), own):
        alike = [
            problem for problem in PROBLEMS if problem.stem == named.stem.removesuffix("_demo")
        ]
        in_suite = [problem for problem in alike if named.parent.name == f"libero_{problem.suite}"]
        if found := in_suite or alike:
            return found[0].task
    return None
