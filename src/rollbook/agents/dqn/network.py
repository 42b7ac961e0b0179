"""The Q-network."""

import math

import torch
from torch import Tensor, nn

from rollbook.agents.dqn.config import NETWORKS, DqnCard


class QNetwork(nn.Module):
    """Maps uint8 stacks, (B, stack, H, W) or (B, stack, H, W, 3), to values (B, actions)."""

    def __init__(self, card: DqnCard) -> None:
        super().__init__()
        convolutions, width = NETWORKS[card.config.network]
        channels = card.config.env.frame_stack * math.prod(card.frame_shape[2:])
        sides, layers = card.frame_shape[:2], list[nn.Module]()
        for outputs, kernel, stride in convolutions:
            layers += [nn.Conv2d(channels, outputs, kernel, stride), nn.ReLU(inplace=True)]
            channels, sides = outputs, tuple((side - kernel) // stride + 1 for side in sides)
        self.convolutions = nn.Sequential(*layers)
        self.hidden = nn.Linear(channels * math.prod(sides), width)
        self.advantage = nn.Linear(width, card.actions)
        self.value = nn.Linear(width, 1) if card.config.dueling else None

    def forward(self, stacks: Tensor) -> Tensor:
        """Give each action's value."""
        # Channels stay last in memory, which the CPU's convolutions are fastest on.
        frames = stacks.unbind(dim=1)
        pixels = torch.stack(frames, dim=3) if stacks.ndim == 4 else torch.cat(frames, dim=3)
        maps = self.convolutions(pixels.float().div_(255).permute(0, 3, 1, 2))
        hidden = self.hidden(maps.permute(0, 2, 3, 1).flatten(1)).relu()
        values: Tensor = self.advantage(hidden)
        if self.value is not None:
            values = self.value(hidden) + values - values.mean(dim=1, keepdim=True)
        return values
