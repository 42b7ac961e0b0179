"""Features of each camera or of the cloud, the objects' places from those, and then actions."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rollbook.agents.bc.blocks import FilmStack, Standardiser
from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.config import PixelConfig
from rollbook.agents.bc.encoders import TEXT_WIDTH, Keypoints, PointNet
from rollbook.agents.bc.heads import Head

_OFFSETS = 6


class Prediction(NamedTuple):
    """What the network makes of a window."""

    given: Tensor  # the head's input
    terminate: Tensor  # (B,), the logit of the task being done
    offsets: Tensor  # (B, 6)


class PixelNetwork(nn.Module):
    """Maps pictures, an instruction, and the robot's state or named observations to actions."""

    text_probe: Tensor  # the first instruction's vector, by which its encoder is recognised

    def __init__(self, card: BcCard, text_inputs: int) -> None:
        super().__init__()
        config, pixels = card.config, card.config.pixels or PixelConfig()
        cameras, width = len(card.cameras), config.width
        robot, window, columns = card.robot_width, config.timing.window, card.state_columns
        self._hand = slice(columns["hand"], columns["hand"] + 3) if columns else None
        self.register_buffer("text_probe", torch.zeros(text_inputs))
        self.standardise = Standardiser(robot)
        self.text = nn.Sequential(nn.Linear(text_inputs, TEXT_WIDTH), nn.LayerNorm(TEXT_WIDTH))
        # One encoder for each camera. Checkpoints hold their weights under this name.
        self.eyes = nn.ModuleList(
            eyes := [
                PointNet(config.points, window, knows_hand=bool(columns))
                if config.points
                else Keypoints(pixels, window, card.resnet)
                for _ in range(cameras)
            ]
        )
        seen = sum(encoder.width for encoder in eyes)
        self.scale_seen = nn.BatchNorm1d(seen)
        self.stem = nn.Linear(seen + robot, width)
        film = partial(nn.Linear, TEXT_WIDTH)
        self.locate = FilmStack(film, width, 1, _OFFSETS)
        self.steer = nn.Linear(_OFFSETS, width)
        self.head = Head(config, card.widths[1])
        self.stack = FilmStack(
            film, width, 2 if self.head.velocity else config.depth, 1 + self.head.width
        )

    def forward(self, windows: Sequence[Tensor], robot: Tensor, text: Tensor) -> Prediction:
        """Take each encoder's window, the robot's state and the text's vector."""
        task, hand = self.text(text), robot[:, self._hand] if self._hand else None
        seen = torch.cat(
            [encode(w, task, hand) for encode, w in zip(self.eyes, windows, strict=True)], dim=1
        )
        with torch.autocast(seen.device.type, enabled=False):  # only the encoders gain from it
            task = task.float()
            hidden = self.stem(
                torch.cat([self.scale_seen(seen.float()), self.standardise(robot)], dim=1)
            )
            places = self.locate(hidden, task)
            outputs = self.stack(hidden + self.steer(places), task)
        return Prediction(outputs[:, 1:], outputs[:, 0], places)
