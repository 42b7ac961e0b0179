"""A trained Q-network as a policy."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from rollbook.agents.cards import read_card
from rollbook.agents.checkpoints import filled, read_weights
from rollbook.agents.compute import choose_device, repeatable
from rollbook.agents.dqn.config import DqnCard
from rollbook.agents.dqn.network import QNetwork
from rollbook.core.episode import Array
from rollbook.core.errors import UsageError


class GreedyPolicy:
    """A `Policy` that takes the action of the highest value. `env` says how to make its game."""

    def __init__(self, network: QNetwork, card: DqnCard) -> None:
        self.env = card.config.env
        self._network, self._shape = network.eval(), (self.env.frame_stack, *card.frame_shape)

    def reset(self, task: str) -> None:
        """Refuse another game."""
        if task != self.env.env_id:
            raise UsageError(f"the policy was not trained on {task}, only on {self.env.env_id}")

    def act(self, observations: Mapping[str, Array]) -> Array:
        """Map `observations["frames"]`, a batch of the game's observations, to actions (B,)."""
        frames = np.asarray(observations.get("frames", ()))
        wanted = self._shape[self._shape[0] == 1 :]  # `make_env` gives a single frame no axis
        if frames.shape[1:] != wanted or frames.dtype != np.uint8:
            raise UsageError(
                f"the policy reads `frames` as a batch of uint8 {wanted}, "
                f"found {frames.dtype} {frames.shape}"
            )
        stacks = torch.tensor(frames.reshape(-1, *self._shape))
        with torch.inference_mode(), repeatable():
            values = self._network(stacks.to(self._network.hidden.weight.device))
        actions: Array = values.argmax(dim=1).cpu().numpy()
        return actions


def load_dqn(folder: Path, device: str = "cpu") -> GreedyPolicy:
    """Load the policy that `rollbook train dqn` saved in `folder`."""
    card, weights = read_card(folder, DqnCard), read_weights(folder)
    with torch.device("meta"):
        network = QNetwork(card)
    return GreedyPolicy(filled(network, weights, folder).to(choose_device(device)), card)
