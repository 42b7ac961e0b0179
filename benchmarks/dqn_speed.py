"""DQN's steps a second, over those of a plain loop on one game.

Both have the same layers, double Q-learning, batch and replay ratio, and act greedily throughout.
"""

import copy
import random
import tempfile
from collections import deque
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

# The two presets' networks and replay ratios, with the number of torch's threads for ours.
CASES = {
    "small": {"steps": 6000, "train_every": 8, "threads": 1},
    "nature": {"steps": 2000, "train_every": 4, "threads": usable_cpus()},
}
LEARNING_STARTS = 64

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


def main() -> None:
    figures = {}
    for network, options in CASES.items():
        greedy = {"start": 0, "end": 0}
        config = rollbook.DqnConfig(
            network=network, epsilon=greedy, learning_starts=LEARNING_STARTS, **options
        )
        with tempfile.TemporaryDirectory() as out:
            ours = partial(rollbook.train_dqn, out, workers=usable_cpus())
            for run in (plain, ours):  # the imports are not timed
                run(config.model_copy(update={"steps": 100}))
            rates = [config.steps / timed(partial(run, config))[1] for run in (plain, ours)]
        figures[network] = {
            "plain_steps_per_second": round(rates[0]),
            "rollbook_steps_per_second": round(rates[1]),
            "ratio": round(rates[1] / rates[0], 2),
        }
    publish("dqn_speed", figures)


if __name__ == "__main__":
    main()
