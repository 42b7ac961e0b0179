"""Register a Gymnasium environment, without importing Gymnasium."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rollbook.core.errors import UsageError, shorten
from rollbook.core.feature import Feature, Features
from rollbook.core.reads.declared import Files
from rollbook.core.registry import Function, add_task, check_functions
from rollbook.core.task import MAX_STEPS, Simulator, Task


def register_task(
    name: str,
    make: Function,
    expert: Function | None = None,
    success: str | Callable[..., Any] | None = None,
    instructions: str | Sequence[str] = (),
    *,
    max_steps: int | None = None,
    camera: str | None = None,
    files: Files = (),
    features: Features | None = None,
) -> None:
    """Add a Gymnasium environment as a task.

    Args:
        name: What the parameters and commands call it.
        make: A function that gives the environment, whose `reset(seed=...)` fixes the start.
        expert: A function from an observation to an action. Without one, the task can only be
            evaluated on.
        success: A key of `info`, by default `is_success` or `success`; or a function of any of
            `observation`, `info`, `reward`, `terminated`, `truncated` and `env`.
        instructions: Sentences that tell a robot to do it. By default, its name.
        max_steps: The step limit, for an environment without one.
        camera: The camera to draw unless others are named.
        files: Files and folders that rollbook cannot see the task open, such as another program's.
            An edit of any file that it opens makes its data and scores stale.
        features: A `Feature` for any observation or for `action`, to state its names, units and
            parts. Unless it lists what is `privileged`, the objects and the goal are.

    """
    check_functions(make=make, **{"expert": expert} if expert is not None else {})
    if not (success is None or isinstance(success, str) or callable(success)):
        raise UsageError(f"`success` must be a key of info or a function, found {shorten(success)}")
    if max_steps is not None and max_steps not in range(1, MAX_STEPS + 1):
        raise UsageError(f"`max_steps` must be from 1 to {MAX_STEPS}, found {shorten(max_steps)}")
    texts = [instructions] if isinstance(instructions, str) else list(instructions or ())
    stated = {key: _checked(key, feature) for key, feature in (features or {}).items()}
    simulator = partial(_simulator, name, make, expert, success, max_steps, camera, stated)
    packages = ("gymnasium", "mujoco")
    add_task(
        Task(name, simulator, texts, expert is not None, packages, features=stated, files=files)
    )


def _checked(name: str, feature: Feature) -> Feature:
    """Refuse a feature whose parts do not fit it, and mark its objects and goal as privileged."""
    if not isinstance(feature, Feature):
        raise UsageError(f"features: {name} is {shorten(feature)}; expected a rollbook.Feature")
    if feature.parts is None:
        return feature
    if not feature.part_dimensions:
        raise UsageError(
            f"features: {name} has the shape {feature.shape} and {len(feature.parts)} parts; "
            "name one part for each dimension of a flat vector"
        )
    hidden = tuple(n for n, part in enumerate(feature.parts) if part.endswith(("object", "goal")))
    return replace(feature, privileged=hidden) if hidden and feature.privileged is None else feature


def _simulator(*arguments: Any) -> Simulator:
    from rollbook.suites.gymnasium.simulator import GymSimulator

    return GymSimulator(*arguments)
