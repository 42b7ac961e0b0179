"""Faults to plant in an episode's numbers. The checks' thresholds were chosen on these.

They are written apart from the transform `spoil`, whose faults the published figures count.
"""

from dataclasses import replace

import numpy as np

from rollbook.core.dataset import EpisodeList
from rollbook.core.episode import Episode
from rollbook.data.quality.calibration import calibrate
from rollbook.data.quality.profile import profile_of
from rollbook.data.quality.survey import Survey


def judge(episodes):
    dataset = EpisodeList(episodes)
    survey = Survey(calibration := calibrate(dataset))
    for episode in episodes:
        survey.add(profile_of(episode, calibration, is_collected=False))
    return survey.judge(dataset.splits, ())


def arm_episode(rng, steps=120, joints=6, noise=0.002, **labels):
    """An arm that follows smooth targets two steps late, with noisy encoders and a gripper."""
    steps = int(steps * rng.uniform(0.8, 1.25))
    waypoints = np.sin(np.arange(5 * joints).reshape(5, -1)) * 0.6 + rng.normal(0, 0.2, (5, joints))
    leg, share = np.divmod(np.linspace(0, 4, steps, endpoint=False), 1)
    eased = (share**2 * (3 - 2 * share))[:, None]
    targets = waypoints[leg.astype(int)] * (1 - eased) + waypoints[leg.astype(int) + 1] * eased
    targets += rng.normal(0, 0.002, targets.shape).cumsum(axis=0)
    action = np.column_stack([targets, (leg >= 2) & (leg < 3)]).astype(np.float32)
    state = action[(np.arange(steps) - 2).clip(min=0)] + rng.normal(0, noise, action.shape)
    return Episode({"state": state.astype(np.float32)}, action, has_final=False, **labels)


def bare(episode):
    """Keep the state and the action alone, a row of each a step."""
    state = next(iter(episode.observations.values()))[: len(episode)]
    arrays = {
        "observations": {"state": state.astype(float)},
        "action": episode.action.astype(float),
    }
    return replace(
        episode, **arrays, has_final=False, frames={}, extras={}, flags=None, reward=None
    )


class Planter:
    """Each method gives the state, the action, and the step and dimension of the fault, if any."""

    def __init__(self, episodes, seed):
        self.episodes, self.rng = list(map(bare, episodes)), np.random.default_rng(seed)
        self.state_std = np.vstack([e.observations["state"] for e in self.episodes]).std(axis=0)
        self.action_std = np.vstack([e.action for e in self.episodes]).std(axis=0)

    def plant(self, checks):
        """Plant a fault for each of `checks`. Give the episodes, and where each fault is."""
        episodes, planted = list(self.episodes), {}
        order = self.rng.permutation(len(episodes)).tolist()
        for index, check in zip(order, checks, strict=False):
            source = self.episodes[order.pop() if check == "near_duplicate" else index]
            state, action, *place = getattr(self, check)(
                source.observations["state"].copy(), source.action.copy()
            )
            episodes[index] = replace(source, observations={"state": state}, action=action)
            planted[index] = (check, *place)
        return episodes, planted

    def _moving(self, state):
        return self.rng.choice(np.flatnonzero(state.std(axis=0) > 0.3 * self.state_std + 1e-3))

    def near_duplicate(self, state, action):
        size = self.rng.choice([1e-4, 0.003, 0.01, 0.02])
        state += self.rng.normal(0, size, state.shape) * self.state_std
        action += self.rng.normal(0, size, action.shape) * self.action_std
        cut = len(state) // 40 * self.rng.integers(2)
        return state[cut:], action[cut:], None, None

    def spike(self, state, action):
        step, dimension = self.rng.integers(1, len(state) - 2), self._moving(state)
        size = self.rng.choice([-1, 1]) * self.rng.uniform(2, 8) * self.state_std[dimension]
        state[step, dimension] += size
        return state, action, step, dimension

    def aborted(self, state, action):
        steps = max(int(len(state) * self.rng.uniform(0.1, 0.55)), 2)
        return state[:steps], action[:steps], steps - 1, None

    def dead_channel(self, state, action):
        dimension = self._moving(state)
        state[:, dimension] = self.rng.choice([0, state[0, dimension]])
        return state, action, 0, dimension

    def action_lag(self, state, action):
        shift = self.rng.choice([-1, 1]) * self.rng.integers(2, 7)
        if self.rng.integers(2):
            return state, np.roll(action, shift, axis=0), None, None
        return state, action[(np.arange(len(action)) + shift).clip(0, len(action) - 1)], None, None

    def pause(self, state, action):
        step = self.rng.integers(len(state))
        repeats = np.ones(len(state), int)
        repeats[step] = max(20, int(len(state) * self.rng.uniform(0.2, 0.5)))
        state, action = state.repeat(repeats, axis=0), action.repeat(repeats, axis=0)
        noise = self.rng.normal(0, self.rng.choice([0, 0.002]), (repeats[step], state.shape[1]))
        state[step : step + repeats[step]] += noise * self.state_std
        return state, action, step, None

    def jerky_motion(self, state, action):
        length = max(len(state) // self.rng.choice([1, 3]), min(len(state), 20))
        rows = slice(first := self.rng.integers(len(state) - length + 1), first + length)
        size, which = self.rng.uniform(0.06, 0.2), self.rng.integers(3)
        if which != 0:
            state[rows] += self.rng.normal(0, size, state[rows].shape) * self.state_std
        if which != 1:
            action[rows] += self.rng.normal(0, size, action[rows].shape) * self.action_std
        return state, action, None, None
