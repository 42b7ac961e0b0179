"""The one record that every stage reads or writes."""

from collections.abc import Mapping
from dataclasses import InitVar, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Frames = NDArray[np.uint8]


class Flags(NamedTuple):
    """RLDS's marks on each row, as a file states them."""

    is_first: Array
    is_last: Array
    is_terminal: Array


@dataclass(frozen=True, eq=False)
class Episode:
    """T actions and the observations around them: row t is what action t was chosen on.

    rollbook's own episodes have T + 1 rows and all fields. None is a field that a dataset lacks.
    """

    observations: Mapping[str, Array]  # each (rows, ...)
    action: Floats  # (T, A), as executed
    frames: Mapping[str, Frames] = field(default_factory=dict)  # by camera, (rows, H, W, 3)
    has_final: bool = True  # whether a row follows the last action
    instruction: str = ""
    task: str = ""
    expert_action: Floats | None = None  # (T, A), what the expert asked for, clipped
    reward: Floats | None = None  # (T,)
    success: bool | None = None
    seed: int | None = None  # fixes the start
    # Shorthands for these keys of `metadata`, to give and to read.
    rand_vec: InitVar[Array | None] = None
    attempt: InitVar[int | None] = None
    noisy: InitVar[bool | None] = None
    truncated: bool | None = None  # a limit cut it off; None: `success` says all that is known
    flags: Flags | None = None
    # Numbers about the whole episode, such as what its suite needs to play it again.
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self, rand_vec: Any, attempt: Any, noisy: Any) -> None:
        given = {"rand_vec": rand_vec, "attempt": attempt, "noisy": noisy}
        metadata = {**self.metadata, **{k: v for k, v in given.items() if v is not None}}
        vars(self).update({key: metadata.get(key) for key in given}, metadata=metadata)

    def __len__(self) -> int:
        return len(self.action)

    @property
    def rows(self) -> int:
        """The number of observations."""
        return len(self) + self.has_final

    @property
    def terminal(self) -> Array:
        """For each row, whether the task is over there. With nothing said, it is at the last."""
        if self.flags is not None:
            return self.flags.is_terminal
        is_last: Array = np.arange(self.rows) == self.rows - 1
        return is_last & (
            self.success is not False if self.truncated is None else not self.truncated
        )

    @property
    def per_action(self) -> dict[str, Floats]:
        """The fields with a row for each action, by name."""
        named = {"action": self.action, "expert_action": self.expert_action, "reward": self.reward}
        return {name: rows for name, rows in named.items() if rows is not None}
