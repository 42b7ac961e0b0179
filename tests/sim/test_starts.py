"""An episode starts from a seed or a state, in any format."""

from dataclasses import replace

import gymnasium as gym
import h5py
import numpy as np
import pytest

import rollbook
from rollbook.suites.gymnasium.simulator import GymSimulator
from rollbook.suites.metaworld.simulator import MetaWorld
from tests.folders import array

SMALL = rollbook.RenderConfig(size=(32, 48))


class Drift(gym.Env):
    observation_space = gym.spaces.Dict({"place": gym.spaces.Box(-np.inf, np.inf, (2,), float)})
    action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.normal(size=2)
        return {"place": self.place}, {}

    def step(self, action):
        self.place = self.place + action + self.np_random.normal(size=2)
        return {"place": self.place}, self.place.sum(), False, False, {}


class SavedDrift(Drift):
    def get_state(self):
        return self.place

    def set_state(self, state):
        self.place = state


def of_gymnasium(make):
    return GymSimulator("own", make, None, lambda: False, None, None)


SIMULATORS = {
    "bin-picking": lambda: MetaWorld("bin-picking-v3"),  # remembers its first step
    "door-open": lambda: MetaWorld("door-open-v3"),  # moves a body in the model
    "ant": lambda: of_gymnasium(lambda: gym.make("Ant-v5", max_episode_steps=12)),
    "own methods": lambda: of_gymnasium(lambda: gym.wrappers.TimeLimit(SavedDrift(), 12)),
}


@pytest.mark.parametrize("name", SIMULATORS)
def test_another_simulator_goes_on_from_a_state_to_the_bit(name):
    first, second = SIMULATORS[name](), SIMULATORS[name]()
    shape = (12, *first.features["action"].shape)
    actions = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    seen, states, outcomes = [first.reset(2**62 + 1)], [], []
    for action in actions:
        states.append(first.get_state())
        outcomes.append(first.step(action))
        seen.append(outcomes[-1].observation)
    assert (states[5].dtype, states[5].ndim) == (np.float64, 1)
    for step in (5, 0):
        np.testing.assert_equal(second.set_state(states[step]), seen[step])
        np.testing.assert_equal([second.step(action) for action in actions[step:]], outcomes[step:])


def test_what_is_no_state_is_refused():
    simulator = SIMULATORS["own methods"]()
    simulator.reset(0)
    state = simulator.get_state()
    for wrong, message in [
        (state[:-1], "numbers, and this has"),
        (state * np.nan, "finite"),
        (state + 0.5, "whole numbers"),
    ]:
        with pytest.raises(rollbook.DataError, match=message):
            simulator.set_state(wrong)
    simulator = of_gymnasium(Drift)
    simulator.reset(0)
    with pytest.raises(rollbook.UsageError, match=r"needs the methods get_state\(\)"):
        simulator.get_state()


@pytest.fixture(scope="module")
def from_states():
    """Two episodes that begin in the middle of others, and have neither seed nor reward."""
    simulator, episodes = MetaWorld("handle-press-v3"), []
    for seed in (1, 2):
        simulator.reset(seed)
        for _ in range(5):
            rows = [simulator.step(simulator.expert_action()).observation["state"]]
        metadata, actions = {"initial_state": simulator.get_state()}, []
        for _ in range(6):
            actions.append(simulator.expert_action())
            rows.append(simulator.step(actions[-1]).observation["state"])
        observations = {"state": np.array(rows)}
        episodes.append(
            rollbook.Episode(
                observations, np.array(actions), task=simulator.task, metadata=metadata
            )
        )
    return episodes


def resimulation(path):
    report = rollbook.validate(path)
    found = [finding for finding in report.findings if finding.check == "resimulation"]
    return report.checks["resimulation"], [(f.severity, f.episode, f.step) for f in found]


