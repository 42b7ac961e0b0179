"""DQN's steps a second, over those of a plain loop on one game.

Both have the same layers, double Q-learning, batch and replay ratio, and act greedily throughout.
The time of a short run is taken off that of a long one, which leaves out the start of the games.
"""

import copy
import random
import statistics
import tempfile
from collections import deque
from collections.abc import Callable
from functools import partial

import ale_py
import gymnasium as gym
import numpy as np
import torch
from record import publish, timed
from torch import Tensor, nn

import rollbook
from rollbook.agents.dqn.config import NETWORKS
from rollbook.core.machine import usable_cpus

# The two presets' networks and replay ratios.
CASES = {"small": {"steps": 4000, "train_every": 8}, "nature": {"steps": 1600, "train_every": 4}}
SHORT_STEPS = 96
LEARNING_STARTS = 64
ROUNDS = 3

gym.register_envs(ale_py)


class PlainNetwork(nn.Module):
    """A dueling network as it is usually written."""

    def __init__(self, name: str, actions: int) -> None:
        super().__init__()
        convolutions, width = NETWORKS[name]
        layers = [(nn.LazyConv2d(*each), nn.ReLU()) for each in convolutions]
        self.body = nn.Sequential(*sum(layers, ()), nn.Flatten(), nn.LazyLinear(width), nn.ReLU())
        self.value, self.advantage = nn.Linear(width, 1), nn.Linear(width, actions)
        self(torch.zeros(1, 4, 84, 84))

    def forward(self, stacks: Tensor) -> Tensor:
        """Give each action's value."""
        hidden = self.body(stacks / 255)
        advantages = self.advantage(hidden)
        return self.value(hidden) + advantages - advantages.mean(dim=1, keepdim=True)


def plain(config: rollbook.DqnConfig) -> None:
    env = gym.make(config.env.env_id, frameskip=1, repeat_action_probability=0)
    env = gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(env), 4)
    online = PlainNetwork(config.network, env.action_space.n)
    target, optimiser = copy.deepcopy(online), torch.optim.Adam(online.parameters(), 3e-4)
    memory, (stack, _) = deque(maxlen=config.capacity), env.reset(seed=0)
    for step in range(config.steps):
        with torch.no_grad():
            action = int(online(torch.from_numpy(stack)[None]).argmax())
        after, reward, terminated, truncated, _ = env.step(action)
        memory.append((stack, action, np.float32(reward / 10), terminated, after))
        stack = env.reset()[0] if terminated or truncated else after
        if step >= config.learning_starts and step % config.train_every == 0:
            batch = zip(*random.sample(memory, config.batch_size), strict=True)
            stacks, actions, rewards, ends, afters = (torch.from_numpy(np.array(c)) for c in batch)
            with torch.no_grad():
                best = target(afters).gather(1, online(afters).argmax(1, keepdim=True))[:, 0]
            values = online(stacks).gather(1, actions[:, None])[:, 0]
            optimiser.zero_grad()
            nn.functional.smooth_l1_loss(values, rewards + config.gamma * best * ~ends).backward()
            nn.utils.clip_grad_norm_(online.parameters(), 10)
            optimiser.step()


def ours(config: rollbook.DqnConfig) -> None:
    with tempfile.TemporaryDirectory() as out:
        rollbook.train_dqn(out, config, workers=usable_cpus())


def rate(run: Callable[[rollbook.DqnConfig], None], config: rollbook.DqnConfig) -> float:
    short = partial(run, config.model_copy(update={"steps": SHORT_STEPS}))
    short()  # which imports what it needs
    seconds = [timed(partial(run, config))[1] - timed(short)[1] for _ in range(ROUNDS)]
    return (config.steps - SHORT_STEPS) / statistics.median(seconds)


def main() -> None:
    shared = {"epsilon": {"start": 0, "end": 0}, "learning_starts": LEARNING_STARTS}
    configs = {
        name: rollbook.DqnConfig(network=name, **shared, **own) for name, own in CASES.items()
    }
    # First, since ours tunes the process's allocator. They use all cores, as torch does by default.
    baselines = {network: rate(plain, config) for network, config in configs.items()}
    figures = {}
    for network, config in configs.items():
        baseline = baselines[network]
        figures[network] = {"plain_steps_per_second": round(baseline)}
        for threads in (1, usable_cpus()):
            speed = rate(ours, config.model_copy(update={"threads": threads}))
            result = {"steps_per_second": round(speed), "ratio": round(speed / baseline, 2)}
            figures[network][f"threads_{threads}"] = result
    publish("dqn_speed", figures)


if __name__ == "__main__":
    main()
