"""Meta-World's names and sizes, without the second that importing the simulator takes."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.settings import as_list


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
SUITES = {"MT10": MT10, "MT50": MT50}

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
# None: the width depends on the task.
OBSERVATION_WIDTHS = {
    "state": STATE_WIDTH,
    "qpos": None,
    "qvel": None,
    "proprio": 7,
    "hand_target": 3,
}

# Columns of `state`. The present holds the hand, the gripper's opening and two object poses.
HAND = slice(0, 3)
ROBOT = slice(0, 4)
OBJECT = slice(4, 7)
SECOND_OBJECT = slice(11, 14)
PRESENT = slice(0, 18)
PREVIOUS = slice(18, 36)
GOAL = slice(36, 39)


def has_state(episode: Episode) -> bool:
    """Tell whether the columns above hold for the episode's `state`."""
    state = episode.observations.get("state")
    return episode.task in MT50 and state is not None and state.shape[1:] == (STATE_WIDTH,)


def check_task(name: str) -> str:
    """Return `name` if it is a task, and otherwise raise an error with the nearest one."""
    if name not in MT50:
        raise unknown_name("task", name, MT50)
    return name


def check_camera(name: str) -> str:
    """Return `name` if it is a camera, and otherwise raise an error with the nearest one."""
    if name not in CAMERAS:
        raise unknown_name("camera", name, CAMERAS)
    return name


def expand_tasks(names: Any) -> list[str]:
    """Unfold suites. The order in which tasks are listed changes nothing."""
    names = as_list(names)
    if not isinstance(names, list | tuple):
        raise UsageError(
            f"expected task names, MT10 or MT50, found {shorten(names)}; "
            "settings for one task go under `overrides`"
        )
    tasks: set[str] = set()
    for name in names:
        if isinstance(name, Mapping):
            raise UsageError(f"found {shorten(name)}; settings for one task go under `overrides`")
        word = str(name).strip()
        if word not in MT50 and word.upper() not in SUITES:
            raise unknown_name("task", name, [*MT50, *SUITES])
        tasks.update(SUITES.get(word.upper(), [word]))
    return sorted(tasks)


Tasks = Annotated[tuple[str, ...], BeforeValidator(expand_tasks)]
TaskName = Annotated[str, AfterValidator(check_task)]
CameraName = Annotated[str, AfterValidator(check_camera)]