@pytest.mark.parametrize("format_name", ["zarr", "hdf5", "rlds", "lerobot", "minari"])
def test_episodes_with_states_are_simulated_again_in_every_format(
    from_states, tmp_path, format_name
):
    rollbook.write_dataset(from_states, tmp_path, format_name, fps=80)
    assert resimulation(tmp_path) == ("passed", [])


def test_episodes_with_states_are_rendered_to_a_store_that_validates(from_states, tmp_path):
    noted = [replace(episode, extras={"mood": np.ones(7)}) for episode in from_states]
    rollbook.write_dataset(noted, tmp_path / "own", "hdf5")
    manifest = rollbook.render(tmp_path / "own", tmp_path / "drawn", SMALL)
    assert manifest.summary["left_out"] == ["mood"]
    report = rollbook.validate(tmp_path / "drawn")
    assert (report.findings, report.checks["resimulation"]) == ([], "passed")
    for ours, drawn in zip(from_states, rollbook.Store(tmp_path / "drawn").episodes(), strict=True):
        np.testing.assert_array_equal(drawn.observations["state"], ours.observations["state"])
        np.testing.assert_array_equal(drawn.start.state, ours.start.state)


def test_a_state_that_does_not_lead_to_the_observations_is_found(from_states, tmp_path):
    swapped = replace(from_states[0], metadata=from_states[1].metadata)
    rollbook.write_dataset([swapped], tmp_path / "own")
    assert resimulation(tmp_path / "own") == ("failed", [("error", 0, 0)])
    with pytest.raises(rollbook.DataError, match="episode 0, step 0: the start and actions do not"):
        rollbook.render(tmp_path / "own", tmp_path / "drawn", SMALL)


def test_another_programs_state_is_not_checked(from_states, tmp_path):
    foreign = replace(from_states[0], metadata={"initial_state": np.zeros(9)})
    rollbook.write_dataset([foreign], tmp_path)
    assert resimulation(tmp_path) == ("skipped", [("warning", None, None)])


def test_an_export_is_rendered_as_its_store_is(dataset, exports, tmp_path):
    rollbook.render(exports["lerobot"], tmp_path, SMALL)
    for name in ("data/corner4", "final/corner4", "data/qpos", "data/reward"):
        np.testing.assert_array_equal(array(tmp_path, name)[:], array(dataset, name)[:])
    assert resimulation(tmp_path) == ("passed", [])


def test_a_changed_action_in_an_export_is_found(episodes, tmp_path):
    rollbook.export_dataset(episodes, tmp_path, "hdf5")
    with h5py.File(next(tmp_path.glob("*.hdf5")), "r+") as file:
        file["data/demo_1/actions"][7, 0] *= 0.5
    assert resimulation(tmp_path) == ("failed", [("error", 1, 8)])


def test_starts_that_cannot_be_trusted_are_not_checked(episodes, from_states, tmp_path):
    own_seed = replace(rollbook.Store(episodes).episode(0), seed=7, provenance=None)
    rollbook.write_dataset([own_seed], tmp_path / "recording")
    rollbook.export_dataset(episodes, tmp_path / "relabelled", consumer="diffusion_policy")
    rollbook.write_dataset(from_states, tmp_path / "states", fps=80)
    slower = rollbook.DeriveConfig(transforms=[{"resample": 40}])
    rollbook.derive([tmp_path / "states"], tmp_path / "derived", slower)
    rollbook.derive([episodes], tmp_path / "trimmed", rollbook.DeriveConfig(transforms="trim_idle"))
    rollbook.export_dataset(tmp_path / "trimmed", tmp_path / "exported", "hdf5")
    for name in ("recording", "relabelled", "derived", "trimmed", "exported"):
        assert resimulation(tmp_path / name) == ("skipped", []), name


def test_episodes_without_starts_are_not_rendered(from_states, tmp_path):
    rollbook.write_dataset([replace(from_states[0], metadata={})], tmp_path / "own")
    with pytest.raises(rollbook.UsageError, match="neither a seed nor the metadata initial_state"):
        rollbook.render(tmp_path / "own", tmp_path / "drawn", SMALL)
