"""What the stages need from a task and from its simulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import Array, Floats, Frames, Start
from rollbook.core.errors import UsageError
from rollbook.core.feature import Features

MAX_STEPS = 108_000  # of any episode: half an hour of an Atari game
Observation = dict[str, Array]
HAND = "hand"


class Transition(NamedTuple):
    """What follows an action.

    Args:
        observation: The next observation.
        reward: The step's reward.
        success: Whether the task is achieved. None for a task that has only a return.
        is_over: Whether the episode ends here.
        truncated: Whether a limit ended it. If None, every failure counts as such an end.

    """

    observation: Observation
    reward: float
    success: bool | None
    is_over: bool
    truncated: bool | None = None


class Body(NamedTuple):
    """An object, a fixture or one of its moving parts, at one step.

    Args:
        position: In metres, (3,).
        rotation: A matrix, (3, 3).
        symmetry: How many times it is alike within a full turn about the vertical.
        is_free: Whether it can be carried off, as a drawer cannot.
        touches: The names of the bodies that it touches, and `hand`. None if that is not known.

    """

    position: Array
    rotation: Array
    symmetry: int = 1
    is_free: bool = True
    touches: frozenset[str] | None = None


class Simulator(ABC):
    """The simulation of one task. An episode depends on its start and its actions alone."""

    task: str
    features: Features  # the description of its observations, and of `action`
    fps: int = 10  # steps a second
    options: Mapping[str, Any] = {}  # the arguments that it was made with, which a store keeps
    is_discrete = False  # whether actions are whole numbers
    action_shape: tuple[int, ...] | None = None  # in its environment; actions are stored flat
    cameras: Sequence[str] = ()  # the first is its main camera
    upside_down: Collection[str] = ()  # the cameras that are mounted upside down
    model: Any = None  # a `mujoco.MjModel`, which rollbook draws in the poses that `pose` gives
    own_camera: str | None = None  # the camera whose pictures come from `draw`

    @abstractmethod
    def reset(self, seed: int) -> Observation:
        """Go to the start that belongs to `seed`."""

    @abstractmethod
    def step(self, action: Floats) -> Transition:
        """Execute one action, (A,), that `clip` would leave as it is."""

    def reset_with(self, seed: int | None, options: Mapping[str, Any]) -> Observation:
        """Go to the start that Gymnasium's `options` name, such as one of a benchmark's own."""
        raise UsageError(
            f"the reset of {self.task} takes no options, and was given {list(options)}"
        )

    def get_state(self) -> Array:
        """Give all that decides how the episode goes on, as one flat float64 array."""
        raise UsageError(f"{self.task} cannot save its state, so its episodes start from seeds")

    def set_state(self, state: Array) -> Observation:
        """Go to a `state` that any simulator of this task gave, and give its observation."""
        raise UsageError(f"{self.task} cannot load a state, so its episodes start from seeds")

    def begin(self, start: Start) -> Observation:
        """Go to an episode's start, and give its first observation."""
        if start.scene is not None:
            raise UsageError(f"{self.task} cannot load the scene of a recording")
        return self.reset(start.seed or 0) if start.state is None else self.set_state(start.state)

    def expert_action(self) -> Floats:
        """Ask the scripted expert what to do now, and clip its answer."""
        raise UsageError(f"{self.task} has no expert, so it can only be evaluated on")

    @property
    def has_expert(self) -> bool:
        """Whether `expert_action` works, given that the task has an expert."""
        return True

    def bodies(self) -> Mapping[str, Body]:
        """Give the scene's objects by name, if it knows more of them than its observations name."""
        return {}

    @property
    def metadata(self) -> Mapping[str, Any]:
        """Values about the episode under way, to be stored with it and checked."""
        return {}

    def clip(self, actions: Array) -> Floats:
        """Give the nearest actions, (..., A), that can be executed."""
        bounds = self.features["action"]
        nearest = np.rint(actions) if self.is_discrete else actions
        within = np.clip(nearest, bounds.low or -np.inf, bounds.high or np.inf)
        return within.astype(np.float64 if bounds.dtype == np.float64 else np.float32)

    def pose(self, goal_marker: str) -> Any:
        """Take a `rendering.pose.Pose` of `model`, without disturbing the episode."""
        raise UsageError(f"{self.task} has no MuJoCo model to draw")

    def can_restore(self, goal_marker: str) -> bool:
        """Tell whether an observation holds all that `pose` needs, so that `restore` works."""
        return False

    def restore(self, observation: Observation) -> None:
        """Pose the model as at a later step of the episode under way, without simulating."""
        raise UsageError(f"{self.task} reaches a step only by simulating those before it")

    def draw(self) -> Frames:
        """Give the picture of `own_camera`, (H, W, 3)."""
        raise UsageError(f"{self.task} has no picture of its own")

    def close(self) -> None:  # noqa: B027
        """Free its resources."""


