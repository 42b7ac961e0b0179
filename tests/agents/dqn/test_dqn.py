import re
import shutil

import numpy as np
import pytest
import torch

import rollbook
from rollbook.agents import snapshot
from rollbook.agents.dqn import actor, train
from rollbook.agents.dqn.config import DqnCard
from rollbook.agents.dqn.memory import Transitions
from rollbook.core.tables import read_csv
from rollbook.suites.atari.environment import build_env
from tests.folders import array, contents

ENV = {"resize": 36, "sticky_actions": 0.25}
SHORT = {"steps": 400, "num_envs": 2, "learning_starts": 40, "target_every": 50, "capacity": 100}
CONFIG = rollbook.DqnConfig(env=ENV, batch_size=4, epsilon={"steps": 200}, **SHORT)


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    path = tmp_path_factory.mktemp("dqn")
    rollbook.train_dqn(path, CONFIG)
    return path


@pytest.fixture(scope="module")
def recording(agent, tmp_path_factory):
    path = tmp_path_factory.mktemp("recording")
    rollbook.record(agent, path, rollbook.RecordConfig(episodes=2, epsilon=1, max_steps=80))
    return path


def learner(**options):
    torch.manual_seed(0)
    card = DqnCard(config=rollbook.DqnConfig(**options), seed=0, frame_shape=(36, 40), actions=3)
    return train.Learner(card, 1, torch.device("cpu"))


@pytest.mark.parametrize(("double", "value"), [(True, 2.0), (False, 7.0)])
def test_double_q_learning_values_the_online_networks_choice(double, value):
    both = learner(double=double, dueling=False)
    for network, values in ((both.online, [0, 9, 1]), (both.target, [7, 2, 3])):
        network.advantage.weight.data.zero_()
        network.advantage.bias.data[:] = torch.tensor(values)
    stacks = torch.zeros(2, 4, 36, 40, dtype=torch.uint8)
    assert both.targets(torch.ones(2), torch.tensor([0.5, 0]), stacks).tolist() == [
        1 + value / 2,
        1,
    ]


@pytest.mark.parametrize("network", ["small", "nature"])
def test_updates_lead_the_values_to_the_returns(network):
    both = learner(network=network, learning_rate=1e-3)
    stacks = np.repeat(np.array([0, 255], np.uint8), 4 * 36 * 40).reshape(2, 4, 36, 40)
    returns = np.array([1, -1], np.float32)
    for _ in range(80):
        both.update(Transitions(stacks, np.array([2, 0]), returns, 0 * returns, stacks))
    values = both.online(torch.from_numpy(stacks)).detach()
    np.testing.assert_allclose(values[[0, 1], [2, 0]], returns, atol=0.15)


@pytest.mark.slow
def test_a_run_repeats_and_goes_on_after_an_interruption_to_the_same_bytes(
    agent, tmp_path, monkeypatch, capsys
):
    def interrupted(config, step, real=train._epsilon):
        if step == 300:
            raise KeyboardInterrupt
        return real(config, step)

    turns = iter(range(999))
    with monkeypatch.context() as patch:
        patch.setattr(snapshot.Snapshot, "is_due", property(lambda _: next(turns) == 130))
        patch.setattr(train, "_epsilon", interrupted)
        with pytest.raises(KeyboardInterrupt):
            rollbook.train_dqn(tmp_path / "out", CONFIG)
    rollbook.train_dqn(tmp_path / "out", CONFIG, workers=2)
    assert "resuming after step 262" in capsys.readouterr().err
    assert contents(tmp_path / "out") == contents(agent)
    rollbook.train_dqn(tmp_path / "other", CONFIG, seed=1)
    assert read_csv(tmp_path / "other/curve.csv") != read_csv(agent / "curve.csv")


