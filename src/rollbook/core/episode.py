"""The one record that every stage reads or writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from rollbook.core.feature import Features
    from rollbook.core.provenance import Provenance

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
    action: Array  # (T, ...), as executed; (T, 0) in a dataset without actions
    frames: Mapping[str, Frames] = field(default_factory=dict)  # by camera, (rows, H, W, 3)
    has_final: bool = True  # whether a row follows the last action
    instruction: str = ""
    task: str = ""
    expert_action: Array | None = None  # (T, A), what the expert asked for, clipped
    reward: Array | None = None  # (T,), or (T, ...) if a step has several
    success: bool | None = None
    seed: int | None = None  # fixes the start
    truncated: bool | None = None  # a limit cut it off; None: `success` says all that is known
    flags: Flags | None = None
    # Values about the whole episode, such as what its suite needs to play it again.
    metadata: Mapping[str, Any] = field(default_factory=dict)
    # Any other field, such as a discount or a timestamp: numbers or texts, T rows or all.
    extras: Mapping[str, Array] = field(default_factory=dict)
    instructions: Sequence[str] | None = None  # each row's, where the dataset gives those
    # What its dataset says, so that it is not lost when the episode is written elsewhere.
    fps: float | None = None
    split: str | None = None
    features: "Features" = field(default_factory=dict, repr=False)
    # Its identity, which a dataset gives it when it is read. None: it is a new episode.
    provenance: "Provenance | None" = field(default=None, repr=False)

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
        if (stated := self.extras.get("is_terminal")) is not None and len(stated) == self.rows:
            return stated.reshape(self.rows, -1)[:, 0].astype(bool)
        is_last: Array = np.arange(self.rows) == self.rows - 1
        return is_last & (
            self.success is not False if self.truncated is None else not self.truncated
        )

    @property
    def is_ending_known(self) -> bool:
        """Whether `terminal` rests on anything."""
        stated = (self.flags, self.truncated, self.success, self.extras.get("is_terminal"))
        return any(each is not None for each in stated)

    @property
    def step_instructions(self) -> Array:
        """The instruction of each row."""
        texts = [self.instruction] * self.rows if self.instructions is None else self.instructions
        return np.array(texts, object)

    @property
    def per_action(self) -> dict[str, Array]:
        """The fields with a row for each action, by name."""
        named = {"action": self.action, "expert_action": self.expert_action, "reward": self.reward}
        return {name: rows for name, rows in named.items() if rows is not None}
