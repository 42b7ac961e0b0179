"""Meta-World's names and sizes, without the second that importing the simulator takes."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from rollbook.core.feature import Feature
from rollbook.core.registry import register_suite, resolve
from rollbook.core.seeding import WIDE_SEED_BITS
from rollbook.core.task import Simulator, Task


def _tasks(names: str) -> tuple[str, ...]:
    return tuple(f"{name}-v3" for name in names.split())


MT10 = _tasks("""
    reach push pick-place door-open drawer-open drawer-close button-press-topdown
    peg-insert-side window-open window-close
""")
MT50 = _tasks("""
    assembly basketball bin-picking box-close button-press button-press-topdown
    button-press-topdown-wall button-press-wall coffee-button coffee-pull coffee-push dial-turn
    disassemble door-close door-lock door-open door-unlock drawer-close drawer-open faucet-close
    faucet-open hammer hand-insert handle-press handle-press-side handle-pull handle-pull-side
    lever-pull peg-insert-side peg-unplug-side pick-out-of-hole pick-place pick-place-wall
    plate-slide plate-slide-back plate-slide-back-side plate-slide-side push push-back push-wall
    reach reach-wall shelf-place soccer stick-pull stick-push sweep sweep-into window-close
    window-open
""")

# The usual grouping by difficulty.
_HARDER = {
    "medium": _tasks("""
        basketball bin-picking box-close coffee-pull coffee-push hammer peg-insert-side push-wall
        soccer sweep sweep-into
    """),
    "hard": _tasks("assembly hand-insert pick-out-of-hole pick-place push push-back"),
    "very_hard": _tasks("disassemble pick-place-wall shelf-place stick-pull stick-push"),
}
TIERS = {"easy": tuple(sorted(set(MT50).difference(*_HARDER.values()))), **_HARDER}

# In the order of MuJoCo's camera ids.
CAMERAS = ("topview", "corner", "corner2", "corner3", "corner4", "behindGripper", "gripperPOV")
UPSIDE_DOWN_CAMERAS = frozenset({"corner", "corner2", "corner3", "corner4"})

MAX_STEPS = 500
STEPS_PER_SECOND = 80
ACTION_WIDTH = 4
STATE_WIDTH = 39
_HAND_ROTATION = (0.0, 0.5**0.5, 0.0, 0.5**0.5)  # no action turns the hand

_POSE = ("x", "y", "z", "quat_0", "quat_1", "quat_2", "quat_3")
_PRESENT = (
    *("hand_x", "hand_y", "hand_z", "gripper"),
    *(f"{thing}_{axis}" for thing in ("object", "second_object") for axis in _POSE),
)
_STATE = (*_PRESENT, *(f"previous_{name}" for name in _PRESENT), "goal_x", "goal_y", "goal_z")
_PARTS = ("hand",) * 3 + ("gripper",) + ("object",) * 7 + ("second_object",) * 7
_ALL_PARTS = (*_PARTS, *(f"previous_{part}" for part in _PARTS), "goal", "goal", "goal")
_PRIVILEGED = tuple(n for n, part in enumerate(_ALL_PARTS) if part.endswith(("object", "goal")))
ARM_JOINTS = tuple(f"right_j{index}" for index in range(7))
_floats = partial(Feature, "vector", np.float32)
FEATURES = {
    "state": _floats((STATE_WIDTH,), names=_STATE, parts=_ALL_PARTS, privileged=_PRIVILEGED),
    "qpos": _floats((-1,)),
    "qvel": _floats((-1,)),
    "proprio": _floats((7,), unit="rad", names=ARM_JOINTS),
    "hand_target": _floats((3,), unit="m", names=_POSE[:3]),
    "action": _floats(
        (4,),
        names=("x", "y", "z", "grip"),
        low=(-1,) * 4,
        high=(1,) * 4,
        meaning=("change", "change", "change", "other"),
    ),
}
STATE_PARTS = FEATURES["state"].part_dimensions


def register() -> None:
    """Add the tasks with their instructions (model-written), and their suites."""
    entries = json.loads(Path(__file__).with_name("instructions.json").read_bytes())
    instructions = {entry["env"]: entry["description"] for entry in entries}
    tasks = (
        Task(
            name,
            partial(_simulator, name),
            instructions[name],
            packages=("metaworld", "mujoco"),
            seed_bits=WIDE_SEED_BITS,
            tier=tier,
            features=FEATURES,
            cameras=CAMERAS,
            fps=STEPS_PER_SECOND,
            max_steps=MAX_STEPS,
            metadata_keys=("rand_vec",),
            hand_rotation=_HAND_ROTATION,
        )
        for tier, names in TIERS.items()
        for name in names
    )
    register_suite("MT50", tasks)
    register_suite("MT10", MT10)
    register_suite("MT50-easy", TIERS["easy"])


def _simulator(name: str) -> Simulator:
    simulator: Simulator = resolve(f"{__package__}.simulator:MetaWorld")(name)
    return simulator
