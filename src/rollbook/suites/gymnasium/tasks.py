"""Register a Gymnasium environment, without importing Gymnasium."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rollbook.core.errors import UsageError, shorten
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
) -> None:
    """Add a task. `make()` gives a Gymnasium environment, whose `reset(seed=...)` fixes the start.

    `expert(observation)` gives an action; without one, the task can only be evaluated on.
    `success` is a key of `info`, by default `is_success` or `success`, or a function of any of
    `observation`, `info`, `reward`, `terminated`, `truncated` and `env`. `max_steps` is for an
    environment without a step limit, and `camera` is the one to draw unless others are named.

    An edit of a file that the task opens, such as its model's XML, makes its data and scores stale.
    `files` adds files and folders that rollbook cannot see it open, such as another program's.
    """
    check_functions(make=make, **{"expert": expert} if expert is not None else {})
    if not (success is None or isinstance(success, str) or callable(success)):
        raise UsageError(f"`success` must be a key of info or a function, found {shorten(success)}")
    if max_steps is not None and max_steps not in range(1, MAX_STEPS + 1):
        raise UsageError(f"`max_steps` must be from 1 to {MAX_STEPS}, found {shorten(max_steps)}")
    texts = [instructions] if isinstance(instructions, str) else list(instructions or ())
    simulator = partial(_simulator, name, make, expert, success, max_steps, camera)
    add_task(Task(name, simulator, texts, expert is not None, ("gymnasium", "mujoco"), files=files))


def _simulator(*arguments: Any) -> Simulator:
    from rollbook.suites.gymnasium.simulator import GymSimulator

    return GymSimulator(*arguments)
