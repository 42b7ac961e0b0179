"""Play tasks, adapt to them and play them again, over any number of workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rollbook.agents.compute import repeatable, thread_pool
from rollbook.agents.maml.advantages import advantages_of
from rollbook.agents.maml.config import MamlConfig
from rollbook.agents.maml.experience import Experience, Rows, groups, rows_of
from rollbook.agents.maml.network import Network
from rollbook.agents.maml.trpo import inner_step
from rollbook.core.episode import Array
from rollbook.core.errors import RollbookError, UsageError
from rollbook.core.machine import usable_memory_mb
from rollbook.core.seeding import generator
from rollbook.core.workers import worker_pool
from rollbook.suites.families.family import Family, Play, Task

Name = tuple[int | str, ...]  # of a random stream


@dataclass(frozen=True)
class Setup:
    """All that a worker needs but the weights and the tasks."""

    config: MamlConfig
    rates: tuple[float, ...]  # of the inner steps
    device: torch.device
    is_training: bool = False  # so the experience is kept


class Adaptation(NamedTuple):
    """One task's results, before each inner step and after the last."""

    returns: Array  # (rounds, episodes), undiscounted
    successes: Array | None  # likewise, if the family knows success
    paths: list[Array]  # the observations of each round's first episode
    rows: list[Rows]  # empty in a test


class _Order(NamedTuple):
    weights: Array
    tasks: Sequence[Task]
    names: Sequence[Name]


class _Episodes(NamedTuple):
    """Arrays that start with the axes (steps, tasks, episodes)."""

    observations: Array
    actions: Array
    rewards: Array
    is_live: Array
    successes: Array  # NaN where the family does not say


@contextmanager
def sampler(
    setup: Setup, family: Family, workers: int
) -> Iterator[Callable[[Tensor, Sequence[Task], Name], list[Adaptation]]]:
    """Yield a function that adapts weights to each task of a named batch.

    Each task has a random stream of its own, and the family alone decides which are played
    together, so the workers change no bit.
    """
    with ExitStack() as stack:
        stack.enter_context(repeatable())
        if family.spreads_over == "processes" and workers > 1:
            run = stack.enter_context(worker_pool(partial(_in_process, setup), workers))
        else:
            threads = workers if family.spreads_over == "threads" else 1
            run = partial(stack.enter_context(thread_pool(threads)).map, _Sampler(setup, family))

        def sample(weights: Tensor, tasks: Sequence[Task], batch: Name) -> list[Adaptation]:
            names, size = [(*batch, index) for index in range(len(tasks))], family.tasks_at_once
            orders = (
                _Order(weights.cpu().numpy(), tasks[i : i + size], names[i : i + size])
                for i in range(0, len(tasks), size)
            )
            return [each for results in run(orders) for each in results]

        yield sample


def check_memory(config: MamlConfig, family: Family, *, is_training: bool) -> None:
    """Refuse sizes that this machine cannot hold, before it starts to swap."""
    tasks = config.meta_batch_size if is_training else family.tasks_at_once
    needed = config.memory_mb(family.spaces, family.horizon, tasks, keeps_graphs=is_training)
    if needed > usable_memory_mb():
        raise UsageError(
            f"these sizes take about {needed} MB, and this machine has {usable_memory_mb()}; "
            "lower meta_batch_size, episodes, horizon or hidden_sizes"
        )


def _in_process(setup: Setup) -> "_Sampler":
    torch.set_num_threads(1)
    return _Sampler(setup, setup.config.env.make())


