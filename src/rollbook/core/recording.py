"""Demonstrations that were recorded as a simulator's states, and simulators that play them."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from rollbook.core.episode import Array
from rollbook.core.task import Simulator, Transition


class Recording(NamedTuple):
    """What a suite has recognised in an episode of somebody's dataset."""

    task: str
    options: Mapping[str, Any]  # the arguments to make the task's simulator with
    scene: str  # the model's XML
    states: Array  # (T, N), the state that each action was chosen in, or (T + 1, N)
    recorded_with: Mapping[str, str]  # versions by package, as far as the file states them
    # By package, how the versions that can play it begin, such as `1.4`, and the one to choose.
    needs: Mapping[str, tuple[str, str]]


class Distance(NamedTuple):
    """How far apart two states are, each figure the largest of its kind."""

    joints: float  # of any joint, the objects' too, in metres or radians
    hands: float  # in metres
    turns: float  # of the hands, in radians
    grippers: float  # of their joints


class RecordingSimulator(Simulator):
    """A simulator whose `begin` also takes a `Start` with a scene.

    Such an episode never ends by itself, since people go on after they have succeeded. The
    `success` of its steps tells whether the task has been achieved so far.
    """

    @abstractmethod
    def recorded_state(self) -> Array:
        """Give the present state as a recording would hold it, (N,)."""

    @abstractmethod
    def visit(self, state: Array, action: Array | None = None) -> Transition:
        """Go to a recorded `state` without simulating. `action` is the one that led there."""

    @abstractmethod
    def distance(self, first: Array, second: Array) -> Distance:
        """Measure how far apart two recorded states are."""
