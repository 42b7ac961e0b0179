"""Generalised advantage estimation over a linear baseline. Arrays are (steps, tasks, episodes)."""

import numpy as np
import torch

from rollbook.core.episode import Array

_RIDGE = 1e-5
_STEPS_A_UNIT = 100


def advantages_of(
    observations: Array, rewards: Array, is_live: Array, gamma: float, gae_lambda: float
) -> Array:
    """Estimate advantages. Rewards are zero after an episode's end, where `is_live` is false."""
    returns = discounted(rewards, gamma)
    values = np.zeros((len(rewards) + 1, *rewards.shape[1:]))
    for task in range(rewards.shape[1]):
        live = is_live[:, task]
        times = live.nonzero()[0]
        values[:-1, task][live] = _fit(observations[:, task][live], times, returns[:, task][live])
    return discounted(rewards + gamma * values[1:] - values[:-1], gamma * gae_lambda)


def discounted(values: Array, factor: float) -> Array:
    """Sum what is still to come at each step."""
    sums = values.astype(np.float64)
    for step in reversed(range(len(sums) - 1)):
        sums[step] += factor * sums[step + 1]
    return sums


def _fit(observations: Array, times: Array, returns: Array) -> Array:
    """Fit one task's returns to the observation, its squares and a cubic in time."""
    seen, time = observations.T.astype(np.float64), times / _STEPS_A_UNIT
    cubic = [time, time * time, time * time * time, np.ones_like(time)]
    # In torch, whose number of threads is fixed here, as numpy's is not.
    features = torch.from_numpy(np.concatenate([seen, seen * seen, cubic]))
    normal = features @ features.T + _RIDGE * torch.eye(len(features))
    wanted = features @ torch.from_numpy(returns)
    solution = torch.linalg.lstsq(normal, wanted[:, None], driver="gelsd").solution[:, 0]
    fitted: Array = (solution @ features).numpy()
    return fitted
