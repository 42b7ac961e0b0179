"""Keypoints from each camera, the objects' places from those, and actions from all of it."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rollbook.agents.bc.blocks import FilmStack, Standardiser
from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.config import PixelConfig
from rollbook.core.task import StateLayout

_TEXT_WIDTH = 64
_OFFSETS = 6
_OFFSET_METRES = 0.1  # the unit in which offsets are predicted


def offsets(state: Tensor, layout: StateLayout) -> Tensor:
    """Give the object's and the goal's place from the hand, (B, 6): a target, never an input."""
    places = [state[:, part] - state[:, layout.hand] for part in (layout.object, layout.goal)]
    return torch.cat(places, dim=1) / _OFFSET_METRES


class Prediction(NamedTuple):
    """What the network makes of a window."""

    actions: Tensor  # (B, chunk, A), not yet clipped
    terminate: Tensor  # (B,), the logit of the task being done
    offsets: Tensor  # (B, 6)


class PixelNetwork(nn.Module):
    """Of numbers it gets the robot's own state if a layout marks it, or those that are named."""

    text_probe: Tensor  # the first instruction's vector, by which its encoder is recognised

    def __init__(self, card: BcCard, text_inputs: int) -> None:
        super().__init__()
        config, pixels = card.config, card.config.pixels or PixelConfig()
        cameras, width = len(card.cameras), config.width
        robot, self._actions = card.robot_width, card.widths[1]
        self.register_buffer("text_probe", torch.zeros(text_inputs))
        self.standardise = Standardiser(robot)
        self.text = nn.Sequential(nn.Linear(text_inputs, _TEXT_WIDTH), nn.LayerNorm(_TEXT_WIDTH))
        # One encoder for each camera. Checkpoints hold their weights under this name.
        self.eyes = nn.ModuleList(_Keypoints(pixels) for _ in range(cameras))
        seen = cameras * 5 * pixels.channels
        self.scale_seen = nn.BatchNorm1d(seen)
        self.stem = nn.Linear(seen + robot, width)
        film = partial(nn.Linear, _TEXT_WIDTH)
        self.locate = FilmStack(film, width, 1, _OFFSETS)
        self.steer = nn.Linear(_OFFSETS, width)
        self.stack = FilmStack(film, width, config.depth, pixels.chunk * self._actions + 1)

    def forward(self, windows: Sequence[Tensor], robot: Tensor, text: Tensor) -> Prediction:
        """Take each camera's (B, window, H, W, 3) in [0, 1], the robot's state and the text's."""
        task = self.text(text)
        seen = torch.cat(
            [encode(w, task) for encode, w in zip(self.eyes, windows, strict=True)], dim=1
        )
        hidden = self.stem(torch.cat([self.scale_seen(seen), self.standardise(robot)], dim=1))
        places = self.locate(hidden, task)
        outputs = self.stack(hidden + self.steer(places), task)
        return Prediction(outputs[:, 1:].unflatten(1, (-1, self._actions)), outputs[:, 0], places)


class _Keypoints(nn.Module):
    """Spatial softmax: each channel gives where it fires and how strongly, (B, 5 * channels).

    A softmax that has settled on the arm is slow to find a small marker of the arm's colour, so a
    coarse map of the whole picture goes along.
    """

    def __init__(self, config: PixelConfig) -> None:
        super().__init__()
        half, full = config.channels // 2, config.channels
        self.early = nn.Sequential(
            *_convolution(3 * config.window, half, stride=2), *_convolution(half, full, stride=2)
        )
        self.late = nn.Sequential(*_convolution(full, full, stride=1))
        self.film = nn.Linear(_TEXT_WIDTH, full)
        self.logits = nn.Conv2d(full, full, 1)
        cells = math.prod(-(-side // 8) for side in config.size)
        self.coarse = nn.Sequential(
            *_convolution(full, half, stride=2), nn.Flatten(), nn.Linear(half * cells, 2 * full)
        )

    def forward(self, window: Tensor, task: Tensor) -> Tensor:
        # Channels stay last in memory, which the CPU's convolutions are fastest on.
        stacked = torch.cat(window.unbind(dim=1), dim=3).sub_(0.5).permute(0, 3, 1, 2)
        maps = self.late(self.early(stacked)) * (1 + self.film(task))[:, :, None, None]
        logits = self.logits(maps)
        axes = [torch.linspace(-1, 1, side, device=logits.device) for side in logits.shape[2:]]
        flat = logits.flatten(2).contiguous()
        places = flat.softmax(dim=2) @ torch.cartesian_prod(*axes)
        return torch.cat([places.flatten(1), flat.amax(dim=2), self.coarse(maps)], dim=1)


def _convolution(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    convolve = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return [convolve, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
