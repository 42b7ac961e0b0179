"""A lab's plugin: a suite, a format, an agent and a transform, from outside the package."""

import dataclasses
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import rollbook


class Slide(gym.Env):
    """A point in a square, whose actions are velocities of up to 2."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 15}
    observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float32)
    action_space = spaces.Box(-2, 2, (2,), np.float32)

    def __init__(self, reach=0.8):
        self.reach = reach

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-self.reach, self.reach, (2, 2))
        return self.observe(), {}

    def step(self, action):
        self.place = self.place + 0.05 * action
        miss = np.linalg.norm(self.goal - self.place)
        return self.observe(), -miss, False, False, {"is_success": miss < 0.1}

    def observe(self):
        return np.concatenate([self.place, self.goal]).astype(np.float32)

    def render(self):
        picture = np.zeros((32, 32, 3), np.uint8)
        for channel, point in enumerate((self.place, self.goal)):
            row, column = np.clip(14 + 14 * point, 0, 28).astype(int)
            picture[row : row + 4, column : column + 4, channel] = 255
        return picture


class Carry(gym.Env):
    """Three coordinates from 0 to 512, whose action is a target. It cuts itself off."""

    observation_space = spaces.Dict(
        {key: spaces.Box(0, 512, (3,), np.float64) for key in ("hand", "goal")}
    )
    action_space = spaces.Box(0, 512, (3,), np.float64)

    def reset(self, *, seed=None, options=None):
        self.hand, self.goal = np.random.RandomState(seed).uniform(50, 450, (2, 3))
        self.steps = 0
        return {"hand": self.hand, "goal": self.goal}, {}

    def step(self, action):
        self.hand, self.steps = self.hand + 0.2 * (action - self.hand), self.steps + 1
        return {"hand": self.hand, "goal": self.goal}, 0.0, False, self.steps == 30, {}


def slide_expert(state):
    return 10 * (state[2:] - state[:2])


for name, expert, reach in [("slide", slide_expert, 0.8), ("slide-near", None, 0.4)]:
    rollbook.register_task(
        name,
        make=lambda reach=reach: gym.wrappers.TimeLimit(Slide(reach), 40),
        expert=expert,
        success="is_success",
        instructions=["slide the puck to the mark"],
    )
rollbook.register_task(
    "Carry_3",
    make=Carry,
    expert=lambda seen: seen["goal"],
    success=lambda observation: np.abs(observation["hand"] - observation["goal"]).max() < 25,
)
rollbook.register_suite("puck", ["slide", "slide-near"])


def write_npy(episodes, out):
    for index, episode in enumerate(episodes):
        np.save(out / f"{index:03}.state.npy", episode.observations["state"])
        np.save(out / f"{index:03}.action.npy", episode.action)


def open_npy(folder):
    return [
        rollbook.Episode({"state": np.load(file)}, np.load(str(file).replace(".state", ".action")))
        for file in sorted(folder.glob("*.state.npy"))
    ]


rollbook.register_format(
    "npy", detect=lambda path: (path / "000.state.npy").exists(), open=open_npy, write=write_npy
)


def train_nearest(datasets, out, options, seed):
    episodes = [episode for dataset in datasets for episode in dataset.episodes(cameras=())]
    states = np.concatenate([each.observations["state"][: len(each)] for each in episodes])
    np.save(out / "offsets.npy", states[:, 2:] - states[:, :2])
    np.save(out / "actions.npy", np.concatenate([each.action for each in episodes]))
    (out / "neighbours").write_text(str(options.get("neighbours", 1)))


class Nearest:
    def __init__(self, out):
        self.offsets, self.actions = np.load(out / "offsets.npy"), np.load(out / "actions.npy")
        self.neighbours = int((out / "neighbours").read_text())

    def reset(self, task):
        pass

    def act(self, observations):
        offsets = observations["state"][:, 2:] - observations["state"][:, :2]
        distances = np.linalg.norm(offsets[:, None] - self.offsets, axis=2)
        return self.actions[distances.argsort(kind="stable")[:, : self.neighbours]].mean(axis=1)


rollbook.register_agent("nearest", train=train_nearest, load=Nearest)


def scale_reward(episode, by, longest=1000):
    if len(episode) > longest:
        return None
    return dataclasses.replace(episode, reward=by * episode.reward)


rollbook.register_transform("scale_reward", scale_reward)