def test_scores_are_raw_and_of_full_games(agent, tmp_path):
    config = rollbook.EvaluateConfig(episodes=2, epsilon=1, videos=1)
    scores, rows = (
        rollbook.evaluate(agent, config, out=tmp_path),
        read_csv(tmp_path / "episodes.csv"),
    )
    assert scores["return"] == np.mean([row["return"] for row in rows]) >= 10
    assert scores["ci_low"] <= scores["return"] <= scores["ci_high"]
    assert all(row["return"] % 5 == 0 and row["steps"] > 200 for row in rows)
    assert all((tmp_path / row["video"]).is_file() for row in rows)


def test_the_policy_takes_make_envs_observations_and_no_others(agent):
    policy = rollbook.load_policy(agent)
    frames = build_env(policy.env).reset(seed=0)[0][None]
    assert policy.act({"frames": frames})[0] in range(6)
    with pytest.raises(rollbook.UsageError, match=r"uint8 \(4, 36, 36\)"):
        policy.act({"frames": frames[:, :2]})


def test_a_recording_is_proven_and_exports(recording, tmp_path):
    report = rollbook.validate(recording)
    assert (report.findings, report.checks["resimulation"]) == ([], "passed")
    rollbook.export_dataset(recording, tmp_path / "rlds")
    source = rollbook.Store(recording).episode(1)
    exported = rollbook.open_dataset(tmp_path / "rlds").episode(1)
    assert exported.frames["rgb"].shape == (81, 210, 160, 3)
    assert not exported.terminal.any()  # it was cut off, and not over
    np.testing.assert_array_equal(exported.action, source.action)
    np.testing.assert_array_equal(exported.observations["ram"], source.observations["ram"])
    assert rollbook.export_dataset(recording, tmp_path / "r", "yarr").summary["files"] == 162
    rollbook.export_dataset(recording, tmp_path / "zarr", "zarr")
    assert rollbook.validate(tmp_path / "zarr").checks["resimulation"] == "passed"


@pytest.mark.parametrize(
    ("name", "rows", "value", "field"),
    [
        ("data/action", slice(60, 70), 0, "ram"),
        ("data/action", 5, 0.5, None),
        ("data/reward", 5, 30, "reward"),
        ("data/screen", (5, 0, 0, 0), 1, "screen"),
        ("meta/truncated", 0, False, "truncated"),
    ],
)
def test_playing_again_finds_a_planted_fault(recording, tmp_path, name, rows, value, field):
    copy = shutil.copytree(recording, tmp_path / "copy")
    array(copy, name)[rows] = value
    (finding,) = (each for each in rollbook.validate(copy).findings if each.check == "resimulation")
    assert (finding.episode, finding.field) == (0, field)


@pytest.mark.slow
@pytest.mark.parametrize("env", [{}, {"max_frames": 400}], ids=["ale-py's own", "in processes"])
def test_resuming_plays_only_the_latest_games_again(tmp_path, monkeypatch, capsys, env):
    def interrupted(config, step, real=train._epsilon):
        if step >= 3700:
            raise KeyboardInterrupt
        return real(config, step)

    sizes = {"steps": 3800, "capacity": 900, "learning_starts": 3500, "num_envs": 2}
    env = {"env_id": "breakout", "resize": 36, "sticky_actions": 0.25, **env}
    config, turns = rollbook.DqnConfig(**sizes, batch_size=4, env=env), iter(range(1, 10**6))
    monkeypatch.setattr(actor, "STEPS_BETWEEN_SEEDS", 600)
    monkeypatch.setattr(snapshot.Snapshot, "is_due", property(lambda _: next(turns) % 200 == 0))
    with monkeypatch.context() as patch:
        patch.setattr(train, "_epsilon", interrupted)
        with pytest.raises(KeyboardInterrupt):
            rollbook.train_dqn(tmp_path / "resumed", config)
    assert len(list(tmp_path.rglob("memory-*"))) <= 4
    for name in ("resumed", "whole"):
        rollbook.train_dqn(tmp_path / name, config)
    (again,) = re.findall(r"after step 3600, with (\d+) played", capsys.readouterr().err)
    assert int(again) < 1500
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")
