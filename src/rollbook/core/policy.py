"""What the evaluator needs from an agent."""

from collections.abc import Mapping
from typing import Protocol

from rollbook.core.episode import Array, Floats


class Policy(Protocol):
    """Chooses actions for a batch of episodes of one task."""

    def reset(self, task: str) -> None:
        """Forget the episodes before, and get ready for new ones of `task`."""

    def act(self, observations: Mapping[str, Array]) -> Floats:
        """Map observations, each (B, ...) under its store key, to actions (B, 4) in [-1, 1]."""
