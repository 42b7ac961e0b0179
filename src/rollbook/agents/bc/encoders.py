"""Encoders from a window of frames or of point clouds to a vector of `width` numbers."""

import math

import torch
from torch import Tensor, nn

from rollbook.agents.bc.blocks import Standardiser
from rollbook.agents.bc.card import ResNetShape
from rollbook.agents.bc.config import PixelConfig, PointsConfig
from rollbook.agents.bc.resnet import ResNet

TEXT_WIDTH = 64
_NEAR_METRES = 0.05  # offsets from the hand are magnified within about this


class Keypoints(nn.Module):
    """Spatial softmax: each channel gives where it fires and how strongly.

    A softmax that has settled on the arm is slow to find a small marker of the arm's colour, so a
    coarse map of the whole picture goes along.
    """

    def __init__(self, config: PixelConfig, window: int, resnet: ResNetShape | None) -> None:
        super().__init__()
        half, full = config.channels // 2, config.channels
        self.width = 5 * full
        self.early = (
            ResNet(resnet, window, full)
            if resnet
            else nn.Sequential(
                *_convolution(3 * window, half, stride=2), *_convolution(half, full, stride=2)
            )
        )
        self.late = nn.Sequential(
            *(layer for _ in range(config.layers) for layer in _convolution(full, full, stride=1))
        )
        self.film = nn.Linear(TEXT_WIDTH, full)
        self.logits = nn.Conv2d(full, full, 1)
        cells = math.prod(-(-side // 8) for side in config.size)
        self.coarse = nn.Sequential(
            *_convolution(full, half, stride=2), nn.Flatten(), nn.Linear(half * cells, 2 * full)
        )

    def forward(self, window: Tensor, task: Tensor, _: Tensor | None) -> Tensor:
        """Take (B, window, H, W, 3) in [0, 1]."""
        # Channels stay last in memory, which convolutions are fastest on.
        stacked = torch.cat(window.unbind(dim=1), dim=3).sub_(0.5).permute(0, 3, 1, 2)
        maps = self.late(self.early(stacked))
        maps = maps * (1 + self.film(task))[:, :, None, None]
        logits = self.logits(maps)
        axes = [torch.linspace(-1, 1, side, device=logits.device) for side in logits.shape[2:]]
        flat = logits.flatten(2).contiguous()
        with torch.autocast(flat.device.type, enabled=False):  # bfloat16 is too coarse for a place
            places = flat.float().softmax(dim=2) @ torch.cartesian_prod(*axes)
        return torch.cat([places.flatten(1), flat.amax(dim=2), self.coarse(maps)], dim=1)


class PointNet(nn.Module):
    """One small network on every point, then each feature's largest value, as in DP3.

    Where the hand's place is known, a point also has its offset from that.
    """

    def __init__(self, config: PointsConfig, window: int, *, knows_hand: bool) -> None:
        super().__init__()
        columns, full = 6 if config.colours else 3, config.channels
        self.width, self.standardise = window * full, Standardiser(columns)
        self.early = nn.Sequential(
            nn.Linear(columns + 6 * knows_hand, full // 2), nn.LayerNorm(full // 2), nn.ReLU()
        )
        self.film = nn.Linear(TEXT_WIDTH, full // 2)
        self.late = nn.Sequential(
            nn.Linear(full // 2, full), nn.LayerNorm(full), nn.ReLU(), nn.Linear(full, full)
        )

    def forward(self, window: Tensor, task: Tensor, hand: Tensor | None) -> Tensor:
        """Take (B, window, points, 3 or 6), and the hand, (B, 3)."""
        points = self.standardise(window)
        if hand is not None:
            offsets = (window[..., :3] - hand[:, None, None]) / _NEAR_METRES
            near = offsets / (1 + offsets.square().sum(dim=3, keepdim=True))
            points = torch.cat([points, offsets / 4, 4 * near], dim=3)
        gain = (1 + self.film(task))[:, None, None]
        if torch.is_grad_enabled():  # only the point at which a feature peaks has a gradient
            with torch.no_grad():
                peaks = self.late(self.early(points) * gain).max(dim=2).indices
            points = points.take_along_dim(peaks[..., None], dim=2)
        features: Tensor = self.late(self.early(points) * gain)
        return features.amax(dim=2).flatten(1)


def _convolution(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    convolve = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return [convolve, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
