import csv
import json
import shutil

import numpy as np
import pytest
import torch

import rollbook
from rollbook.agents import scoring
from rollbook.agents.compute import choose_device
from rollbook.core.seeding import Purpose, start_seed
from rollbook.core.tables import read_csv
from rollbook.sim.evaluation.evaluate import start_fingerprint
from tests.folders import contents

SMALL = rollbook.BcConfig(steps=20, width=64, depth=1)


@pytest.mark.slow
def test_a_policy_learns_its_task_and_is_scored_alike_by_any_workers(
    checkpoint, episodes, tmp_path
):
    config = rollbook.EvaluateConfig(episodes=6)
    scores = rollbook.evaluate(checkpoint, config, out=tmp_path / "one")
    rollbook.evaluate(checkpoint, config, out=tmp_path / "two", workers=2)
    assert scores["tasks"]["handle-press-v3"]["success"] >= 0.5
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    with (tmp_path / "one/episodes.csv").open() as file:
        seeds = {int(row["seed"]) for row in csv.DictReader(file)}
    assert len(seeds - set(rollbook.Store(episodes).meta["seed"].tolist())) == 6


def test_the_checkpoint_records_every_training_start(checkpoint, episodes):
    card = json.loads((checkpoint / "checkpoint.json").read_text())
    starts = [e.observations["state"][0] for e in rollbook.Store(episodes).episodes()]
    assert card["seen_starts"] == {
        "handle-press-v3": [
            start_fingerprint("handle-press-v3", {"state": each}) for each in starts
        ]
    }


def test_the_weights_follow_from_the_seed_whatever_the_threads(episodes, tmp_path):
    def weights(seed, threads):
        torch.set_num_threads(threads)
        rollbook.train_bc([episodes], tmp_path / "out", SMALL, seed=seed)
        return (tmp_path / "out/model.safetensors").read_bytes()

    assert weights(0, threads=2) == weights(0, threads=1) != weights(1, threads=1)


def test_one_policy_acts_by_the_task_that_it_is_told(episodes, tmp_path):
    rollbook.collect("reach-v3", tmp_path / "reach", rollbook.CollectConfig(episodes=1))
    rollbook.train_bc([episodes, tmp_path / "reach"], tmp_path / "out", SMALL)
    policy = rollbook.load_policy(tmp_path / "out")
    observations = rollbook.Store(episodes).episode(0).observations
    actions = []
    for task in policy.tasks:
        policy.reset(task)
        actions.append(policy.act(observations))
    assert actions[0].shape == (len(observations["state"]), 4)
    assert not np.array_equal(*actions)
    with pytest.raises(rollbook.UsageError, match="not trained on push-v3"):
        policy.reset("push-v3")


def test_damaged_weights_are_named(checkpoint, tmp_path):
    shutil.copytree(checkpoint, tmp_path / "copy")
    (tmp_path / "copy/model.safetensors").write_bytes(b"not weights")
    with pytest.raises(rollbook.DataError, match=r"model\.safetensors is damaged"):
        rollbook.load_policy(tmp_path / "copy")


def test_the_checkpoint_that_plays_best_on_validation_starts_is_kept(
    episodes, tmp_path, monkeypatch
):
    def earlier_one_wins(make_policy, evaluation, workers):
        results = play(make_policy, evaluation, workers)
        seeds.extend(result.seed for result in results)
        return [result._replace(success=len(seeds) == 2) for result in results]

    seeds, play = [], scoring.play
    monkeypatch.setattr(scoring, "play", earlier_one_wins)
    config = rollbook.BcConfig(steps=200, width=32, select={"checkpoints": 2, "episodes": 1})
    rollbook.train_bc([episodes], tmp_path, config)
    choices = read_csv(tmp_path / "selection.csv")
    assert [(row["step"], row["chosen"]) for row in choices] == [(180, True), (200, False)]
    assert json.loads((tmp_path / "checkpoint.json").read_text())["step"] == 180
    assert seeds == [start_seed(Purpose.VALIDATION, 0, "handle-press-v3", 0)] * 2


def test_auto_takes_cuda_where_there_is_one_and_cuda_is_refused_where_not(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_device("auto").type == "cuda"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(rollbook.UsageError, match="finds no CUDA device"):
        choose_device("cuda")
