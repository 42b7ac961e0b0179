"""Questions about the registered tasks, as parameters and datasets raise them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from rollbook.core.episode import SIMULATOR_OPTIONS, Episode
from rollbook.core.errors import DataError, UsageError, shorten, unknown_name
from rollbook.core.registry import SUITES, TASKS
from rollbook.core.settings import as_list

# The function that draws the frames of an on-demand store. It starts the task's simulator.
DRAW_AGAIN = "rollbook.sim.on_demand:draw_again"


def expand_tasks(names: Any) -> list[str]:
    """Replace each suite by its tasks, and sort them, so that their order changes nothing."""
    names = as_list(names)
    if not isinstance(names, list | tuple):
        raise UsageError(
            f"expected names of tasks, or of suites such as MT10, found {shorten(names)}; "
            "settings for one task go under `overrides`"
        )
    tasks: set[str] = set()
    for name in names:
        if isinstance(name, Mapping):
            raise UsageError(f"found {shorten(name)}; settings for one task go under `overrides`")
        word = str(name).strip()
        found = (word,) if TASKS.find(word) else SUITES.find(word) or SUITES.find(word.upper())
        if found is None:
            raise unknown_name("task", name, [*TASKS.all(), *SUITES.all()])
        tasks.update(TASKS.get(task).name for task in found)
    return sorted(tasks)


def simulator_options(episode: Episode) -> dict[str, Any]:
    """Give the arguments that the simulator of an episode's task must be made with."""
    text = episode.metadata.get(SIMULATOR_OPTIONS, "{}")
    with suppress(TypeError, ValueError, RecursionError):
        if isinstance(options := json.loads(text), dict):
            return options
    raise DataError(f"{SIMULATOR_OPTIONS} is {shorten(text)}; expected a JSON object")


def can_score_data_of(task: str) -> bool:
    """Tell whether a simulator shows a policy the observations that this task's datasets hold."""
    found = TASKS.find(task)
    return found is not None and found.make_unreduced is None


Tasks = Annotated[tuple[str, ...], BeforeValidator(expand_tasks)]
TaskName = Annotated[str, AfterValidator(lambda name: TASKS.get(name).name)]
