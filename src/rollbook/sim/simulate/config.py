"""Parameters of the simulate stage."""

from typing import Literal

from rollbook.core.settings import Settings, setting
from rollbook.core.task_lookup import TaskName


class SimulateConfig(Settings):
    """How recorded demonstrations are simulated."""

    mode: Literal["states", "actions"] = setting(
        "states",
        "`states` visits each recorded state. `actions` plays the actions from the first state.",
    )
    task: TaskName | None = setting(
        None,
        "The task to simulate: one of several in the files, or the one that they fail to name.",
        shown="as recorded",
    )
    keep_failures: bool = setting(
        False, "With the mode `actions`, also keep the demonstrations that no longer succeed."
    )
