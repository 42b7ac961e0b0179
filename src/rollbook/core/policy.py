"""What the evaluator needs from an agent."""

from collections.abc import Mapping
from typing import Protocol

from rollbook.core.episode import Array


class Policy(Protocol):
    """Chooses actions for a batch of episodes of one task, which keep their rows throughout.

    One that needs pictures also has the attribute `view`, a `RenderConfig`.
    """

    def reset(self, task: str) -> None:
        """Forget the episodes before, and get ready for new ones of `task`."""

    def act(self, observations: Mapping[str, Array]) -> Array:
        """Map observations to actions, (B, A), which are clipped to the task's bounds.

        It may give a chunk, (B, K, A), and is then asked again once that has been played.
        Each is (B, ...): numbers under their store keys, texts under `instruction`, and frames,
        (B, H, W, 3), under each camera's name. Frames are drawn only if they are asked for.
        In an Atari game the one observation is `frames`, and actions are whole numbers, (B,).
        """


def act_ahead(policy: Policy, observations: Mapping[str, Array]) -> Array:
    """Ask for a whole chunk, also of a policy that would hand it out one action at a time.

    Such a policy has the method `act_ahead`, and is not shown the steps within the chunk.
    """
    actions: Array = getattr(policy, "act_ahead", policy.act)(observations)
    return actions
