"""What the stages need from a task and from its simulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import Array, Floats, Frames
from rollbook.core.errors import UsageError
from rollbook.core.feature import Features

MAX_STEPS = 108_000  # of any episode: half an hour of an Atari game
Observation = dict[str, Array]


class Transition(NamedTuple):
    """What follows an action."""

    observation: Observation
    reward: float
    success: bool | None  # None: the task has only a score
    is_over: bool
    # Whether a limit ended it, and not the task. None: every failure is such an end.
    truncated: bool | None = None


class Simulator(ABC):
    """One task. An episode depends on its seed and actions alone."""

    task: str
    features: Features  # of its observations, and of `action`
    fps: int = 10  # steps a second
    options: Mapping[str, Any] = {}  # that it was made with, for a store to make it again
    is_discrete = False  # actions are whole numbers
    action_shape: tuple[int, ...] | None = None  # its environment's own; they are stored flat
    cameras: Sequence[str] = ()  # the first is the one to show it by
    upside_down: Collection[str] = ()
    model: Any = None  # a `mujoco.MjModel`, which rollbook draws in the poses that `pose` gives
    restores = False  # whether an observation tells all that a pose needs
    own_camera: str | None = None  # the one among `cameras` that `draw` gives

    @abstractmethod
    def reset(self, seed: int) -> Observation:
        """Go to the start that belongs to `seed`."""

    @abstractmethod
    def step(self, action: Floats) -> Transition:
        """Execute one action, (A,), that `clip` would leave as it is."""

    def expert_action(self) -> Floats:
        """Ask the scripted expert what to do now, and clip its answer."""
        raise UsageError(f"{self.task} has no expert, so it can only be evaluated on")

    @property
    def metadata(self) -> Mapping[str, Any]:
        """Numbers about the episode under way, to be stored with it and checked."""
        return {}

    def clip(self, actions: Array) -> Floats:
        """Give the nearest actions, (..., A), that can be executed."""
        bounds = self.features["action"]
        nearest = np.rint(actions) if self.is_discrete else actions
        return np.clip(nearest, bounds.low or -np.inf, bounds.high or np.inf).astype(np.float32)

    def pose(self, goal_marker: str) -> Any:
        """Take a `rendering.pose.Pose` of `model`, without disturbing the episode."""
        raise UsageError(f"{self.task} has no MuJoCo model to draw")

    def restore(self, observation: Observation) -> None:
        """Go to a later step of the episode under way, as far as `pose` shows, if it `restores`."""
        raise UsageError(f"{self.task} reaches a step only by simulating those before it")

    def draw(self) -> Frames:
        """Give the picture of `own_camera`, (H, W, 3)."""
        raise UsageError(f"{self.task} has no picture of its own")

    def close(self) -> None:  # noqa: B027
        """Free what it holds."""


class StateLayout(NamedTuple):
    """Which columns of the observation `state` hold what, for an arm with a gripper."""

    hand: slice
    robot: slice  # what a real robot knows of itself
    object: slice
    second_object: slice
    goal: slice
    present: slice
    previous: slice  # `present`, a step earlier


@dataclass(frozen=True)
class Task:
    """What is known of a task without starting its simulator."""

    name: str
    make: Callable[..., Simulator]
    instructions: Sequence[str] = ()
    has_expert: bool = True
    packages: tuple[str, ...] = ()  # whose versions decide its episodes
    seed_bits: int = 29  # with their purpose, seeds then fit the 31 bits that any library takes
    tier: str | None = None  # its group in a table of scores
    # These hold for its episodes in any format, also where the files do not say so.
    features: Features = field(default_factory=dict)  # a width of -1 differs within the suite
    layout: StateLayout | None = None
    cameras: Sequence[str] = ()
    fps: int | None = None
    max_steps: int = MAX_STEPS
    files: Any = ()  # paths that its simulator reads unseen; see `register_task`
    has_success: bool = True  # without it, an episode has only a return
    return_limits: tuple[float, float] = (-np.inf, np.inf)  # of any one episode
    epsilon: float | None = None  # its protocol's chance of a random action, if it has one
    # Makes the simulator that is stored and filmed, if a policy sees only a reduced form of it.
    make_unreduced: Callable[..., Simulator] | None = None

    def make_for_store(self, **options: Any) -> Simulator:
        """Make the simulator whose observations a store of this task holds."""
        return (self.make_unreduced or self.make)(**options)
