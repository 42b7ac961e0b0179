import signal
import subprocess
import sys

import numpy as np
import pytest

import rollbook
from rollbook import MamlConfig, MetaTestConfig
from tests.folders import contents

SMALL = {"hidden_sizes": [16], "iterations": 3, "meta_batch_size": 4, "episodes": 3}
# Saves after every iteration, and is killed outright in the third.
KILLED = """
import itertools, os, signal, sys
import rollbook
from rollbook.agents import snapshot
from rollbook.agents.maml import train
snapshot.SECONDS_BETWEEN, calls = 0, itertools.count()
train.meta_step = lambda *arguments, real=train.meta_step: (
    os.kill(os.getpid(), signal.SIGKILL) if next(calls) == 2 else real(*arguments)
)
rollbook.train_maml(sys.argv[1], rollbook.MamlConfig.model_validate_json(sys.argv[2]))
"""
FAMILIES = """
import gymnasium, numpy as np

class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(5, start=-2)
    action_space = gymnasium.spaces.Discrete(3, start=-1)

    def __init__(self, prize=1.0):
        self.prize = prize

    def sample_tasks(self, count):
        return [{"door": door} for door in self.np_random.choice([-2, 2], count)]

    def reset_task(self, task):
        self.door = task["door"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(-1, 2))
        return self.place, {}

    def step(self, action):
        self.place = int(np.clip(self.place + action, -2, 2))
        found = bool(self.place == self.door)
        return self.place, self.prize * found, found, False, {"success": found}

gymnasium.register("Corridor-v0", Corridor, max_episode_steps=6)
"""


def test_navigation_learns_to_adapt(tmp_path):
    config = MamlConfig(env={"horizon": 20}, hidden_sizes=[32], iterations=25, meta_batch_size=10)
    rollbook.train_maml(tmp_path / "policy", config)
    steps = rollbook.meta_test(tmp_path / "policy", MetaTestConfig(batches=1))["steps"]
    assert steps["1"]["gain"]["ci_low"] > 0.25 * -steps["0"]["return"]
    actions = rollbook.load_policy(tmp_path / "policy").act({"state": np.zeros((5, 2))})
    assert actions.shape == (5, 2)


def test_a_categorical_policy_adapts_to_bandits(tmp_path):
    config = MamlConfig(env={"family": "bandit"}, iterations=20, inner_rate=0.5, inner_steps=2)
    rollbook.train_maml(tmp_path / "policy", config)
    scores = rollbook.evaluate(tmp_path / "policy", rollbook.EvaluateConfig(episodes=200))
    assert scores["task_count"] == 200
    assert scores["steps"]["2"]["gain"]["ci_low"] > 0.05


@pytest.mark.parametrize(
    "options",
    [
        {"meta_batch_size": 25, "episodes": 20, "iterations": 1},
        {"env": {"family": "cheetah_velocity", "horizon": 5}, "first_order": True},
        {"env": {"family": "ML10", "horizon": 3}, "iterations": 1, "meta_batch_size": 2},
    ],
    ids=["navigation", "cheetah", "ML10"],
)
def test_workers_change_no_byte(tmp_path, options):
    for workers in (1, 2):
        rollbook.train_maml(tmp_path / str(workers), MamlConfig(**SMALL | options), workers=workers)
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_training_goes_on_after_a_kill_to_the_same_bytes(tmp_path, capsys):
    config = MamlConfig(**SMALL | {"iterations": 4})
    command = [sys.executable, "-c", KILLED, tmp_path / "resumed", config.model_dump_json()]
    assert subprocess.call(command) == -signal.SIGKILL
    for name in ("whole", "resumed"):
        rollbook.train_maml(tmp_path / name, config)
    assert capsys.readouterr().err.count("resuming after iteration 2") == 1
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")


@pytest.mark.slow
@pytest.mark.slow
def test_a_users_family_trains_and_its_code_is_in_the_key(tmp_path):
    file, model = tmp_path / "families.py", tmp_path / "policy"
    file.write_text(FAMILIES)
    rollbook.load_plugins(file)
    config = MamlConfig(**SMALL, env={"family": "Corridor-v0", "options": {"prize": 3}})
    first = rollbook.train_maml(model, config)
    test = MetaTestConfig(batches=1, meta_batch_size=6)
    for workers in (1, 2):
        output = tmp_path / f"{workers}.npz"
        rollbook.meta_test(model, test, output=output, workers=workers)
    assert (tmp_path / "1.npz").read_bytes() == output.read_bytes()
    results = np.load(output)
    assert set(results["tasks"]["door"]) == {-2, 2}
    assert set(results["step_returns"].flat) == {0, 3}
    assert np.array_equal(results["step_returns"] == 3, results["step_successes"])
    command = [sys.executable, "-m", "rollbook", "evaluate", model, "--episodes", "2"]
    assert "2 tasks of Corridor-v0" in subprocess.check_output(
        [*command, "--families", file], text=True
    )
    file.write_text(FAMILIES.replace("prize=1.0", "prize=2.0"))
    rollbook.load_plugins(file)
    assert rollbook.train_maml(model, config).key != first.key


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": {"family": "navigaton"}}, "did you mean 'navigation'"),
        ({"env": {"family": "this:Zen-v0"}}, "unknown family"),
        ({"env": {"family": "CartPole-v1"}}, "has no `sample_tasks`"),
        ({"env": {"options": {"low": 2}}}, "low <= high"),
        ({"env": {"options": {"arms": 2}}}, "unknown key 'arms'"),
        ({"env": {"family": "ML1", "horizon": 501}}, "at most 500"),
        ({"episodes": 10_000, "meta_batch_size": 10_000}, "lower meta_batch_size"),
    ],
)
def test_a_run_that_cannot_work_is_refused(tmp_path, options, message):
    with pytest.raises(rollbook.UsageError, match=message):
        rollbook.train_maml(tmp_path / "policy", MamlConfig.parse(options))
    assert "this" not in sys.modules
    assert not any(tmp_path.iterdir())


def test_a_plugin_registers_a_family_under_a_name_of_its_own(tmp_path):
    file = tmp_path / "plugin.py"
    registration = "import rollbook\nrollbook.register_family('corridor', Corridor, horizon=2)"
    file.write_text(f"{FAMILIES[: FAMILIES.index('gymnasium.register')]}{registration}")
    rollbook.load_plugins(file)
    config = MamlConfig(**SMALL, env={"family": "corridor", "options": {"prize": 3}})
    assert "+" in rollbook.train_maml(tmp_path / "policy", config).source
    test = MetaTestConfig(batches=1, meta_batch_size=2)
    assert rollbook.meta_test(tmp_path / "policy", test)["family"] == "corridor"
