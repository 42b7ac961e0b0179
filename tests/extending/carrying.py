"""A hand that carries a block to a mark, as tasks that differ in their actions and features."""

from functools import partial

import gymnasium
import numpy as np

import rollbook

PARTS = ["hand"] * 3 + ["gripper"] + ["object"] * 3 + ["goal"] * 3
SPEED = 0.02  # metres in a step
# What each kind of action does to the hand. `swapped` has its axes in another order and scale.
CHANGES = {
    "change": np.eye(3),
    "swapped": np.array([[0, 0, -2], [2, 0, 0], [0, 2, 0]]),
    "skewed": np.array([[1, 1, 0], [-1, 1, 0], [0, 0, 1]]),
}


class Carrying(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-2, 2, (10,), np.float32)
    action_space = gymnasium.spaces.Box(-1, 1, (4,), np.float32)

    def __init__(self, kind="change", reach=0.015, mark=0.015):
        self._kind, self._reach, self._mark = kind, reach, mark

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._hand, self._closed = np.array([0.0, 0.0, 0.3]), 0.0
        self._block = self.np_random.uniform([0.1, -0.2, 0.02], [0.3, 0.2, 0.02])
        self._goal = self.np_random.uniform([-0.3, -0.2, 0.15], [-0.1, 0.2, 0.25])
        return self._seen(), {}

    def step(self, action):
        if self._kind == "place":
            shift = (action[:3] - self._hand).clip(-SPEED, SPEED)
        else:
            shift = SPEED * CHANGES[self._kind] @ action[:3]
        if self._closed == 1 and np.linalg.norm(self._hand - self._block) < self._reach:
            self._block = self._block + shift
        self._hand = self._hand + shift
        self._closed = float(np.clip(self._closed + np.sign(action[3]) / 2, 0, 1))
        is_there = bool(np.linalg.norm(self._block - self._goal) < self._mark)
        return self._seen(), float(is_there), False, False, {"success": is_there}

    def _seen(self):
        return np.array([*self._hand, 1 - self._closed, *self._block, *self._goal], np.float32)


def expert(kind, state):
    hand, opening, block, goal = state[:3], state[3], state[4:7], state[7:]
    is_there = np.linalg.norm(hand - block) < 1e-3
    shift = ((goal if is_there and opening == 0 else block) - hand).clip(-SPEED, SPEED)
    move = hand + shift if kind == "place" else np.linalg.solve(CHANGES[kind], shift / SPEED)
    return np.append(move, 1 if is_there else -1)


def register(name, kind="change", parts=PARTS, **options):
    rollbook.register_task(
        name,
        make=partial(Carrying, kind, **options),
        expert=partial(expert, kind),
        max_steps=150,
        features={"state": rollbook.Feature("vector", "float32", (10,), parts=parts)},
    )


register("carry")
for kind in ("swapped", "skewed", "place"):
    register(f"carry-{kind}", kind)
register("carry-narrow", reach=0.002)  # which noise makes some attempts miss
register("carry-no-grip", reach=0)
register("carry-no-mark", mark=0)
register("carry-no-hand", parts=["arm"] * 3 + PARTS[3:])
register("carry-no-object", parts=PARTS[:4] + ["rest"] * 6)
