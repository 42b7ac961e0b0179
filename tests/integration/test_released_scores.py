"""What a release stored carries no provenance, and is still scored truthfully or refused."""

import os
import subprocess
import sys

import pytest

import rollbook
from rollbook.core.tables import read_csv
from tests.folders import REPOSITORY

pytestmark = pytest.mark.slow

RELEASE = "a01b399"
BC = rollbook.BcConfig(steps=2, width=8, depth=1)
BUILD = """
import json, pathlib
import numpy as np
import rollbook
from rollbook.pipeline.params import load_params
from rollbook.pipeline.plan import Plan

def recordings(seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        state = rng.random((7, 2), np.float32)
        state[1] = state[0]
        yield rollbook.Episode({"state": state, "force": 2 * state}, rng.random((6, 2), np.float32))

rollbook.write_dataset(recordings(range(20)), "all", "lerobot", fps=10)
rollbook.write_dataset(recordings([0, *range(20, 25)]), "other", "hdf5")
datasets = {
    "most": {"exclude": [0, 1, 2], "transforms": [{"drop": "force"}]},
    "trimmed": {"transforms": ["trim_idle"]},
    "relative": {"transforms": ["relative_actions"]},
}
params = {"sources": {"all": "all"}, "export": {"formats": []}}
params["datasets"] = {name: entry | {"from": "all"} for name, entry in datasets.items()}
pathlib.Path("params.yaml").write_text(json.dumps(params))
for job in Plan(load_params()).jobs.values():
    if job.stage in ("validate", "derive"):
        job.run()
config = rollbook.BcConfig(steps=2, width=8, depth=1, observations=["state"])
derived = "data/datasets/derived/{}.zarr".format
rollbook.train_bc(["all"], "on_all", config)
rollbook.train_bc(["all", derived("most")], "on_both", config)
rollbook.train_bc([derived("relative")], "on_relative", config)
"""
MOST, TRIMMED, RELATIVE = map(
    "data/datasets/derived/{}.zarr".format, ("most", "trimmed", "relative")
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    base = tmp_path_factory.mktemp("released")
    git = ["git", "-C", REPOSITORY, "archive", "--output", base / "source.tar", RELEASE, "src"]
    subprocess.run(git, check=True)
    subprocess.run(["tar", "-xf", "source.tar"], cwd=base, check=True)
    environment = os.environ | {"PYTHONPATH": str(base / "src")}
    subprocess.run([sys.executable, "-c", BUILD], cwd=base, env=environment, check=True)
    assert "trained_on" not in (base / "on_all/checkpoint.json").read_text()
    return base


@pytest.fixture(autouse=True)
def _in_the_project(built, monkeypatch):
    monkeypatch.chdir(built)


def scored(model, data, out):
    rollbook.evaluate(model, data=[data], out=out / "scores")
    return [row["episode"] for row in read_csv(out / "scores/episodes.csv")]


def test_its_checkpoint_is_scored_on_what_it_held_out_or_never_saw(tmp_path):
    assert scored("on_all", "all", tmp_path) == [4, 12]
    assert scored("on_all", "other", tmp_path) == [1, 2, 3, 4, 5]
    assert rollbook.evaluate("on_all")["episodes"] == 2


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("on_all", {"data": [MOST]}),
        ("on_both", {"data": ["all"]}),
        ("on_both", {}),
        ("on_relative", {"tasks": "reach-v3"}),
    ],
)
def test_a_score_that_could_be_wrong_is_refused(model, options):
    with pytest.raises(rollbook.UsageError, match=r"an earlier rollbook.*train it again"):
        rollbook.evaluate(model, **options)


def test_its_filtered_data_is_recognised_by_its_numbers(tmp_path):
    config = BC.model_copy(update={"observations": ("state",)})
    summary = rollbook.train_bc(["all", MOST], tmp_path / "model", config).summary
    apart = scored(tmp_path / "model", "all", tmp_path)
    assert {4, 12} <= set(apart)
    assert summary["samples"] == 6 * (20 - len(apart) + 17 - len(apart))
    assert scored(tmp_path / "model", MOST, tmp_path) == [index - 3 for index in apart]


def test_its_transformed_data_is_refused_where_it_could_mislead(tmp_path):
    for inputs in (["all", TRIMMED], [RELATIVE]):
        with pytest.raises(rollbook.UsageError, match="derives it again"):
            rollbook.train_bc(inputs, tmp_path / "model", BC)
    rollbook.train_bc([TRIMMED], tmp_path / "model", BC)
    with pytest.raises(rollbook.UsageError, match="derives it again"):
        rollbook.evaluate(tmp_path / "model", data=["all"])


def test_its_checkpoint_is_a_base_whose_episodes_count_as_seen(tmp_path):
    config = BC.model_copy(update={"observations": ("state",)})
    rollbook.train_bc(["other"], tmp_path / "tuned", config, init="on_all")
    assert scored(tmp_path / "tuned", "other", tmp_path) == [4]
    with pytest.raises(rollbook.UsageError, match="trained on all"):
        rollbook.evaluate(tmp_path / "tuned", data=["all"])