class _Sampler:
    def __init__(self, setup: Setup, family: Family) -> None:
        self._setup, self._family = setup, family
        self._network = Network(setup.config, family.spaces)

    def __call__(self, order: _Order) -> list[Adaptation]:
        setup, count = self._setup, len(order.tasks)
        weights = torch.from_numpy(order.weights).to(setup.device).repeat(count, 1)
        rngs = [generator("maml", *name) for name in order.names]
        rounds, kept = [], []
        for rate in (*setup.rates, None):
            rounds.append(played := self._play(weights, order.tasks, rngs))
            rows = self._rows(played) if setup.is_training or rate is not None else []
            kept += [rows] if setup.is_training else []
            if rate is not None:
                weights = self._adapt(weights, rows, rate)
        returns = np.stack([each.rewards.sum(axis=0, dtype=np.float64) for each in rounds], axis=1)
        successes = np.stack([np.fmax.reduce(each.successes) for each in rounds], axis=1)
        return [
            Adaptation(
                returns[task],
                None if np.isnan(successes[task]).all() else successes[task] > 0,
                [each.observations[:, task, 0][each.is_live[:, task, 0]] for each in rounds],
                [rows[task] for rows in kept],
            )
            for task in range(count)
        ]

    def _play(
        self, weights: Tensor, tasks: Sequence[Task], rngs: Sequence[np.random.Generator]
    ) -> _Episodes:
        family, spaces, episodes = self._family, self._family.spaces, self._setup.config.episodes
        shape = (family.horizon, len(tasks), episodes)
        played = _Episodes(
            np.zeros((*shape, spaces.observations), np.float32),
            np.zeros(shape, np.int64)
            if spaces.is_discrete
            else np.zeros((*shape, spaces.actions), np.float32),
            np.zeros(shape, np.float32),
            np.zeros(shape, bool),
            np.full(shape, np.nan, np.float32),
        )
        size = (family.horizon, episodes, spaces.actions)
        draws = [
            rng.gumbel(size=size) if spaces.is_discrete else rng.standard_normal(size, np.float32)
            for rng in rngs
        ]
        noise = torch.from_numpy(np.stack(draws, axis=1)).to(weights.device)
        width = family.episodes_at_once or episodes
        for some in (slice(first, first + width) for first in range(0, episodes, width)):
            with closing(family.play(tasks, width, rngs)) as game, torch.inference_mode():
                part = _Episodes(*(each[:, :, some] for each in played))
                self._fill(part, game, self._network.unpack(weights), noise[:, :, some])
        played.rewards[~played.is_live] = 0
        if not (np.isfinite(played.rewards).all() and np.isfinite(played.actions).all()):
            raise RollbookError("a reward or an action is not finite; try a lower inner_rate")
        return played

    def _fill(self, played: _Episodes, game: Play, parts: list[Tensor], noise: Tensor) -> None:
        step, is_live = next(game), np.ones(played.is_live.shape[1:], bool)
        for time in range(len(noise)):
            played.observations[time], played.is_live[time] = step.observations, is_live
            seen = torch.from_numpy(played.observations[time]).to(noise.device)
            played.actions[time] = self._network.run(parts, seen).sample(noise[time]).cpu().numpy()
            step = game.send(played.actions[time])
            played.rewards[time] = step.rewards
            if step.successes is not None:
                played.successes[time] = step.successes & is_live
            if not (is_live := is_live & np.logical_not(step.ends)).any():
                break

    def _rows(self, played: _Episodes) -> list[Rows]:
        config = self._setup.config
        observations, actions, rewards, is_live, _ = played
        if not np.isfinite(observations).all():
            raise RollbookError(f"{config.env.family} gave an observation that is not finite")
        advantages = advantages_of(observations, rewards, is_live, config.gamma, config.gae_lambda)
        return [
            rows_of(*(each[:, task] for each in (observations, actions, advantages, is_live)))
            for task in range(rewards.shape[1])
        ]

    def _adapt(self, weights: Tensor, rows: Sequence[Rows], rate: float) -> Tensor:
        most = self._family.horizon * self._setup.config.episodes
        return torch.cat(
            [
                inner_step(
                    self._network, weights[some], Experience.of(rows[some], weights.device), rate
                )
                for some in groups(len(rows), most, weights.device)
            ]
        )
