"""`select`: success over training, and the scores of the best and the last checkpoint."""

import json
from pathlib import Path

import pytest

import rollbook
from rollbook.core.tables import read_csv
from tests.extending.conftest import SERVER
from tests.extending.projects import params, tries
from tests.pipeline.running import run

MODEL = Path("data/models/a/seed-0")
CHOOSY = {"kind": "patient", "select": {"episodes": 3}}


def scores():
    return json.loads(Path("reports/metrics.json").read_text())["agents"]["a"]


def test_the_page_has_success_by_step_and_the_scores_of_the_best_and_the_last(patient):
    run(params(a=CHOOSY))
    rows = read_csv(Path("reports/pages/agents/a/tables/checkpoints.csv"))
    assert [(row["step"], row["success"], row["chosen"]) for row in rows] == [
        (1, 0, False),
        (2, 1, True),
        (3, 0, False),
    ]
    assert (scores()["success"], scores()["more"]["last"]["success"]) == (1, 0)
    page = Path("reports/pages/agents/a/index.html").read_text()
    assert 'aria-label="success (%) by step"' in page
    assert "<td>best</td><td>2</td>" in page
    assert "<td>last</td><td>3</td>" in page
    with pytest.raises(rollbook.UsageError, match=r"has no step 7; it has \[1, 2, 3\]"):
        rollbook.evaluate(MODEL, rollbook.EvaluateConfig(checkpoint=7))


def test_the_checkpoints_are_tried_on_other_starts_than_the_test_and_as_it_plays(lab):
    starts = {}

    class Watching:
        def __init__(self, folder):
            self.seen = starts.setdefault(len(starts), [])

        def reset(self, task):
            pass

        def act(self, observations):
            self.seen += map(tuple, observations["state"])
            return [[[0, 0]] * 40] * len(observations["state"])

    def train(datasets, out, options, seed):
        (out / "steps/1").mkdir(parents=True)
        (out / "steps/1/weights").touch()

    rollbook.register_agent("watching", train, Watching)
    entry = {"kind": "watching", "select": True, "evaluate": {"episodes": 5, "execute": 10}}
    run(params(a=entry))
    chosen_on, tested_on = starts.values()  # the last is the best, and is not played again
    assert len(chosen_on) == len(tested_on) > len(set(tested_on))
    assert set(chosen_on).isdisjoint(tested_on)
    assert scores()["more"]["last"]["episodes"] == 5


def test_another_choice_trains_nothing_and_gives_the_bytes_of_a_fresh_run(patient):
    run(params(a={"kind": "patient"}))
    assert scores()["success"] == 0
    run(params(a=CHOOSY))
    assert (len(tries()), scores()["success"]) == (1, 1)
    rollbook.train_agent("patient", ["data/episodes/slide.zarr"], "fresh", select={"episodes": 3})
    assert rollbook.read_manifest("fresh").files == rollbook.read_manifest(MODEL).files
    run(params(a={"kind": "patient"}))
    assert (len(tries()), scores()["success"]) == (2, 0)


def test_a_checkpoint_that_does_not_load_is_passed_over(patient, store, capsys):
    def train(datasets, out, options, seed):
        for step, text in options.items():
            (out / f"steps/{step}").mkdir(parents=True)
            (out / f"steps/{step}/speed").write_text(text)

    rollbook.register_agent("torn", train, patient.Heading)
    saved = {"10": "5", "9": "0", "200": "cut sh"}
    assert (
        rollbook.train_agent("torn", [store], "a", saved, select={"checkpoints": 2}).summary["step"]
        == 10
    )
    assert [row["step"] for row in read_csv(Path("a/selection.csv"))] == [9, 10]
    assert "out/steps/200 does not load" in capsys.readouterr().err
    with pytest.raises(rollbook.UsageError, match=r"none of the checkpoints .* 'cut sh'"):
        rollbook.train_agent("torn", [store], "b", {"1": "cut sh"}, select={})
    rollbook.train_agent("torn", [store], "c", {"1": "0", "2": "4"})
    assert rollbook.load_policy("c").speed == 4


def test_an_interrupted_choice_goes_on_without_training_again(patient, store):
    loaded = []

    class Fragile(patient.Heading):
        def __init__(self, folder):
            loaded.append(folder.name)
            if len(loaded) == 2:
                raise MemoryError
            super().__init__(folder)

    rollbook.register_agent("fragile", patient.train, Fragile)
    with pytest.raises(MemoryError):
        rollbook.train_agent("fragile", [store], "model", select={"episodes": 1})
    rollbook.train_agent("fragile", [store], "model", select={"episodes": 1})
    assert (loaded, len(tries())) == (["3", "2", "2", "1"], 1)


def test_cloning_keeps_its_steps_only_for_a_choice(store):
    config = rollbook.BcConfig(steps=20, width=8, depth=1)
    assert not any("steps/" in name for name in rollbook.train_bc([store], "a", config).files)
    keys = config.model_dump() | {"select": {"checkpoints": 3, "episodes": 1}}
    rollbook.train_bc([store], "b", rollbook.BcConfig(**keys))
    assert sorted(each.name for each in Path("b/steps").iterdir()) == ["16", "18", "20"]


def test_a_choice_without_a_task_is_refused_before_the_training(patient):
    with pytest.raises(rollbook.UsageError, match="needs `tasks`"):
        run(params(a=CHOOSY | {"tasks": []}))


def test_a_choice_that_is_added_or_dropped_costs_an_interrupted_training_nothing(patient):
    Path("fail").touch()
    with pytest.raises(rollbook.PluginError):
        run(params(a={"kind": "patient"}))
    run(params(a=CHOOSY), until="train")
    assert tries()[-1]["found"] == ["1", "2"]


@pytest.mark.slow
def test_a_commands_server_is_started_on_each_of_its_steps(lab):
    saved = {1: "good", 2: "good", 3: "", 4: "still"}
    train = "; ".join(
        f"mkdir -p {{out}}/steps/{step}; printf '{habit}' > {{out}}/steps/{step}/habit"
        for step, habit in saved.items()
    )
    serve = f"test -s {{out}}/habit; python {SERVER} {{port}} $(cat {{out}}/habit)"
    run(params(a={"kind": "command", "train": train, "serve": serve, "select": {"episodes": 2}}))
    rows = read_csv(MODEL / "selection.csv")
    assert [(row["step"], row["chosen"]) for row in rows] == [(1, False), (2, True), (4, False)]
    assert (scores()["success"], scores()["more"]["last"]["success"]) == (1, 0)
