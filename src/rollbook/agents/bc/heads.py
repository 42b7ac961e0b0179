"""The action heads, which turn a network's output into a chunk of actions.

`l1` gives the median of what the demonstrations do there. `flow` draws one of their ways: it learns
the velocity along straight lines from noise to chunks, and follows it from new noise.
"""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from rollbook.agents.bc.blocks import FilmStack, Standardiser
from rollbook.agents.bc.config import BcConfig
from rollbook.core.episode import Array
from rollbook.core.seeding import generator

_FREQUENCIES = 8
_DRAWS_WITH_VISION = 4  # noises for each example, since encoding it costs more than the head does


class Head(nn.Module):
    """Turns a network's output, (B, `width`), into actions. A plain `l1` has no weights."""

    def __init__(self, config: BcConfig, actions: int) -> None:
        super().__init__()
        self._config, self.shape = config, (config.timing.chunk, actions)
        is_flow, size = config.head == "flow", math.prod(self.shape)
        self.width = config.width if is_flow else size
        self.standardise = Standardiser(size) if is_flow or config.relative_to else None
        self.velocity = _Velocity(size, config.width, config.depth) if is_flow else None

    def fit(self, targets: Tensor) -> None:
        """Fit the normalisation to chunks of actions, (N, chunk, A)."""
        if self.standardise:
            self.standardise.fit(targets.flatten(1))

    def draw_noise(self, rng: np.random.Generator, count: int) -> dict[str, Array]:
        """Draw the noise and times that `loss` needs for `count` examples."""
        if not self.velocity:
            return {}
        draws = (count, _DRAWS_WITH_VISION if self._config.vision else 1)
        return {
            "noise": rng.standard_normal((*draws, math.prod(self.shape)), np.float32),
            "time": rng.random((*draws, 1), np.float32),
        }

    def loss(
        self, given: Tensor, targets: Tensor, is_real: Tensor, drawn: dict[str, Tensor]
    ) -> Tensor:
        """Score what the network has `given` against chunks, (B, chunk, A)."""
        wanted = self.standardise(targets.flatten(1)) if self.standardise else targets.flatten(1)
        if not self.velocity:
            # L1: the experts switch phases abruptly, and a mean of two phases suits neither.
            errors: Tensor = (given - wanted).abs().unflatten(1, self.shape).mean(dim=2)
            return (errors * is_real).sum() / is_real.sum().clamp(min=1)
        noise, time = drawn["noise"], drawn["time"]
        line = wanted[:, None] - noise
        context = given[:, None].expand(-1, noise.shape[1], -1)
        found: Tensor = self.velocity(
            *(tensor.flatten(0, 1) for tensor in (noise + time * line, time, context))
        )
        return (found - line.flatten(0, 1)).square().mean()

    def actions(self, given: Tensor, *stream: int) -> Tensor:
        """Give chunks, (B, chunk, A). Noise follows from `stream` and the row alone."""
        chunks, config = given, self._config
        if self.velocity:
            noise = generator("sampling", *stream).standard_normal(
                (len(given), math.prod(self.shape)), np.float32
            )
            chunks = config.temperature * torch.from_numpy(noise).to(given.device)
            for step in range(config.flow_steps):
                time = chunks.new_full((len(chunks), 1), step / config.flow_steps)
                chunks = chunks + self.velocity(chunks, time, given) / config.flow_steps
        if self.standardise:
            chunks = chunks * self.standardise.scale + self.standardise.mean
        return chunks.reshape(-1, *self.shape)


class _Velocity(nn.Module):
    def __init__(self, size: int, width: int, depth: int) -> None:
        super().__init__()
        self.lift, self.clock = nn.Linear(size, width), nn.Linear(2 * _FREQUENCIES, width)
        self.stack = FilmStack(partial(nn.Linear, width), width, depth, size)

    def forward(self, chunks: Tensor, time: Tensor, context: Tensor) -> Tensor:
        angles = time * (math.pi / 2 * 1.6 ** torch.arange(_FREQUENCIES, device=time.device))
        condition = context + self.clock(torch.cat([angles.sin(), angles.cos()], dim=1))
        velocity: Tensor = self.stack(self.lift(chunks) + condition, nn.functional.gelu(condition))
        return velocity
