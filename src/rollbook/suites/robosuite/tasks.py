"""robosuite's tasks, without importing it."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from rollbook.core.errors import explain_missing_dependency
from rollbook.core.registry import RECORDINGS, register_suite, resolve
from rollbook.core.task import Simulator, Task
from rollbook.suites.robosuite.options import for_robosuite

USUAL_CAMERAS = ("agentview", "robot0_eye_in_hand")
ROBOT_PREFIX = "robot"  # as in robot0_eef_pos
ROBOMIMIC_TYPE = 1  # robosuite, among robomimic's kinds of environment
PACKAGES = ("robosuite", "mujoco")


class Environment(NamedTuple):
    """One of robosuite's environments."""

    name: str
    instruction: str  # model-written
    parts: Mapping[str, str] = {}  # by observation: which object's position it is
    max_steps: int = 1000  # robosuite's own limit. Those that differ are robomimic's
    robots: int = 1
    reads_forces: bool = False  # its reward needs what robosuite's own controllers note down
    has_expert: bool = False


def _one(name: str) -> dict[str, str]:
    return {f"{name}_pos": "object"}


ENVIRONMENTS = {
    f"robosuite-{name}": environment
    for name, environment in {
        "lift": Environment("Lift", "Lift the cube", _one("cube"), 400, has_expert=True),
        "can": Environment(
            "PickPlaceCan", "Put the can in its bin", _one("Can"), 400, has_expert=True
        ),
        "square": Environment(
            "NutAssemblySquare",
            "Put the square nut on the square peg",
            _one("SquareNut"),
            400,
            has_expert=True,
        ),
        "tool-hang": Environment(
            "ToolHang", "Put the hook on its stand and hang the wrench on it", _one("tool"), 700
        ),
        "transport": Environment(
            "TwoArmTransport", "Clear the bin and pass the hammer into it", _one("payload"), 700, 2
        ),
        "stack": Environment(
            "Stack",
            "Stack the red cube on the green cube",
            {"cubeA_pos": "object", "cubeB_pos": "second_object"},
            has_expert=True,
        ),
        "door": Environment("Door", "Open the door", _one("handle")),
        "wipe": Environment("Wipe", "Wipe the marks off the table", reads_forces=True),
        "milk": Environment("PickPlaceMilk", "Put the milk in its bin", _one("Milk")),
        "bread": Environment("PickPlaceBread", "Put the bread in its bin", _one("Bread")),
        "cereal": Environment("PickPlaceCereal", "Put the cereal in its bin", _one("Cereal")),
        "pick-place": Environment("PickPlace", "Put each item in its bin"),
        "round": Environment(
            "NutAssemblyRound", "Put the round nut on the round peg", _one("RoundNut")
        ),
        "nut-assembly": Environment("NutAssembly", "Put each nut on its peg"),
        "handover": Environment(
            "TwoArmHandover", "Hand the hammer to the other arm", _one("hammer"), robots=2
        ),
        "two-arm-lift": Environment(
            "TwoArmLift", "Lift the pot by both handles", _one("pot"), robots=2
        ),
        "peg-in-hole": Environment("TwoArmPegInHole", "Put the peg through the hole", robots=2),
    }.items()
}


def register() -> None:
    """Add the tasks, and the reader of demonstrations that were recorded in them."""
    tasks = (
        Task(
            name,
            partial(_simulator, name),
            [environment.instruction],
            has_expert=environment.has_expert,
            packages=PACKAGES,
            usual_cameras=USUAL_CAMERAS,
            robot_prefix=ROBOT_PREFIX,
            robomimic_env=partial(_robomimic_env, environment.name),
        )
        for name, environment in ENVIRONMENTS.items()
    )
    register_suite("robosuite", tasks)
    RECORDINGS.add("robosuite", f"{__package__}.recordings:read_recording")


def _robomimic_env(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    arguments = for_robosuite(options)
    version = arguments.pop("robosuite")
    return {
        "env_name": name,
        "env_version": version,
        "type": ROBOMIMIC_TYPE,
        "env_kwargs": arguments,
    }


def _simulator(name: str, /, **options: Any) -> Simulator:
    with explain_missing_dependency():
        make = resolve(f"{__package__}.simulator:Robosuite")
    simulator: Simulator = make(name, ENVIRONMENTS[name], **options)
    return simulator
