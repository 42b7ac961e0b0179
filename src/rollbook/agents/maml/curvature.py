"""Products with the Hessian of a loss on the policy, by Pearlmutter's method.

A vector is pushed forward through the layers as a change of their weights, and the change that
it makes to backpropagation is carried back. Autograd does only the distribution's part: over the
whole network it takes half as long again, and these products are most of an iteration.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rollbook.agents.maml.network import Network


class Curvature:
    """Each task's own Hessian at `weights`, (tasks, size).

    A loss that `is_at_minimum` sends no error back, which leaves half of the terms.
    """

    def __init__(
        self,
        network: Network,
        weights: Tensor,
        observations: Tensor,
        loss: Callable[[Any], Tensor],
        *,
        is_at_minimum: bool = False,
    ) -> None:
        self._network, parts = network, network.unpack(weights)
        self._weights = [weight for weight, _ in network.layers(parts)]
        *self._inputs, outputs = network.activations(parts, observations)
        self._heads = [each.detach().requires_grad_() for each in network.heads(parts, outputs)]
        value = loss(network.distribution(*self._heads))
        self._head_errors = torch.autograd.grad(value, self._heads, create_graph=True)
        # All by layer. Slopes and bends are the activation's first and second derivatives below it.
        self._slopes = {
            layer: 1 - seen.square() if network.is_smooth else seen.sign()
            for layer, seen in enumerate(self._inputs)
            if layer
        }
        self._errors: dict[int, Tensor] = {}
        self._bends: dict[int, Tensor] = {}
        error = self._head_errors[0].detach()
        for layer in () if is_at_minimum else reversed(self._slopes):
            self._errors[layer] = error
            below = error @ self._weights[layer].mT
            if network.is_smooth:
                self._bends[layer] = (below * self._inputs[layer]).mul_(-2)
            error = below.mul_(self._slopes[layer])

    def times(self, vectors: Tensor) -> Tensor:
        """Multiply (tasks, size)."""
        network, moved = self._network, {}
        parts = network.unpack(vectors)
        nudges = network.layers(parts)
        change = torch.baddbmm(nudges[0][1], self._inputs[0], nudges[0][0])
        for layer, slope in self._slopes.items():
            moved[layer] = change.mul_(slope)
            change = torch.baddbmm(nudges[layer][1], self._inputs[layer], nudges[layer][0])
            change.baddbmm_(moved[layer], self._weights[layer])
        change, *products = torch.autograd.grad(
            self._head_errors, self._heads, network.heads(parts, change), retain_graph=True
        )
        for layer in reversed(range(len(nudges))):
            products[:0] = change.mT @ self._inputs[layer], change.sum(dim=1)
            if not layer:
                break
            change = change @ self._weights[layer].mT
            if layer in self._errors:
                products[0].baddbmm_(self._errors[layer].mT, moved[layer])
                change.baddbmm_(self._errors[layer], nudges[layer][0].mT)
            change.mul_(self._slopes[layer])
            if layer in self._bends:
                change.addcmul_(self._bends[layer], moved[layer])
        return torch.cat([each.flatten(1) for each in products], dim=1)
