"""The one record that every stage reads or writes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from rollbook.core.feature import Features
    from rollbook.core.provenance import Provenance

Array = NDArray[Any]
Floats = NDArray[np.float32]
Frames = NDArray[np.uint8]


# The key in an episode's `metadata` of the simulator state that it starts from.
INITIAL_STATE = "initial_state"
# And of the arguments, as JSON, that its task's simulator was made with, such as a robot.
SIMULATOR_OPTIONS = "simulator_options"
# An episode that `simulate` made of a recording has these two as well: the model's XML, and whether
# each recorded state was visited, as against reached by the actions.
SCENE, VISITS_STATES = "model_file", "visits_states"
STATES = "states"  # the key in its `extras` of the simulator's state in each row


class Start(NamedTuple):
    """Where an episode begins: at `state` if it has one, or else where `seed` puts it."""

    seed: int | None = None
    state: Array | None = None  # as `Simulator.get_state` gives it, or a recording with a `scene`
    scene: str | None = None  # the XML of the model that a recorded state belongs to


class Flags(NamedTuple):
    """RLDS's marks on each row, as a file states them."""

    is_first: Array
    is_last: Array
    is_terminal: Array


@dataclass(frozen=True, eq=False)
class Episode:
    """T actions and the observations around them: row t is what action t was chosen on.

    rollbook's own episodes have T + 1 rows and all fields. A field that a dataset lacks is None.

    Args:
        observations: Arrays of shape (rows, ...), by name.
        action: The actions as executed, (T, ...). It is (T, 0) in a dataset without actions.
        frames: Pictures of shape (rows, H, W, 3), by camera.
        has_final: Whether a row of observations follows the last action.
        instruction: What the robot was told to do.
        task: The name of its task.
        expert_action: What the expert asked for at each step, clipped, (T, A).
        reward: Each step's reward, (T,), or (T, ...) if a step has several.
        success: Whether it achieved its task.
        seed: The seed that its simulator was reset with.
        truncated: Whether a limit cut it off. If None, `success` says all that is known.
        flags: RLDS's marks on each row, if its file has them.
        metadata: Values about the whole episode. `initial_state` is the result of
            `Simulator.get_state` before the first action, and takes the place of the seed.
        extras: Any other fields, such as a discount or a timestamp, with T rows or all.
        instructions: The instruction of each row, where the dataset gives those.
        fps: Its dataset's steps a second.
        split: The split that it is in, such as `train`.
        features: Its dataset's description of the fields.
        provenance: Its identity, which a dataset gives it when it is read. A new episode has none.

    """

    observations: Mapping[str, Array]
    action: Array
    frames: Mapping[str, Frames] = field(default_factory=dict)
    has_final: bool = True
    instruction: str = ""
    task: str = ""
    expert_action: Array | None = None
    reward: Array | None = None
    success: bool | None = None
    seed: int | None = None
    _: KW_ONLY
    truncated: bool | None = None
    flags: Flags | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    extras: Mapping[str, Array] = field(default_factory=dict)
    instructions: Sequence[str] | None = None
    fps: float | None = None
    split: str | None = None
    features: "Features" = field(default_factory=dict, repr=False)
    provenance: "Provenance | None" = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.action)

    @property
    def rows(self) -> int:
        """The number of observations."""
        return len(self) + self.has_final

    @property
    def start(self) -> Start | None:
        """Its scene and first state, its initial state or its seed. None if it has none."""
        scene, states = self.metadata.get(SCENE), self.extras.get(STATES)
        if VISITS_STATES in self.metadata and isinstance(scene, str) and states is not None:
            return Start(None, np.asarray(states[0], np.float64), scene)
        with suppress(KeyError, TypeError, ValueError):  # that name may also hold a user's own text
            if (state := np.asarray(self.metadata[INITIAL_STATE], np.float64)).ndim:
                return Start(self.seed, state)
        return None if self.seed is None else Start(self.seed)

    @property
    def terminal(self) -> Array:
        """For each row, whether the task is over there. By default, only the last row is."""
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
        """Whether the data says how the episode ended, so that `terminal` is no guess."""
        stated = (self.flags, self.truncated, self.success, self.extras.get("is_terminal"))
        return any(value is not None for value in stated)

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
