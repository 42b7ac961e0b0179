"""`val` holds out the episodes that meet a condition, and `evaluate.data` scores on others."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rollbook
from rollbook.core.tables import read_csv
from tests.extending.projects import params, stale_models
from tests.pipeline.running import run

pytestmark = pytest.mark.slow

OPERATORS = ["ann", "ben", "ann", "cy", "ben", "ann"] * 2
SOURCES = {"tasks": [], "sources": {"lab": "lab", "other": "other"}}


@pytest.fixture
def recordings(store):
    def recorded(path):
        for episode, operator in zip(rollbook.Store(path).episodes(), OPERATORS, strict=False):
            yield replace(episode, task="", metadata={"operator": operator})

    rollbook.write_dataset(recorded(store), "lab")
    rollbook.collect("slide", "more.zarr", rollbook.CollectConfig(episodes=3, seed=1))
    rollbook.write_dataset(recorded("more.zarr"), "other")


def scored(evaluation):
    rows = read_csv(Path("data/evaluations/a", evaluation, "episodes.csv"))
    return [(row["task"], row["episode"]) for row in rows]


def test_one_operator_is_held_out_and_other_data_is_scored(recordings):
    sections = SOURCES | {"datasets": {"split": {"from": "lab", "val": "operator == 'ben'"}}}
    entry = {"kind": "nearest", "data": {"from": "split"}}
    more = {
        "new": {"data": ["other", "lab"]},
        "only_val": {"data": {"from": "split"}, "held_out": True},
    }
    run(params(sections, a=entry | {"more_evaluations": more}))
    bens = [1, 4, 7, 10]
    assert scored("seed-0") == scored("seed-0-only_val") == [("split", n) for n in bens]
    assert scored("seed-0-new") == [*(("lab", n) for n in bens), *(("other", n) for n in range(3))]
    card = json.loads(Path("data/models/a/seed-0/rollbook-agent.json").read_text())
    assert len(card["trained_on"]) == 8
    Path("params.yaml").write_text(params(sections, a=entry | {"evaluate": {"data": "other"}}))
    assert not stale_models()
    run()
    assert scored("seed-0") == [("other", n) for n in range(3)]


def test_an_agent_with_a_task_has_its_success_and_its_error_on_other_data(recordings):
    entry = {"kind": "nearest", "more_evaluations": {"other": {"data": "other"}}}
    run(params({"sources": {"other": "other"}}, a=entry, b=entry | {"evaluate": {"data": "other"}}))
    metrics = json.loads(Path("reports/metrics.json").read_text())["agents"]
    assert metrics["a"]["success"] > 0
    assert metrics["a"]["more"]["other"]["error"] == metrics["b"]["error"]


def test_a_copy_is_held_out_with_its_original_and_a_test_split_stays(recordings):
    splits = ["val", "test", "train", "train"]
    episodes = zip(rollbook.open_dataset("lab").episodes(), splits, strict=False)
    rollbook.write_dataset((replace(episode, split=split) for episode, split in episodes), "four")
    rollbook.derive(["four"], "copy", rollbook.DeriveConfig(episodes=[3]))
    rollbook.derive(["four", "copy"], "out", rollbook.DeriveConfig(val="source == 'copy'"))
    assert list(rollbook.open_dataset("out").splits) == ["train", "test", "train", "val", "val"]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("operator == 'dan'", "none of the 12 episodes meets"),
        ("steps > 0", "leaves none of the 12 episodes to train on"),
        ("operater == 'ben'", "val: episode 0 of lab: .* did you mean 'operator'"),
        ("open('x')", "a condition holds only"),
    ],
)
def test_a_condition_that_divides_nothing_is_refused(recordings, condition, message):
    with pytest.raises(rollbook.RollbookError, match=message):
        rollbook.derive(["lab"], "out", rollbook.DeriveConfig.parse({"val": condition}))


def test_an_unknown_dataset_to_score_on_is_named(recordings):
    entry = {"kind": "nearest", "data": {"from": "lab"}, "evaluate": {"data": "othr"}}
    with pytest.raises(rollbook.UsageError, match=r"evaluate\.data: .* did you mean 'other'"):
        run(params(SOURCES, a=entry))


def test_a_command_with_a_task_is_not_handed_the_episodes_that_val_holds_out(lab):
    datasets = {"split": {"from": "slide", "val": "episode < 2"}, "again": {"from": "split"}}
    train = "rollbook inspect {data} --json > {out}/seen.json"
    entry = {"kind": "command", "train": train, "serve": "true", "data": {"from": "again"}}
    run(params({"datasets": datasets}, a=entry), until="train")
    assert json.loads(Path("data/models/a/seed-0/seen.json").read_text())["episodes"] == 4


def test_val_sees_the_findings_outside_a_project_too(tmp_path):
    rows = np.random.default_rng(0).random((2, 9, 3), np.float32)
    twice = [
        rollbook.Episode(observations={"state": rows[n]}, action=rows[n, :8, :2]) for n in (0, 1, 1)
    ]
    rollbook.write_dataset(twice, tmp_path / "data", fps=10)
    config = rollbook.DeriveConfig(val="'duplicates' in findings")
    checks = rollbook.ValidateConfig(accept=["duplicates", "split_leak"])
    rollbook.derive([tmp_path / "data"], tmp_path / "split", config, validation=checks)
    assert list(rollbook.open_dataset(tmp_path / "split").splits) == ["train", "val", "val"]
