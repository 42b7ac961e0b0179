"""Parameters of the validate stage."""

from collections.abc import Collection
from typing import Self

from pydantic import field_validator

from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.settings import Names, Settings, Share, setting

# These hold an episode against the others of its task, and only ever warn.
QUALITY_CHECKS = (
    *("near_duplicate", "near_split_leak", "spike", "aborted", "dead_channel", "action_lag"),
    *("pause", "jerky_motion"),
)
CHECKS = (
    *("digests", "structure", "finite", "action_range", "flags", "state_history", "duplicates"),
    *("split_leak", "blank_frames", "frozen_frames", "idle_steps", "resimulation"),
    *("indices", "timestamps", "video_length", "shared_video", "statistics", "lost_chunks"),
    *("lengths", "tasks", "version", "absent_cameras", "action_mismatch"),
    *QUALITY_CHECKS,
)
REPLAY_CHECKS = ("digests", "numbering", "records", "chains", "counts", "index")
# Data that fails these cannot be read, or is not what its manifest says.
UNWAIVABLE = ("digests", "structure")
# Data that fails these reads as values that were never recorded, which no later check could tell.
MISLEADING = ("shared_video", "lost_chunks")


class ValidateConfig(Settings):
    """How strict the checks are."""

    tolerance: float = setting(
        1e-5, "How far a simulated value may lie from the stored x, in units of 1 + abs(x).", ge=0
    )
    max_idle_share: Share = setting(0.5, "The largest share of steps in which nothing moves.")
    action_limit: float | None = setting(
        None, "The largest absolute value of an action.", shown="the task's bounds, if known", gt=0
    )
    accept: Names = setting(
        (), "Checks whose failures only warn: any but `digests` and `structure`."
    )

    def accepting(self, checks: Collection[str]) -> Self:
        """Give the config with further `checks` accepted. `any` stands for all that can be."""
        more = set(CHECKS if "any" in checks else checks) - {*UNWAIVABLE, *QUALITY_CHECKS}
        return self.model_copy(update={"accept": tuple(sorted({*self.accept, *more}))})

    @field_validator("accept")
    @classmethod
    def _check_accepted(cls, checks: tuple[str, ...]) -> tuple[str, ...]:
        for check in checks:
            if check not in CHECKS + REPLAY_CHECKS:
                raise unknown_name("check", check, CHECKS + REPLAY_CHECKS)
            if check in UNWAIVABLE:
                raise UsageError(f"a failure of {check} cannot be accepted")
        return tuple(sorted(set(checks)))
