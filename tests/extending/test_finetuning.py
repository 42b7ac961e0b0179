"""`init`: an agent starts from another's weights, and has seen what that one has."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rollbook
from rollbook.core.tables import read_csv
from rollbook.project.bases import check_bases
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from tests.extending.projects import TEST, params, stale_models, tries
from tests.pipeline.running import run

PATIENT = {"kind": "patient"}
BC = {"steps": 60, "width": 16, "depth": 1}
STILL = {"steps": 1, "learning_rate": 1e-12}


def card(folder):
    (file,) = (*Path(folder).glob("checkpoint.json"), *Path(folder).glob("rollbook-agent.json"))
    return json.loads(file.read_text())


@pytest.mark.slow
def test_each_seed_starts_from_the_chosen_checkpoint_of_its_base_and_follows_that(patient):
    base = PATIENT | {"seeds": [0, 1], "select": {"episodes": 1}}
    tuned = PATIENT | {"init": "z", "seeds": [1]}
    run(params(a=tuned, z=base))
    assert tries()[-1]["init"] == str(Path("data/models/z/seed-1/steps/2").absolute())
    assert Path("data/models/a/seed-1/base").read_text() == "5"
    behind = rollbook.lineage("data/evaluations/a/seed-1")["artifacts"]
    assert "data/models/z/seed-1" in [each["path"] for each in behind]
    assert "Started from the weights of" in Path("reports/pages/agents/a/index.html").read_text()
    assert not stale_models()
    Path("params.yaml").write_text(params(a=tuned, z=base | {"options": {"rate": 2}}))
    assert stale_models() == {"a", "z"}


def test_any_folder_can_be_a_base_and_leaves_the_starts_unchecked(patient):
    Path("weights").mkdir()
    Path("weights/speed").write_text("7")
    command = {"kind": "command", "train": "cp -r {init}/. {out}", "serve": "true"}
    run(params(a=PATIENT | {"init": "weights"}), until="evaluate")
    assert Path("data/models/a/seed-0/base").read_text() == "7"
    tested = json.loads(Path("data/evaluations/a/seed-0/tested.json").read_text())
    assert tested["starts"] == "unchecked"
    Path("weights/speed").write_text("8")
    assert stale_models() == {"a"}
    shutil.copytree("data/models/a/seed-0", "theirs")
    run(params(b=command | {"init": "theirs"}), until="train")
    copied = rollbook.read_manifest("data/models/b/seed-0")
    assert "speed" in copied.files
    assert "curve.csv" not in copied.files
    assert rollbook.read_manifest("theirs").key in copied.lineage


def test_a_sweep_starts_from_the_point_with_its_values_or_from_one_folder(patient):
    swept = PATIENT | {"sweep": {"options.rate": [1, 2]}}
    fixed = PATIENT | {"init": "./data/models/z.options.rate-2/seed-0/steps/1", "seeds": [5]}
    Path("params.yaml").write_text(params(a=swept | {"init": "z"}, b=fixed, z=swept))
    jobs = Plan(load_params()).jobs
    for model in ("a.options.rate-2/seed-0", "b/seed-5"):
        base = jobs[Path("data/models", model)].inputs[-1]
        assert base.maker.out == Path("data/models/z.options.rate-2/seed-0")
    assert jobs[Path("data/models/b/seed-5")].params["init"] == "1"


@pytest.mark.slow
def test_what_the_base_learnt_from_is_neither_held_out_nor_a_test_start(lab):
    sets = {
        "early": {"from": "slide", "episodes": [0, 1, 2]},
        "late": {"from": "slide", "episodes": [3, 4, 5]},
        "mixed": {"from": "slide", "val": "episode in [2, 5]"},
        "spent": {"from": "slide", "val": "episode == 2"},
    }
    base = BC | {"data": {"from": "early"}}
    offline = BC | {"init": "base", "tasks": [], "data": {"from": "mixed"}}
    tuned = BC | {"init": "base", "data": {"from": "late"}}
    run(params({"datasets": sets}, base=base, offline=offline, tuned=tuned))
    assert [
        row["episode"] for row in read_csv(Path("data/evaluations/offline/seed-0/episodes.csv"))
    ] == [5]
    theirs, ours = card("data/models/base/seed-0"), card("data/models/tuned/seed-0")
    assert set(theirs["seen_starts"]["slide"]) < set(ours["seen_starts"]["slide"])
    with pytest.raises(rollbook.UsageError, match="trained on all"):
        rollbook.evaluate("data/models/tuned/seed-0", data=["data/episodes/slide.zarr"])
    with pytest.raises(rollbook.UsageError, match="base may have learnt from all of the episodes"):
        run(params({"datasets": sets}, base=base, offline=offline | {"data": {"from": "spent"}}))


def test_a_base_that_lists_no_episodes_is_known_by_their_starts(store):
    rollbook.derive([store], "some.zarr", rollbook.DeriveConfig(episodes=4))
    rollbook.derive([store], "one.zarr", rollbook.DeriveConfig(episodes=[11]))
    rollbook.register_agent("new", lambda datasets, out, options, seed, init: None, Still)
    rollbook.train_agent("nearest", ["some.zarr"], "old")
    older = {k: v for k, v in card("old").items() if k not in ("trained_on", "fingerprints")}
    Path("old/rollbook-agent.json").write_text(json.dumps(older))
    rollbook.train_agent("new", ["one.zarr"], "tuned", init="old")
    assert rollbook.evaluate("tuned", data=[store])["episodes"] == 12 - 4 - 1


class Still:
    def __init__(self, folder):
        pass

    def reset(self, task):
        pass

    def act(self, observations):
        return np.zeros((len(observations["state"]), 2))


@pytest.mark.parametrize("inputs", ["state", "pixels"])
@pytest.mark.slow
def test_cloning_starts_as_its_base_also_on_other_tasks_and_words(lab, inputs):
    rollbook.register_task("far", lambda: lab.Slide(0.9), expert=lab.slide_expert, max_steps=40)
    view = rollbook.RenderConfig(cameras=["image"], size=16)
    for task in ("slide", "far"):
        rollbook.collect(task, f"{task}.zarr", rollbook.CollectConfig(episodes=3))
        rollbook.render(f"{task}.zarr", task, view)
    keys = BC | {"inputs": inputs}
    keys |= {"pixels": {"size": 16, "channels": 4}, "steps": 5} if inputs == "pixels" else {}
    rollbook.train_bc(["slide"], "base", rollbook.BcConfig(**keys))
    rollbook.train_bc(["far", "slide"], "tuned", rollbook.BcConfig(**keys | STILL), init="base")
    rollbook.train_bc(["far", "slide"], "scratch", rollbook.BcConfig(**keys | STILL))
    episode = rollbook.open_dataset("slide").episode(0)
    seen = {"state": episode.observations["state"][:2], "image": episode.frames["image"][:2]}
    actions = {}
    for name in ("base", "tuned", "scratch"):
        (policy := rollbook.load_policy(name)).reset("slide")
        actions[name] = policy.act(seen | {"instruction": [episode.instruction] * 2})
    # One step has moved the statistics of a batch norm, but no weight.
    gaps = {name: np.abs(each - actions["base"]).max() for name, each in actions.items()}
    assert gaps["tuned"] < (0.1 * gaps["scratch"] if inputs == "pixels" else 1e-5)
    assert episode.instruction in card("tuned")["base_instructions"]


@pytest.mark.slow
@pytest.mark.slow
def test_dqn_and_maml_start_from_a_base_and_choose_among_their_steps():
    from safetensors.numpy import load_file

    game = {"env": {"max_frames": 100}, "steps": 8, "num_envs": 2, "capacity": 100}
    meta = {"env": {"horizon": 5}, "hidden_sizes": [4], "iterations": 2, "meta_batch_size": 2}
    select = {"select": {"episodes": 2}}
    cases = [
        (rollbook.train_dqn, rollbook.DqnConfig, game, {}, [2, 4, 6, 8]),
        (
            rollbook.train_maml,
            rollbook.MamlConfig,
            meta | {"episodes": 2},
            {"max_kl": 1e-30},
            [1, 2],
        ),
    ]
    for train, config, keys, still, steps in cases:
        train("base", config(**keys, **select), force=True)
        rows = read_csv(Path("base/selection.csv"))
        assert [row["step"] for row in rows] == steps
        chosen = max(rows, key=lambda row: (row["return"], row["step"]))["step"]
        base = load_file("base/model.safetensors")
        np.testing.assert_equal(base, load_file(f"base/steps/{chosen}/model.safetensors"))
        train("tuned", config(**keys | still), seed=1, init="base", force=True)
        for name, weights in load_file("tuned/model.safetensors").items():
            np.testing.assert_allclose(weights, base[name], atol=1e-6)
        assert rollbook.evaluate("base", rollbook.EvaluateConfig(episodes=1, checkpoint=steps[0]))


@pytest.mark.parametrize(
    ("agents", "message"),
    [
        ({"a": {"init": "a"}}, "cycle: a needs a"),
        ({"a": {"init": "b"}, "b": {"init": "data/models/a/seed-0"}}, "a needs b needs a"),
        ({"a": {"init": "bse"}, "base": {}}, "did you mean 'base'"),
        ({"a": {"init": "no/folder"}}, "no/folder does not exist"),
        ({"a": {"init": "b", "seeds": [0, 3]}, "b": {}}, "b has no seed 3"),
        ({"a": {"init": "b"}, "b": {"sweep": {"steps": [1, 2]}}}, "such as b.steps-1"),
        ({"a": {"init": "b", "width": 8}, "b": {}}, "width is 256 there and 8 here"),
        ({"a": {"init": "b", "head": "flow"}, "b": {}}, "head is l1 there and flow here"),
        ({"a": {"init": "b", "observations": "x"}, "b": {"observations": "y"}}, "observations is"),
        ({"a": {"init": "b"}, "b": PATIENT}, "kind patient, whose weights bc cannot read"),
        ({"a": {"init": "workflow"}}, "no checkpoint of a bc agent"),
        ({"a": {"kind": "nearest", "init": "b"}, "b": {}}, "does not name the argument `init`"),
        (
            {"a": {"kind": "command", "train": "x", "serve": "y", "init": "b"}, "b": {}},
            "does not name {init}",
        ),
        (
            {"a": {"init": "b", "tasks": ["slide"]}, "b": {"tasks": ["Carry_3"]}},
            "the width of `action` is 3 there and 2 here",
        ),
        (
            {
                "a": {"kind": "dqn", "init": "b", "env": {"env_id": "ALE/Breakout-v5"}},
                "b": {"kind": "dqn"},
            },
            "the number of actions is 6 there and 4 here",
        ),
    ],
)
def test_a_base_that_cannot_be_used_is_an_error_before_anything_runs(patient, agents, message):
    Path("workflow").mkdir()
    Path("params.yaml").write_text(params({"tasks": ["slide", "Carry_3"]}, **agents))
    with pytest.raises(rollbook.UsageError, match=message):
        check_bases(Plan(load_params()))


def test_a_folder_of_other_shapes_is_refused(store):
    rollbook.train_bc([store], "base", rollbook.BcConfig(**BC | {"steps": 1}))
    with pytest.raises(rollbook.UsageError, match="depth is 1 there and 3 here"):
        rollbook.train_bc([store], "tuned", rollbook.BcConfig(width=16), init="base")
    entry = BC | {"init": "base", "evaluate": TEST}
    Path("params.yaml").write_text(params({"tasks": ["Carry_3"]}, a=entry))
    with pytest.raises(rollbook.UsageError, match="`action` is 2 there and 3 here"):
        check_bases(Plan(load_params()))
    with pytest.raises(rollbook.UsageError, match=r"reads `state` \(4\) and gives actions of 2"):
        run()
