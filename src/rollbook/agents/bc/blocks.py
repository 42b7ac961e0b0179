"""The layers that both networks share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

MIN_SCALE = 1e-3  # keeps a column that hardly varies in the data from being blown up


class FilmStack(nn.Module):
    """Maps (B, width) to (B, outputs). The task scales and shifts each block's input (FiLM)."""

    def __init__(
        self, make_film: Callable[[int], nn.Module], width: int, depth: int, outputs: int
    ) -> None:
        super().__init__()
        self.films = nn.ModuleList(make_film(2 * width) for _ in range(depth))
        for weight in self.films.parameters():
            nn.init.zeros_(weight)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
            for _ in range(depth)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, outputs))

    def forward(self, hidden: Tensor, task: Tensor) -> Tensor:
        """Run the blocks. `task` is the input of the layers that `make_film` made."""
        for film, block in zip(self.films, self.blocks, strict=True):
            gain, shift = film(task).chunk(2, dim=1)
            normal = nn.functional.layer_norm(hidden, hidden.shape[1:])
            hidden = hidden + block(normal * (1 + gain) + shift)
        outputs: Tensor = self.head(hidden)
        return outputs


class Standardiser(nn.Module):
    """Scales columns by the training data's statistics, which are saved with the weights."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, rows: Tensor) -> None:
        """Take the statistics from `rows`, (N, width)."""
        self.mean.copy_(rows.mean(dim=0))
        self.scale.copy_(rows.std(dim=0, correction=0).clamp(min=MIN_SCALE))

    def forward(self, rows: Tensor) -> Tensor:
        """Centre and scale."""
        return (rows - self.mean) / self.scale
