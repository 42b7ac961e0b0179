"""MAML's outer step: TRPO on what the policy earns after it has adapted to each task.

An inner step maps weights w to w - rate * g(w). Its Jacobian is I - rate * H(w), which is
symmetric. With J the product of these over the steps, the meta-gradient is J' times the gradient
at the adapted weights, and the Fisher matrix is J' F J with F that of the adapted policy. The
first-order variant takes J to be I.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rollbook.agents.maml.config import MamlConfig
from rollbook.agents.maml.curvature import Curvature
from rollbook.agents.maml.experience import Experience
from rollbook.agents.maml.network import Network

_SOLVED = 1e-10

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


def policy_gradient(network: Network, weights: Tensor, experience: Experience) -> Tensor:
    """Give the gradient of each task's loss at its own weights, (tasks, size)."""
    own = weights.detach().requires_grad_()
    loss = experience.policy_gradient_loss(network(own, experience.observations))
    return torch.autograd.grad(loss, own)[0]


def inner_step(network: Network, weights: Tensor, experience: Experience, rate: float) -> Tensor:
    """Adapt each task's weights."""
    return weights - rate * policy_gradient(network, weights, experience)


class Objective:
    """Some tasks' loss and KL divergence after adapting, around the present weights.

    `experiences` holds what each inner step learns from, and last what the result is judged on.
    All results are sums over the tasks.
    """

    def __init__(
        self,
        network: Network,
        weights: Tensor,
        experiences: Sequence[Experience],
        config: MamlConfig,
    ) -> None:
        self._network, self._rate = network, config.inner_rate
        *self._supports, self._query = experiences
        self._tasks = len(self._query.shares)
        self._steps: list[Curvature] = []
        own, query = weights.repeat(self._tasks, 1), self._query
        for support in self._supports:
            if not config.first_order:
                self._steps.append(
                    Curvature(network, own, support.observations, support.policy_gradient_loss)
                )
            own = inner_step(network, own, support, self._rate)
        self._old = network(own, query.observations)
        self._old_density = self._old.log_density(query.actions)
        self._fisher = Curvature(
            network, own, query.observations, self._divergence, is_at_minimum=True
        )
        self.loss = self._loss(self._old).item()
        self.gradient = self._back(policy_gradient(network, own, query))

    def fisher_times(self, vector: Tensor) -> Tensor:
        """Multiply by the Hessian of the divergence."""
        vectors = vector.expand(self._tasks, -1)
        for step in self._steps:
            vectors = vectors - self._rate * step.times(vectors)
        return self._back(self._fisher.times(vectors))

    def at(self, weights: Tensor) -> Tensor:
        """Adapt other weights on the same episodes, and give the loss and the divergence."""
        own = weights.repeat(self._tasks, 1)
        for support in self._supports:
            own = inner_step(self._network, own, support, self._rate)
        policy = self._network(own, self._query.observations)
        return torch.stack([self._loss(policy), self._divergence(policy)])

    def _loss(self, policy: Any) -> Tensor:
        ratios = (policy.log_density(self._query.actions) - self._old_density).exp()
        return -self._query.total(ratios * self._query.advantages)

    def _divergence(self, policy: Any) -> Tensor:
        return self._query.total(policy.divergence_from(self._old))

    def _back(self, vectors: Tensor) -> Tensor:
        for step in reversed(self._steps):
            vectors = vectors - self._rate * step.times(vectors)
        return vectors.sum(dim=0)


class Update(NamedTuple):
    """The new weights, and the mean loss and divergence that they were accepted with."""

    weights: Tensor
    loss: float
    divergence: float


def meta_step(
    network: Network,
    weights: Tensor,
    groups: Sequence[Sequence[Experience]],
    config: MamlConfig,
    max_kl: float,
    spread: Map = map,
) -> Update:
    """Take the natural gradient step, or less. `spread` maps over groups, keeping their order."""
    parts = list(spread(lambda group: Objective(network, weights, group, config), groups))

    def mean(term: Callable[[Objective], Any]) -> Any:
        return sum(spread(term, parts)) / config.meta_batch_size

    def fisher_times(vector: Tensor) -> Any:
        return mean(lambda part: part.fisher_times(vector)) + config.cg_damping * vector

    gradient, before = mean(lambda part: part.gradient), mean(lambda part: part.loss)
    direction, curvature = conjugate_gradients(fisher_times, gradient, config.cg_iterations)
    if curvature > 0:
        step = direction * (2 * max_kl / curvature) ** 0.5
        for tries in range(config.line_search_steps):
            tried = weights - step * config.line_search_ratio**tries
            loss, divergence = mean(partial(Objective.at, weights=tried)).tolist()
            if loss < before and divergence < max_kl:
                return Update(tried, loss, divergence)
    return Update(weights, before, 0.0)


def conjugate_gradients(
    times: Callable[[Tensor], Tensor], target: Tensor, iterations: int
) -> tuple[Tensor, float]:
    """Solve A x = target for a positive definite A. Give x, and x'Ax."""
    solution, residual, heading = torch.zeros_like(target), target, target
    error = float(residual @ residual)
    for _ in range(iterations):
        if error < _SOLVED:
            break
        image = times(heading)
        if not (curvature := float(heading @ image)) > 0:
            break
        solution = solution + error / curvature * heading
        residual = residual - error / curvature * image
        error, earlier = float(residual @ residual), error
        heading = residual + error / earlier * heading
    return solution, float(solution @ (target - residual))
