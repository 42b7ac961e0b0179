"""The steps of some tasks' episodes, and the losses on them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rollbook.core.episode import Array

# Tasks are learned from in groups of about this many steps, whose activations stay in the cache.
_ROWS_A_GROUP = {"cpu": 4096, "cuda": 2**20}


class Rows(NamedTuple):
    """All steps of one task's episodes under one policy."""

    observations: Array
    actions: Array
    advantages: Array  # standardised
    shares: Array  # sum to 1, and give each episode the same weight whatever its length


class Experience(NamedTuple):
    """`Rows` of several tasks, (tasks, rows, ...), padded with rows that have no share."""

    observations: Tensor
    actions: Tensor
    advantages: Tensor
    shares: Tensor

    @classmethod
    def of(cls, tasks: Sequence[Rows], device: torch.device) -> "Experience":
        """Stack them."""
        columns = (
            [torch.from_numpy(each) for each in column] for column in zip(*tasks, strict=True)
        )
        return cls(*(pad_sequence(each, batch_first=True).to(device) for each in columns))

    def total(self, values: Tensor) -> Tensor:
        """Average (tasks, rows) within each task, and sum over the tasks."""
        return (values * self.shares).sum()

    def policy_gradient_loss(self, policy: Any) -> Tensor:
        """Give the loss whose gradient is REINFORCE's."""
        return -self.total(policy.log_density(self.actions) * self.advantages)


def rows_of(observations: Array, actions: Array, advantages: Array, is_live: Array) -> Rows:
    """Keep the live steps of one task's arrays, (steps, episodes, ...)."""
    shares = (is_live / is_live.sum(axis=0) / is_live.shape[1])[is_live]
    centred = advantages[is_live] - (advantages[is_live] * shares).sum()
    standard = centred / (np.sqrt((centred * centred * shares).sum()) + 1e-8)
    return Rows(
        observations[is_live],
        actions[is_live],
        standard.astype(np.float32),
        shares.astype(np.float32),
    )


def groups(tasks: int, rows_a_task: int, device: torch.device) -> list[slice]:
    """Split the tasks, in a way that the number of workers has no part in."""
    size = max(1, _ROWS_A_GROUP[device.type] // rows_a_task)
    return [slice(first, first + size) for first in range(0, tasks, size)]
