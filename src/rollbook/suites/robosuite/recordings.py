"""Recognise the demonstrations in robosuite's and robomimic's files."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.episode import SCENE, SIMULATOR_OPTIONS, STATES, Array, Episode
from rollbook.core.errors import DataError, UsageError, shorten, unknown_name
from rollbook.core.recording import Recording
from rollbook.core.task_lookup import simulator_options
from rollbook.suites.robosuite import mjcf
from rollbook.suites.robosuite.importing import SERIES, series_of
from rollbook.suites.robosuite.options import of_the_simulation
from rollbook.suites.robosuite.tasks import ENVIRONMENTS, ROBOMIMIC_TYPE

_TASK_OF = {environment.name: task for task, environment in ENVIRONMENTS.items()}


def read_recording(episode: Episode, dataset: Dataset, task: str | None) -> Recording | None:
    """Give the recording in an episode, if it is robosuite's. `task` is the user's own choice."""
    stated = {**dataset.metadata, **episode.metadata}
    name, arguments, version = environment_in(stated)
    if episode.task in ENVIRONMENTS and SIMULATOR_OPTIONS in stated:  # rollbook has simulated it
        name, arguments = ENVIRONMENTS[episode.task].name, simulator_options(episode)
        version = str(arguments.pop("robosuite", ""))
    elif (task is not None and task not in ENVIRONMENTS) or (
        task is None and not (name in _TASK_OF or "robots" in arguments)
    ):
        return None
    if (task := _TASK_OF.get(name, task)) is None:
        raise UsageError(
            f"{unknown_name('robosuite environment', name, _TASK_OF)}\n"
            "If it is one of those under another name, name its task with --task"
        )
    scene = scene_in(stated, Path(dataset.path))
    # The marks of robosuite 1.5, for a file that does not state its version.
    is_later = "body_parts" in str(arguments) or "robot0_right_center" in scene
    series = max(series_of(version), "1.5" if is_later else min(SERIES))
    options = {"robosuite": series, **of_the_simulation(arguments)}
    needs = {"robosuite": (series, SERIES.get(series, version))}
    recorded_with = {"robosuite": version} if version.count(".") > 1 else {}
    return Recording(task, options, scene, states_in(episode), recorded_with, needs)


def environment_in(stated: Mapping[str, Any]) -> tuple[str, dict[str, Any], str]:
    """Give the environment's name, its arguments and robosuite's version, as far as stated.

    robosuite writes `env` and `env_info`, and robomimic `env_args`.
    """
    info, wrapped = (_json_in(stated, key) for key in ("env_info", "env_args"))
    if wrapped.get("type", ROBOMIMIC_TYPE) != ROBOMIMIC_TYPE:
        wrapped = {}
    if not isinstance(arguments := wrapped.get("env_kwargs", {}), dict):
        raise DataError(f"env_kwargs is {shorten(arguments)}; expected a JSON object")
    name = wrapped.get("env_name") or info.get("env_name") or stated.get("env") or ""
    version = str(wrapped.get("env_version") or stated.get("repository_version") or "")
    found = re.match(r"\d{1,3}(\.\d{1,3}){1,2}", version)
    return str(name), info | arguments, found[0] if found else ""


def scene_in(stated: Mapping[str, Any], path: Path) -> str:
    """Give an episode's model. Old files keep it in a folder `models` beside them."""
    if not isinstance(scene := stated.get(SCENE), str) or not scene.strip():
        raise DataError(
            f"it has no attribute {SCENE}, the XML of the scene that it was recorded in"
        )
    if not re.fullmatch(r"model_\w{1,200}\.xml", scene):
        return scene
    if not (file := path.parent / "models" / scene).is_file():
        raise DataError(f"its model is the file models/{scene}, which is not beside {path.name}")
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        return text.read(mjcf.MAX_CHARACTERS + 1)


def states_in(episode: Episode) -> Array:
    """Give an episode's states, one for each action, and perhaps one after the last."""
    states = {**episode.observations, **episode.extras}.get(STATES)
    if states is None and STATES in episode.metadata:  # where the reader puts a misfit
        states = np.asarray(episode.metadata[STATES])
    if states is None:
        raise DataError(
            f"it has no array `{STATES}` with a row for each action. Without the simulator's "
            "states, a demonstration cannot be simulated; it can still be read and exported"
        )
    if states.dtype.kind != "f" or states.ndim != 2 or len(states) - len(episode) not in (0, 1):
        raise DataError(
            f"its {STATES} are {states.dtype} {states.shape}; expected a row of floats for each of "
            f"its {len(episode)} actions"
        )
    return np.asarray(states, np.float64)


def _json_in(stated: Mapping[str, Any], key: str) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(stated.get(key) or "{}"), dict):
            return value
    except (TypeError, ValueError, RecursionError):
        pass
    raise DataError(f"the attribute {key} is {shorten(stated[key])}; expected a JSON object")
