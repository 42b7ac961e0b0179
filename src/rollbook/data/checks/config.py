"""Parameters of the validate stage."""

from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.settings import Settings, Share, as_list

CHECKS = (
    *("digests", "structure", "finite", "action_range", "flags", "state_history", "duplicates"),
    *("split_leak", "blank_frames", "frozen_frames", "idle_steps", "resimulation"),
    *("indices", "timestamps", "video_length", "shared_video", "statistics", "lost_chunks"),
    *("lengths", "tasks", "version", "absent_cameras"),
)
REPLAY_CHECKS = ("digests", "numbering", "records", "chains", "counts", "index")
# Data that fails these cannot be read, or is not what its manifest says.
UNWAIVABLE = ("digests", "structure")
# Data that fails these reads as values that were never recorded, which no later check could tell.
MISLEADING = ("shared_video", "lost_chunks")


class ValidateConfig(Settings):
    """How strict the checks are."""

    # A value passes if |simulated - stored| <= tolerance * (1 + |stored|).
    tolerance: float = Field(default=1e-5, ge=0)
    max_idle_share: Share = 0.5
    action_limit: float | None = Field(default=None, gt=0)  # None: the task's own bounds
    accept: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()  # checks that only warn

    @field_validator("accept")
    @classmethod
    def _check_accepted(cls, checks: tuple[str, ...]) -> tuple[str, ...]:
        for check in checks:
            if check not in CHECKS + REPLAY_CHECKS:
                raise unknown_name("check", check, CHECKS + REPLAY_CHECKS)
            if check in UNWAIVABLE:
                raise UsageError(f"a failure of {check} cannot be accepted")
        return tuple(sorted(set(checks)))
