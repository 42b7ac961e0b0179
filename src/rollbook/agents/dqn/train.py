"""DQN: act in many games at once, and learn from the memory while they take their step."""

import copy
import statistics
import sys
from collections import deque
from concurrent.futures import Executor
from contextlib import closing
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rollbook.agents.checkpoints import check_fits, read_weights, save_checkpoint
from rollbook.agents.compute import choose_device, keep_freed_memory, repeatable, thread_pool
from rollbook.agents.contract import Training
from rollbook.agents.dqn.actor import Actor
from rollbook.agents.dqn.config import DqnCard, DqnConfig
from rollbook.agents.dqn.memory import ExperienceMemory, Transitions
from rollbook.agents.dqn.network import QNetwork
from rollbook.agents.snapshot import Snapshot
from rollbook.agents.steps import folder_of_step, selects
from rollbook.core.errors import RollbookError
from rollbook.core.progress import progress
from rollbook.core.seeding import generator
from rollbook.core.stopping import stop_deferred
from rollbook.core.tables import write_csv
from rollbook.suites.atari.vector import VectorGames

_CURVE_POINTS = 100
_ADAM_EPSILON = 1.5e-4
_MAX_GRADIENT_NORM = 10.0


def train_dqn(training: Training) -> dict[str, Any]:
    """Train, and save a checkpoint. An earlier try's snapshot leads to the same weights."""
    config, out, seed, resume = training.config, training.out, training.seed, training.scratch
    device, count = choose_device(config.device), config.num_envs
    turns = -(-config.steps // count)
    candidates = config.select.steps_to_save(turns) if selects(config) else ()
    has_spare_cores = device.type == "cpu" and training.workers >= 2 * config.threads
    keep_freed_memory()
    with (
        closing(VectorGames(config.env, count, training.workers)) as games,
        repeatable(config.threads, device),
        thread_pool(1, config.threads) as spare,
        torch.random.fork_rng(devices=[]),
        progress("train dqn", turns * count) as advance,
        stop_deferred(),
    ):
        card = DqnCard(
            config=config, seed=seed, frame_shape=games.frame_shape, actions=games.actions
        )
        torch.manual_seed(seed)
        learner, actor = Learner(card, turns, device), Actor(games, card)
        if training.init:
            learner.start_from(read_weights(training.init))
        snapshot = Snapshot(resume / "snapshot.safetensors", learner, learner.optimiser)
        notes = snapshot.restore() or {"turn": 0, "curve": [], "losses": []}
        first, curve, losses = notes["turn"], notes["curve"], notes["losses"]
        if first:
            again = actor.restore(resume, notes["actor"], learner.history.numpy())
            print(
                f"train dqn: resuming after step {first * count}, with {again} played again",
                file=sys.stderr,
            )
            advance(first * count)
        for turn in range(first, turns):
            rng, before, after = generator("dqn", seed, turn), turn * count, (turn + 1) * count
            learner.choose(turn, actor.memory, _epsilon(config, before), rng)
            actions = learner.history[turn].numpy()
            games.send(actions)
            if before >= config.learning_starts and actor.memory.times:
                for _ in range(before // config.train_every, after // config.train_every):
                    batch = actor.memory.sample(rng, config.batch_size)
                    losses.append(learner.update(batch, spare if has_spare_cores else None))
                if before // config.target_every < after // config.target_every:
                    learner.target.load_state_dict(learner.online.state_dict())
            actor.receive(actions)
            if turn * _CURVE_POINTS // turns < (turn + 1) * _CURVE_POINTS // turns:
                means = {"score": _mean(actor.scores), "loss": _mean(losses)}
                curve.append({"step": after, **means, "epsilon": round(_epsilon(config, after), 6)})
                training.log(**curve[-1])
                losses.clear()
            if turn + 1 in candidates:
                save_checkpoint(folder_of_step(out, after), learner.online, card)
            if snapshot.is_due:
                snapshot.save(
                    {
                        "turn": turn + 1,
                        "curve": curve,
                        "losses": losses,
                        "actor": actor.save(resume),
                    }
                )
            advance(count)
    save_checkpoint(out, learner.online, card)
    write_csv(out / "curve.csv", curve)
    return {"game": config.env.env_id, "steps": turns * count, "score": curve[-1]["score"]}


class Learner(nn.Module):
    """All that a snapshot holds: both networks, and every action taken."""

    history: Tensor  # (turns, games), on the CPU

    def __init__(self, card: DqnCard, turns: int, device: torch.device) -> None:
        super().__init__()
        self._card, self._device = card, device
        self.online = QNetwork(card)
        self.online.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.register_buffer("history", torch.zeros(turns, card.config.num_envs, dtype=torch.uint8))
        rate = card.config.learning_rate
        self.optimiser = torch.optim.Adam(
            self.online.parameters(), rate, eps=_ADAM_EPSILON, fused=True
        )

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Give both networks the weights of another training."""
        check_fits(weights, self.online.state_dict())
        for network in (self.online, self.target):
            network.load_state_dict(weights)

    def choose(
        self, turn: int, memory: ExperienceMemory, epsilon: float, rng: np.random.Generator
    ) -> None:
        """Write each game's action into the history."""
        count = self._card.config.num_envs
        actions = rng.integers(self._card.actions, size=count)
        if (is_greedy := rng.random(count) >= epsilon).any():
            with torch.no_grad():
                values = self.online(torch.from_numpy(memory.newest()[is_greedy]).to(self._device))
            actions[is_greedy] = values.argmax(dim=1).cpu().numpy()
        self.history[turn] = torch.from_numpy(actions)

    def targets(self, returns: Tensor, discounts: Tensor, next_stacks: Tensor) -> Tensor:
        """Bootstrap. In double Q-learning, one network picks the action and the other values it."""
        with torch.no_grad():
            values = self.target(next_stacks)
            picker = self.online(next_stacks) if self._card.config.double else values
            best: Tensor = values.gather(1, picker.argmax(dim=1, keepdim=True))[:, 0]
            return returns + discounts * best

    def update(self, batch: Transitions, beside: Executor | None = None) -> float:
        """Take a gradient step, and give its loss. The targets can be worked out `beside` it."""
        stacks, actions, *outcome = (torch.from_numpy(each).to(self._device) for each in batch)
        upcoming = beside.submit(self.targets, *outcome) if beside else None
        values = self.online(stacks).gather(1, actions[:, None])[:, 0]
        targets = upcoming.result() if upcoming else self.targets(*outcome)
        loss = nn.functional.smooth_l1_loss(values, targets)
        if not loss.isfinite():
            raise RollbookError("the loss is not finite; lower learning_rate")
        self.optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.online.parameters(), _MAX_GRADIENT_NORM, foreach=True)
        self.optimiser.step()
        return loss.item()


def _epsilon(config: DqnConfig, step: int) -> float:
    schedule = config.epsilon
    return schedule.start + (schedule.end - schedule.start) * min(step / schedule.steps, 1)


def _mean(values: deque[float] | list[float]) -> float | None:
    return round(statistics.fmean(values), 6) if values else None
