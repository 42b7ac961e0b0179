"""A residual MLP over states, conditioned on its task through FiLM."""

from functools import partial

import torch
from torch import Tensor, nn

from rollbook.agents.bc.blocks import FilmStack, Standardiser
from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.heads import Head


class StateNetwork(nn.Module):
    """Maps windows of inputs from `TaskSpaces`, and task indices, to the input of its head."""

    def __init__(self, card: BcCard) -> None:
        super().__init__()
        (inputs, outputs), config = card.widths, card.config
        inputs *= config.timing.window
        self.standardise = Standardiser(inputs)
        self.stem = nn.Linear(inputs, config.width)
        film = partial(nn.Embedding, len(card.tasks))
        self.head = Head(config, outputs)
        self.stack = FilmStack(
            film, config.width, 2 if self.head.velocity else config.depth, self.head.width
        )

    def forward(self, windows: Tensor, task: Tensor, noise: Tensor | None = None) -> Tensor:
        """Take (B, window, inputs) and (B,). `noise` is added to the standardised inputs."""
        inputs = self.standardise(with_changes(windows))
        outputs: Tensor = self.stack(self.stem(inputs if noise is None else inputs + noise), task)
        return outputs


def with_changes(windows: Tensor) -> Tensor:
    """Give the latest inputs, then their small changes since each earlier step, to be scaled up."""
    return torch.cat([windows[:, -1], (windows[:, -1:] - windows[:, :-1]).flatten(1)], dim=1)
