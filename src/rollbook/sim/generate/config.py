"""Parameters of the generate stage."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from rollbook.core.errors import UsageError, shorten
from rollbook.core.settings import Seed, Settings, as_list, setting
from rollbook.core.task_lookup import TaskName
from rollbook.sim.collect_config import check_attempt_limit

WORLD = "world"  # what a segment that moves with no object is relative to
ENDS = ("moved", "closed", "opened")
_MOST_SEGMENTS = 50


def split_segment(text: str) -> tuple[str, str | int | None]:
    """Read `OBJECT` or `OBJECT:END`."""
    name, _, end = (part.strip() for part in text.partition(":"))
    if not name or not (end in ("", *ENDS) or re.fullmatch(r"[0-9]{1,6}", end)):
        raise UsageError(
            f"expected OBJECT or OBJECT:END, where END is {', '.join(ENDS)} or the number of a "
            f"step; found {shorten(text)}"
        )
    return name, int(end) if end.isdecimal() else end or None


def _as_text(segment: Any) -> Any:
    """YAML reads `cube: closed`, with a space, as a mapping."""
    is_pair = isinstance(segment, dict) and len(segment) == 1
    return "{}:{}".format(*next(iter(segment.items()))) if is_pair else segment


def _tidied(text: str) -> str:
    return ":".join(str(part) for part in split_segment(text) if part is not None)


_Segment = Annotated[str, BeforeValidator(_as_text), AfterValidator(_tidied)]


class GenerateConfig(Settings):
    """How many episodes to make of some demonstrations, and how."""

    episodes: int = setting(
        100,
        "Successful episodes to make of each task. They are the first of any larger run.",
        ge=1,
        le=100_000,
    )
    seed: Seed = setting(0, "Each start follows from this seed, the task and the attempt's number.")
    task: TaskName | None = setting(
        None,
        "The task to generate: one of several in the data, or another with the same objects.",
        shown="the demonstrations' own",
    )
    demonstrations: int | None = setting(
        None, "Use only this many of each task's first demonstrations.", shown="all", ge=1
    )
    segments: Annotated[tuple[_Segment, ...], BeforeValidator(as_list)] = setting(
        (),
        "What each segment is relative to, and when it ends, as in `cubeA:closed,cubeB`.",
        shown="found in the demonstrations",
        max_length=_MOST_SEGMENTS,
    )
    noise: float = setting(
        0.05,
        "The standard deviation of the noise on the hand's actions, in halves of their range.",
        ge=0,
        le=10,
    )
    max_attempts: int | None = setting(
        None,
        "Attempts after which the job fails, and gives its yield.",
        shown="100 + 10 * episodes",
        ge=1,
        le=1_100_000,
    )

    @property
    def attempt_limit(self) -> int:
        """`max_attempts`, or by default enough for a yield of one in ten."""
        return self.max_attempts or 100 + 10 * self.episodes

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        check_attempt_limit(self.attempt_limit, self.episodes)
        if self.segments and split_segment(self.segments[-1])[1] is not None:
            raise UsageError("the last of the `segments` ends with its demonstration; name no end")
        return self
