"""A suite with a simulator of its own, in one file."""

from functools import partial

import numpy as np

import rollbook


class Walk(rollbook.Simulator):
    """A point on a line, which has to reach `goal`."""

    def __init__(self, task, goal):
        self.task, self.goal = task, goal
        self.features = {
            "state": rollbook.Feature("vector", np.float32, (1,)),
            "action": rollbook.Feature("vector", np.float32, (1,), low=(-1,), high=(1,)),
        }

    def reset(self, seed):
        self.place, self.steps = np.random.default_rng(seed).uniform(-1, 1, 1), 0
        return {"state": self.place.astype(np.float32)}

    def step(self, action):
        self.place, self.steps = self.place + action, self.steps + 1
        is_there = bool(abs(self.place[0] - self.goal) < 1)
        observation = {"state": self.place.astype(np.float32)}
        return rollbook.Transition(observation, 0.0, is_there, is_there or self.steps == 20)

    def expert_action(self):
        return self.clip(self.goal - self.place)


goals = {"walk-near": 5, "walk-far": 9}
rollbook.register_suite(
    "walks", [rollbook.Task(name, partial(Walk, name, goal)) for name, goal in goals.items()]
)
