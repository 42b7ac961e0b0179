"""Parameters of the replay stage."""

from typing import Literal

from rollbook.core.settings import Names, Settings, setting


class ReplayConfig(Settings):
    """Which frames become keyframes and starts of chains, and what a record holds."""

    cameras: Names = setting(
        (), "The cameras that records hold.", shown="none in a project; else all"
    )
    augment_every: int = setting(
        10, "Frames from one chain's start to the next. With 0, a demo has one chain.", ge=0
    )
    path_tolerance: float = setting(
        0.02, "Metres that the hand may stray from the straight lines between keyframes.", gt=0
    )
    keyframes: Literal["grasps", "commands"] = setting(
        "grasps",
        "Where the gripper counts as closing: where the fingers have gripped, or where the "
        "command to close begins.",
    )
    packed: bool = setting(False, "Keep the records in one zip file, in place of a file each.")
