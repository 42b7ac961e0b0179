"""Behaviour cloning: regress the expert's action on the state, over all tasks at once."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rollbook.agents.bc.checkpoint import Card, save_checkpoint
from rollbook.agents.bc.config import BcConfig
from rollbook.agents.bc.network import StateNetwork, one_thread
from rollbook.core.errors import RollbookError
from rollbook.core.progress import progress
from rollbook.evaluation.starts import start_fingerprint
from rollbook.store.reader import Store

_STEPS_PER_CURVE_POINT = 100
_WARM_UP_SHARE = 0.1


class _Demonstrations(NamedTuple):
    state: Tensor  # (N, 39)
    task: Tensor  # (N,)
    action: Tensor  # (N, 4)
    seen_starts: dict[str, list[str]]


def train_bc(out: Path, *stores: Path, config: BcConfig, seed: int) -> dict[str, Any]:
    """Train on the successful episodes of `stores`, and write a checkpoint to `out`."""
    opened = sorted(map(Store, stores), key=lambda store: store.task)
    tasks = sorted({store.task for store in opened})
    data = _read(opened, tasks)
    curve = []
    with one_thread(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = StateNetwork(len(tasks), config.width, config.depth)
        network.standardise_by(data.state)
        losses = []
        with progress("train bc", config.steps) as advance:
            for step, loss in enumerate(_descend(network, data, config), start=1):
                losses.append(loss)
                if step % _STEPS_PER_CURVE_POINT == 0 or step == config.steps:
                    curve.append((step, round(statistics.fmean(losses), 6)))
                    advance(len(losses))
                    losses.clear()
    card = Card(config=config, seed=seed, tasks=tasks, seen_starts=data.seen_starts)
    save_checkpoint(out, network, card)
    (out / "curve.csv").write_text("step,loss\n" + "".join(f"{s},{loss}\n" for s, loss in curve))
    return {"tasks": tasks, "samples": len(data.state), "loss": curve[-1][1]}


def _read(stores: Sequence[Store], tasks: list[str]) -> _Demonstrations:
    states, indices, actions = [], [], []
    seen_starts = defaultdict(list)
    for store in stores:
        for episode in store.episodes(cameras=()):
            state = episode.observations["state"]
            seen_starts[store.task].append(start_fingerprint(state[0]))
            if episode.success:
                states.append(state[:-1])
                indices.append(np.full(len(episode), tasks.index(store.task)))
                # Under action noise, the expert's label shows the way back to the path.
                actions.append(episode.per_action["expert_action"])
    state_rows, task_rows, action_rows = (
        torch.from_numpy(np.concatenate(rows)) for rows in (states, indices, actions)
    )
    return _Demonstrations(state_rows, task_rows, action_rows, dict(seen_starts))


def _descend(network: StateNetwork, data: _Demonstrations, config: BcConfig) -> Iterator[float]:
    """Take the gradient steps, yielding each one's loss."""
    optimiser = torch.optim.AdamW(network.parameters(), config.learning_rate, fused=True)
    for step in range(config.steps):
        optimiser.param_groups[0]["lr"] = config.learning_rate * _one_cycle(step, config.steps)
        rows = torch.randint(len(data.state), (config.batch_size,))
        # L1: the experts switch between phases abruptly, and a mean of two phases suits neither.
        loss = (network(data.state[rows], data.task[rows]) - data.action[rows]).abs().mean()
        if not loss.isfinite():
            raise RollbookError(f"the loss is not finite at step {step}; lower learning_rate")
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss.item()


def _one_cycle(step: int, steps: int) -> float:
    """Rise in a line, then fall along a cosine."""
    rise = min(1.0, (step + 1) / (_WARM_UP_SHARE * steps))
    return rise * float(1 + np.cos(np.pi * step / steps)) / 2
