"""A Gaussian or categorical MLP policy, run with weights of its own for each task."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rollbook.agents.maml.config import MamlConfig
from rollbook.core.errors import UsageError, shorten
from rollbook.suites.families.family import Spaces

_MIN_LOG_STD = math.log(1e-6)


class Gaussian:
    """Means (tasks, rows, actions), and log standard deviations (tasks, 1, actions)."""

    def __init__(self, means: Tensor, log_stds: Tensor) -> None:
        self.means, self.log_stds = means, log_stds

    @property
    def mode(self) -> Tensor:
        """The likeliest actions."""
        return self.means

    def sample(self, noise: Tensor) -> Tensor:
        """Turn standard normal noise into actions."""
        return torch.addcmul(self.means, noise, self.log_stds.exp())

    def log_density(self, actions: Tensor) -> Tensor:
        """Give (tasks, rows), up to a constant."""
        errors = (actions - self.means) * (-self.log_stds).exp()
        return -0.5 * errors.square().sum(-1) - self.log_stds.sum(-1)

    def divergence_from(self, old: "Gaussian") -> Tensor:
        """Give KL(self, old), (tasks, rows)."""
        shift = (self.means - old.means) * (-old.log_stds).exp()
        growth = self.log_stds - old.log_stds
        return 0.5 * shift.square().sum(-1) + (0.5 * (2 * growth).expm1() - growth).sum(-1)


class Categorical:
    """Logits (tasks, rows, actions)."""

    def __init__(self, logits: Tensor) -> None:
        self.log_chances = logits.log_softmax(-1)

    @property
    def mode(self) -> Tensor:
        """The likeliest actions."""
        return self.log_chances.argmax(-1)

    def sample(self, noise: Tensor) -> Tensor:
        """Turn Gumbel noise into actions."""
        return (self.log_chances + noise).argmax(-1)

    def log_density(self, actions: Tensor) -> Tensor:
        """Give (tasks, rows)."""
        return self.log_chances.gather(-1, actions[..., None])[..., 0]

    def divergence_from(self, old: "Categorical") -> Tensor:
        """Give KL(self, old), (tasks, rows)."""
        return (self.log_chances.exp() * (self.log_chances - old.log_chances)).sum(-1)


class Network:
    """The shape of a policy. Its weights are one flat vector, and so (tasks, size) for many."""

    def __init__(self, config: MamlConfig, spaces: Spaces) -> None:
        self.spaces = spaces
        self.is_smooth = config.nonlinearity == "tanh"
        widths = (spaces.observations, *config.hidden_sizes, spaces.actions)
        # Named as pytorch-maml-rl names them.
        self.shapes: dict[str, tuple[int, ...]] = {}
        for number, (before, after) in enumerate(itertools.pairwise(widths), start=1):
            is_mean = number == len(widths) - 1 and not spaces.is_discrete
            name = "mu" if is_mean else f"layer{number}"
            self.shapes |= {f"{name}.weight": (after, before), f"{name}.bias": (after,)}
        if not spaces.is_discrete:
            self.shapes["sigma"] = (spaces.actions,)
        self._sizes = [math.prod(shape) for shape in self.shapes.values()]
        self.size = sum(self._sizes)

    def __call__(self, weights: Tensor, observations: Tensor) -> Any:
        """Give the distribution of actions for observations (tasks, rows, width)."""
        return self.run(self.unpack(weights), observations)

    def unpack(self, weights: Tensor) -> list[Tensor]:
        """Give views that multiply (tasks, rows, width) from the right, or are added to it."""
        parts = zip(weights.split(self._sizes, dim=1), self.shapes.values(), strict=True)
        return [part.view(len(part), shape[0], -1).mT for part, shape in parts]

    def run(self, parts: list[Tensor], observations: Tensor) -> Any:
        """Run the network on weights that are unpacked already."""
        return self.distribution(*self.heads(parts, self.activations(parts, observations)[-1]))

    def layers(self, parts: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Give each layer's weight and bias."""
        return list(zip(parts[::2], parts[1::2], strict=False))

    def activations(self, parts: list[Tensor], observations: Tensor) -> list[Tensor]:
        """Give each layer's input, and last the output."""
        bend, values = torch.tanh_ if self.is_smooth else torch.relu_, [observations]
        *hidden, last = self.layers(parts)
        for weight, bias in hidden:
            values.append(bend(torch.baddbmm(bias, values[-1], weight)))
        return [*values, torch.baddbmm(last[1], values[-1], last[0])]

    def heads(self, parts: list[Tensor], outputs: Tensor) -> list[Tensor]:
        """Give what the distribution is made of."""
        return [outputs] if self.spaces.is_discrete else [outputs, parts[-1]]

    def distribution(self, outputs: Tensor, log_stds: Tensor | None = None) -> Any:
        """Make it from its `heads`."""
        if log_stds is None:
            return Categorical(outputs)
        return Gaussian(outputs, log_stds.clamp(min=_MIN_LOG_STD))

    def initial(self, seed: int) -> Tensor:
        """Draw Glorot's weights, with no bias and a standard deviation of 1."""
        weights, rng = torch.zeros(self.size), torch.Generator().manual_seed(seed)
        for tensor in self.named(weights).values():
            if tensor.ndim == 2:
                torch.nn.init.xavier_uniform_(tensor, generator=rng)
        return weights

    def named(self, weights: Tensor) -> dict[str, Tensor]:
        """Give views of one policy's weights by their names."""
        parts = zip(self.shapes.items(), weights.split(self._sizes), strict=True)
        return {name: part.view(shape) for (name, shape), part in parts}

    def flatten(self, tensors: Mapping[str, Tensor]) -> Tensor:
        """Undo `named`, and refuse weights of another shape by the first layer that differs."""
        for name, shape in self.shapes.items():
            if name not in tensors:
                raise UsageError(f"the config calls for {name} {shape}, which the weights lack")
            if (found := tuple(tensors[name].shape)) != shape:
                raise UsageError(
                    f"{name} is {found} in the weights, and the config calls for {shape}"
                )
            if not tensors[name].float().isfinite().all():
                raise UsageError(f"{name} holds NaN or infinity")
        if extra := sorted(tensors.keys() - self.shapes.keys()):
            raise UsageError(f"the weights have {shorten(extra[0])}, which the config does not")
        return torch.cat([tensors[name].detach().float().flatten() for name in self.shapes])
