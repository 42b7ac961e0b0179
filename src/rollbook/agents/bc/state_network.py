"""A residual MLP over states, told its task through FiLM."""

from functools import partial

import torch
from torch import Tensor, nn

from rollbook.agents.bc.blocks import FilmStack, Standardiser
from rollbook.envs.metaworld import catalogue
from rollbook.envs.metaworld.catalogue import GOAL, HAND, OBJECT, PRESENT, PREVIOUS, SECOND_OBJECT


def features(state: Tensor) -> Tensor:
    """Extend states, (B, 39), by the differences that the experts steer by."""
    hand, item, goal = state[:, HAND], state[:, OBJECT], state[:, GOAL]
    offsets = [hand - item, item - goal, hand - goal, hand - state[:, SECOND_OBJECT]]
    return torch.cat([state, *offsets, state[:, PRESENT] - state[:, PREVIOUS]], dim=1)


class StateNetwork(nn.Module):
    """Maps states (B, 39) and task indices (B,) to actions (B, 4), not yet clipped."""

    def __init__(self, tasks: int, width: int, depth: int) -> None:
        super().__init__()
        inputs = features(torch.zeros(1, catalogue.STATE_WIDTH)).shape[1]
        self.standardise = Standardiser(inputs)
        self.stem = nn.Linear(inputs, width)
        self.stack = FilmStack(partial(nn.Embedding, tasks), width, depth, catalogue.ACTION_WIDTH)

    def forward(self, state: Tensor, task: Tensor) -> Tensor:
        """Predict the expert's action."""
        action: Tensor = self.stack(self.stem(self.standardise(features(state))), task)
        return action
