"""The outer step's derivatives, against finite differences in double precision."""

import numpy as np
import pytest
import torch

from rollbook.agents.maml.advantages import advantages_of
from rollbook.agents.maml.config import MamlConfig
from rollbook.agents.maml.experience import Experience, rows_of
from rollbook.agents.maml.network import Network
from rollbook.agents.maml.trpo import (
    Objective,
    conjugate_gradients,
    inner_step,
    meta_step,
    policy_gradient,
)
from rollbook.suites.families.family import Spaces

TASKS, ROWS = 3, 12
CASES = pytest.mark.parametrize(
    "options",
    [
        {"inner_steps": 0},
        {"inner_steps": 1},
        {"inner_steps": 3},
        {"inner_steps": 2, "nonlinearity": "relu", "hidden_sizes": [5, 6, 4]},
        {"inner_steps": 2, "hidden_sizes": []},
    ],
    ids=str,
)
POLICIES = pytest.mark.parametrize("is_discrete", [False, True], ids=["gaussian", "categorical"])


def problem(is_discrete=False, **options):
    config = MamlConfig(**{"hidden_sizes": [5, 4], "meta_batch_size": TASKS} | options)
    network, rng = Network(config, Spaces(4, 3, is_discrete)), np.random.default_rng(0)

    def normal(*shape):
        return torch.from_numpy(rng.normal(size=shape))

    def experience():
        chosen = torch.from_numpy(rng.integers(3, size=(TASKS, ROWS)))
        actions = chosen if is_discrete else normal(TASKS, ROWS, 3)
        shares = normal(TASKS, ROWS).softmax(1)
        return Experience(normal(TASKS, ROWS, 4), actions, normal(TASKS, ROWS), shares)

    experiences = [experience() for _ in range(config.inner_steps + 1)]
    return network, 0.3 * normal(network.size), experiences, config


@CASES
@POLICIES
def test_the_meta_gradient_is_the_slope_of_the_loss_after_adapting(is_discrete, options):
    network, weights, experiences, config = problem(is_discrete, **options)
    objective = Objective(network, weights, experiences, config)
    slopes = [
        (objective.at(weights + nudge) - objective.at(weights - nudge))[0] / 2e-6
        for nudge in 1e-6 * torch.eye(network.size, dtype=torch.float64)
    ]
    assert objective.gradient.abs().max() > 0.01
    torch.testing.assert_close(objective.gradient, torch.stack(slopes), atol=1e-7, rtol=1e-5)


@CASES
@POLICIES
def test_the_fisher_product_is_the_curvature_of_the_divergence(is_discrete, options):
    network, weights, experiences, config = problem(is_discrete, **options)
    objective = Objective(network, weights, experiences, config)
    vectors = torch.from_numpy(np.random.default_rng(1).normal(size=(6, network.size)))
    for left in vectors[1:]:
        corners = [
            a * b * objective.at(weights + 1e-5 * (a * left + b * vectors[0]))[1]
            for a in (1, -1)
            for b in (1, -1)
        ]
        found = left @ objective.fisher_times(vectors[0])
        assert found.item() == pytest.approx(sum(corners).item() / 4e-10, rel=1e-4, abs=1e-4)


def test_first_order_takes_the_gradient_at_the_adapted_weights():
    network, weights, (lesson, exam), config = problem(first_order=True)
    adapted = inner_step(network, weights.repeat(TASKS, 1), lesson, config.inner_rate)
    first = Objective(network, weights, [lesson, exam], config).gradient
    torch.testing.assert_close(first, policy_gradient(network, adapted, exam).sum(0))
    assert (first - Objective(*problem()).gradient).abs().max() > 1e-3


@POLICIES
def test_densities_and_divergences_are_those_of_torch(is_discrete):
    network, weights, (lesson, _), _ = problem(is_discrete)
    ours = [network(w.repeat(TASKS, 1), lesson.observations) for w in (weights, weights.flip(0))]
    theirs = [
        torch.distributions.Categorical(logits=each.log_chances)
        if is_discrete
        else torch.distributions.Independent(
            torch.distributions.Normal(each.means, each.log_stds.exp()), 1
        )
        for each in ours
    ]
    wanted = torch.distributions.kl_divergence(*theirs)
    torch.testing.assert_close(ours[0].divergence_from(ours[1]), wanted)
    gap = ours[0].log_density(lesson.actions) - theirs[0].log_prob(lesson.actions)
    assert gap.std() < 1e-12


@pytest.mark.parametrize("max_kl", [1e-3, 5.0])
def test_a_step_lowers_the_loss_within_the_trust_region(max_kl):
    network, weights, experiences, config = problem(line_search_steps=40)
    objective = Objective(network, weights, experiences, config)
    update = meta_step(network, weights, [experiences], config, max_kl)
    loss, divergence = objective.at(update.weights) / TASKS
    assert loss < objective.loss / TASKS
    assert 0 < divergence < max_kl


def test_without_advantages_the_weights_stay():
    network, weights, experiences, config = problem()
    flat = [each._replace(advantages=0 * each.advantages) for each in experiences]
    assert meta_step(network, weights, [flat], config, 0.01).weights.equal(weights)


def test_the_trust_region_shrinks_only_if_asked():
    for final, sizes in {None: [0.5, 0.5, 0.5], 0.1: [0.5, 0.3, 0.1]}.items():
        config = MamlConfig(iterations=3, max_kl=0.5, final_max_kl=final)
        assert [config.max_kl_at(each) for each in range(3)] == pytest.approx(sizes)


def test_conjugate_gradients_solve_a_system():
    root = torch.from_numpy(np.random.default_rng(0).normal(size=(6, 6)))
    matrix, target = root @ root.T + torch.eye(6), root[0]
    solution, curvature = conjugate_gradients(lambda vector: matrix @ vector, target, 6)
    torch.testing.assert_close(solution, torch.linalg.solve(matrix, target))
    assert curvature == pytest.approx((solution @ matrix @ solution).item())


def test_advantages_follow_their_definition():
    rng, gamma, decay = np.random.default_rng(0), 0.9, 0.7
    is_live = np.arange(30)[:, None, None] < np.array([[30, 11, 24]])
    seen, rewards = rng.normal(size=(30, 1, 3, 2)), rng.normal(size=(30, 1, 3)) * is_live
    steps = [(t, e) for t, _, e in np.argwhere(is_live)]
    returns = [sum(gamma**k * r for k, r in enumerate(rewards[t:, 0, e])) for t, e in steps]
    features = np.array(
        [[*seen[t, 0, e], *seen[t, 0, e] ** 2, *(t / 100) ** np.arange(4)] for t, e in steps]
    )
    fitted = np.linalg.solve(features.T @ features + 1e-5 * np.eye(8), features.T @ returns)
    values = dict(zip(steps, features @ fitted, strict=True))
    errors = {
        (t, e): rewards[t, 0, e] + gamma * values.get((t + 1, e), 0) - values[t, e]
        for t, e in steps
    }
    wanted = [
        sum((gamma * decay) ** k * errors.get((t + k, e), 0) for k in range(30)) for t, e in steps
    ]
    found = advantages_of(seen, rewards, is_live, gamma, decay)
    np.testing.assert_allclose(found[is_live], wanted, atol=1e-6)
    rows = rows_of(seen[:, 0], seen[:, 0], found[:, 0], is_live[:, 0])
    assert rows.shares[:3] == pytest.approx([1 / 90, 1 / 33, 1 / 72])
    assert [rows.shares @ rows.advantages**n for n in range(3)] == pytest.approx(
        [1, 0, 1], abs=1e-5
    )
