"""A task that names the parts of its state is treated as Meta-World's are."""

import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rollbook
from rollbook import Feature

PARTS = ["hand"] * 3 + ["gripper"] + ["goal"] * 3


class Arm(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (7,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (4,), np.float32)  # the gripper's command comes first

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.r_[0, 0, 0, 1, self.np_random.uniform(0.2, 0.3, 3)]
        return self.state.astype(np.float32), {}

    def step(self, action):
        self.state[:3] += 0.01 * action[1:]
        self.state[3] = np.clip(self.state[3] - 0.1 * action[0], 0, 1)
        return self.state.astype(np.float32), 0, False, False, {"success": self.state[3] == 0}


def expert(state):
    way = state[4:] - state[:3]
    return [1 if np.abs(way).max() < 0.01 else -1, *100 * way]


def register(parts=PARTS, width=7):
    features = {
        "state": Feature("vector", "float32", (width,), parts=parts),
        "action": Feature("vector", "float32", (4,), parts=["gripper"] + ["hand"] * 3),
    }
    rollbook.register_task("arm", Arm, expert, max_steps=80, features=features)


def test_named_parts_give_keyframes_and_a_policy_that_reads_them():
    register()
    rollbook.collect("arm", "arm", rollbook.CollectConfig(episodes=2))
    store = rollbook.Store("arm")
    assert (store.features["state"].privileged, store.features["action"].high) == (
        (4, 5, 6),
        (1,) * 4,
    )
    rollbook.export_dataset("arm", "replay", "yarr", replay=rollbook.ReplayConfig(augment_every=0))
    keyframes = json.loads(Path("replay/report.json").read_text())["keyframes"]["0"]
    assert len(keyframes) < len(store.episode(0)) / 4
    records = [pickle.loads(Path(f"replay/{n}.replay").read_bytes()) for n in range(len(keyframes))]
    state = store.episode(0).observations["state"]
    np.testing.assert_array_equal([r["action"][:3] for r in records], state[keyframes, :3])
    assert [records[0]["action"][3], records[-1]["action"][3]] == [1, 0]
    np.testing.assert_array_equal(records[0]["low_dim_state"], state[0, :4])

    rollbook.train_bc(["arm"], "model", rollbook.BcConfig(steps=2, width=8, depth=1))
    policy = rollbook.load_policy("model")
    assert policy._card.spaces["arm"].differences == [(0, 4, 3)]
    assert policy.act({"state": state}).shape == (len(state), 4)


def test_features_that_do_not_fit_are_refused():
    with pytest.raises(rollbook.UsageError, match="name one part for each dimension"):
        register(PARTS[1:])
    register(PARTS[1:], width=6)
    with pytest.raises(rollbook.UsageError, match=r"state is the vector float32 \(7,\), not"):
        rollbook.collect("arm", "arm")
