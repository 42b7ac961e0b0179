"""A residual MLP over states, told its task through FiLM."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from rollbook.envs.metaworld import catalogue
from rollbook.envs.metaworld.catalogue import GOAL, HAND, OBJECT, PRESENT, PREVIOUS, SECOND_OBJECT

_MIN_SCALE = 1e-3  # keeps a column that hardly varies in the data from being blown up


def features(state: Tensor) -> Tensor:
    """Extend states, (B, 39), by the differences that the experts steer by."""
    hand, item, goal = state[:, HAND], state[:, OBJECT], state[:, GOAL]
    offsets = [hand - item, item - goal, hand - goal, hand - state[:, SECOND_OBJECT]]
    return torch.cat([state, *offsets, state[:, PRESENT] - state[:, PREVIOUS]], dim=1)


class StateNetwork(nn.Module):
    """Maps states (B, 39) and task indices (B,) to actions (B, 4), not yet clipped."""

    mean: Tensor
    scale: Tensor

    def __init__(self, tasks: int, width: int, depth: int) -> None:
        super().__init__()
        inputs = features(torch.zeros(1, catalogue.STATE_WIDTH)).shape[1]
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))
        self.stem = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(_Block(tasks, width) for _ in range(depth))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, catalogue.ACTION_WIDTH))

    def standardise_by(self, states: Tensor) -> None:
        """Take the input statistics from the training states. They are saved with the weights."""
        values = features(states)
        self.mean.copy_(values.mean(dim=0))
        self.scale.copy_(values.std(dim=0, correction=0).clamp(min=_MIN_SCALE))

    def forward(self, state: Tensor, task: Tensor) -> Tensor:
        """Predict the expert's action."""
        hidden = self.stem((features(state) - self.mean) / self.scale)
        for block in self.blocks:
            hidden = block(hidden, task)
        action: Tensor = self.head(hidden)
        return action


class _Block(nn.Module):
    def __init__(self, tasks: int, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.film = nn.Embedding(tasks, 2 * width)
        nn.init.zeros_(self.film.weight)
        self.layers = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, hidden: Tensor, task: Tensor) -> Tensor:
        gain, shift = self.film(task).chunk(2, dim=1)
        update: Tensor = self.layers(self.norm(hidden) * (1 + gain) + shift)
        return hidden + update


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch to one thread: sums split over threads round differently for each count."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
