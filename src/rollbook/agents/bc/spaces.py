"""How a task's observations become a network's input, and its output becomes actions."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, combinations
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from rollbook.agents.bc.config import PART
from rollbook.core.episode import Array, Floats
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.feature import Feature, Features

MAX_INPUTS = 65_536
_WIDEST_COMPARED = 7  # a pose

_Count = Annotated[int, Field(ge=0, le=MAX_INPUTS)]
# The parts whose offsets a policy is given, since experts steer by those.
_OFFSETS = (("hand", "object"), ("object", "goal"), ("hand", "goal"), ("hand", "second_object"))


def columns_of_parts(state: Feature | None) -> dict[str, int]:
    """Give the first column of each position in `state`, and as `robot` the robot's own width.

    It is empty unless `state` starts with the robot's own numbers, and those name a hand.
    """
    if state is None or state.robot_dimensions != list(range(len(state.robot_dimensions))):
        return {}
    columns = {
        part: dimensions[0]
        for part, dimensions in state.part_dimensions.items()
        if part in ("hand", "object", "second_object", "goal") and _is_run(dimensions[:3], 3)
    }
    robot = len(state.robot_dimensions)
    return columns | {"robot": robot} if columns.get("hand", robot) + 3 <= robot else {}


def _is_run(dimensions: list[int], count: int) -> bool:
    return count > 0 and dimensions == list(range(dimensions[0], dimensions[0] + count))


class TaskSpaces(BaseModel):
    """A network's inputs and outputs, for tasks whose observations and actions are alike."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    observations: list[tuple[str, _Count]]  # with their widths, in the order they are joined in
    # Further inputs, such as the way to a goal. (a, b, n) is columns a:a+n less columns b:b+n.
    differences: list[tuple[_Count, _Count, _Count]]
    low: list[float]  # the actions that the outputs -1 and 1 stand for
    high: list[float]
    is_discrete: bool = False  # actions are whole numbers
    # With tasks of several kinds, each kind's inputs are first brought to one scale.
    mean: list[float] | None = None
    scale: list[float] | None = None

    @classmethod
    def of_parts(cls, state: Feature, low: Sequence[float], high: Sequence[float]) -> Self:
        """Read `state`, the offsets between its positions, and its change since the last step."""
        at, (present, previous) = columns_of_parts(state), state.history_dimensions
        differences = [(at[a], at[b], 3) for a, b in _OFFSETS if a in at and b in at]
        if _is_run(present, len(present)) and _is_run(previous, len(previous)):
            differences.append((present[0], previous[0], len(present)))
        return cls(
            observations=[("state", state.shape[0])],
            differences=differences,
            low=list(low),
            high=list(high),
        )

    @classmethod
    def of_data(cls, read: Features, actions: Sequence[Floats], *, is_discrete: bool) -> Self:
        """Read the observations in `read` and the offsets between short ones of equal width."""
        widths = {key: math.prod(feature.shape) for key, feature in sorted(read.items())}
        if sum(widths.values()) > MAX_INPUTS:
            raise UsageError(
                f"a policy reads at most {MAX_INPUTS} numbers; name fewer `observations`"
            )
        parts = list(zip(accumulate(widths.values(), initial=0), widths.values(), strict=False))
        rows = np.concatenate(actions)
        return cls(
            observations=list(widths.items()),
            differences=[
                (a, b, many)
                for (a, many), (b, others) in combinations(parts, 2)
                if 1 < many == others <= _WIDEST_COMPARED
            ],
            low=rows.min(axis=0).tolist(),
            high=rows.max(axis=0).tolist(),
            is_discrete=is_discrete,
        )

    @property
    def width(self) -> int:
        """The number of inputs."""
        return sum(width for _, width in self.observations) + sum(d[2] for d in self.differences)

    def inputs(self, observations: Mapping[str, Array], width: int) -> Floats:
        """Join observations, each (B, ...), and pad them to (B, `width`)."""
        parts = []
        for key, count in self.observations:
            values = np.asarray(observations.get(key, ()), np.float32)
            if not values.size or math.prod(values.shape[1:]) != count:
                found = values.shape if key in observations else f"only {list(observations)}"
                raise UsageError(f"the policy reads `{key}` as (B, {count}), found {found}")
            parts.append(values.reshape(len(values), count))
        rows = np.hstack(parts)
        offsets = [rows[:, a : a + many] - rows[:, b : b + many] for a, b, many in self.differences]
        rows = np.hstack([rows, *offsets])
        if self.mean and self.scale:
            rows = ((rows - self.mean) / self.scale).astype(np.float32)
        return np.pad(rows, [(0, 0), (0, width - self.width)]) if width > self.width else rows

    def outputs(self, actions: Array, width: int) -> Floats:
        """Bring actions, (..., A), into [-1, 1], and pad them to `width`."""
        centre, half = self._range()
        scaled = (actions - centre) / np.where(half > 0, half, np.float32(1))
        return np.pad(scaled, [(0, 0)] * (scaled.ndim - 1) + [(0, max(width - len(half), 0))])

    def origin(self, observations: Mapping[str, Array], part: str, width: int) -> Floats:
        """Give, as `outputs`, the point that actions are offsets from. Later columns have none."""
        name, first, stop = re.findall(PART, part)[0]
        if name not in observations:
            raise UsageError(f"relative_to: {unknown_name('observation', name, observations)}")
        rows = np.asarray(observations[name], np.float32)
        rows = rows.reshape(len(rows), -1)
        columns = range(int(first or 0), int(stop or rows.shape[1]))
        if columns.stop > rows.shape[1] or len(columns) > len(self.low):
            raise UsageError(
                f"relative_to: {part} does not fit, since {name} has {rows.shape[1]} columns "
                f"and an action {len(self.low)}"
            )
        origin = self.outputs(
            np.pad(rows[:, columns], [(0, 0), (0, len(self.low) - len(columns))]), width
        )
        origin[:, len(columns) :] = 0
        return origin

    def actions(self, outputs: Array) -> Floats:
        """Undo `outputs`, within the range."""
        centre, half = self._range()
        actions: Floats = centre + half * outputs[..., : len(half)].clip(-1, 1)
        return np.rint(actions) if self.is_discrete else actions

    def _range(self) -> tuple[Floats, Floats]:
        low, high = np.array([self.low, self.high], np.float32)
        return (high + low) / 2, (high - low) / 2

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        joined = sum(width for _, width in self.observations)
        fits = all(max(a, b) + many <= joined for a, b, many in self.differences)
        scaled = {len(values) for values in (self.mean, self.scale) if values is not None}
        if not (fits and scaled <= {self.width} and 0 < len(self.low) == len(self.high)):
            raise ValueError("the sizes of observations and actions do not fit together")
        return self