@dataclass(frozen=True)
class Task:
    """What is known of a task without starting its simulator.

    Args:
        name: What the parameters and commands call it.
        make: A function that gives its `Simulator`.
        instructions: Sentences that tell a robot to do it.
        has_expert: Whether its simulator has `expert_action`, so that it can be collected.
        packages: The packages whose versions decide its episodes.
        seed_bits: The random bits of a seed. With 29, seeds fit the 31 bits that any library takes.
        tier: Its group in a table of scores.
        features: Descriptions of its fields, which hold for its episodes in any format, also where
            the files do not say so. A width of -1 differs between the tasks of its suite.
        cameras: The names of its cameras.
        fps: Its steps a second.
        max_steps: The length of its longest possible episode.
        files: Paths that its simulator reads where rollbook cannot see it; see `register_task`.
        has_success: Whether an episode can succeed. Otherwise it has only a return.
        return_limits: The lowest and highest return of an episode.
        epsilon: The chance of a random action in its protocol, if that has one.
        make_unreduced: Makes the simulator that is stored and filmed, if a policy sees only a
            reduced form of it.
        metadata_keys: The keys of its simulator's `metadata` whose shapes differ between the tasks
            of its suite. An export for mixing tasks leaves them out.
        robot_prefix: How the names of the robot's own observations begin, if the others are of
            objects that differ between tasks. Merging leaves out those that do not agree.
        hand_rotation: The quaternion (x, y, z, w) of a hand that never turns.
        usual_cameras: Those to draw by default, for a task that does not list its `cameras`.
        robomimic_env: A function from its simulator's options to the `env_args` with which
            robomimic can start that environment itself.
        assets: A function that gives the folder of its meshes, if the user has chosen that. The
            folder's content is then part of the keys, and of what tells two simulators apart.

    """

    name: str
    make: Callable[..., Simulator]
    instructions: Sequence[str] = ()
    has_expert: bool = True
    packages: tuple[str, ...] = ()
    seed_bits: int = 29
    tier: str | None = None
    features: Features = field(default_factory=dict)
    cameras: Sequence[str] = ()
    fps: int | None = None
    max_steps: int = MAX_STEPS
    files: Any = ()
    has_success: bool = True
    return_limits: tuple[float, float] = (-np.inf, np.inf)
    epsilon: float | None = None
    make_unreduced: Callable[..., Simulator] | None = None
    metadata_keys: tuple[str, ...] = ()
    hand_rotation: tuple[float, float, float, float] | None = None
    usual_cameras: tuple[str, ...] = ()
    robomimic_env: Callable[[Mapping[str, Any]], dict[str, Any]] | None = None
    assets: Callable[[], Path | None] | None = None
    robot_prefix: str | None = None

    def make_for_store(self, **options: Any) -> Simulator:
        """Make the simulator whose observations a store of this task holds."""
        return (self.make_unreduced or self.make)(**options)
