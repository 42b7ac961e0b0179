"""An agent's data, sweeps, comparisons, chunks, rollouts and DAgger."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rollbook
from rollbook.core.tables import read_csv
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.project.snakemake import Workflow
from tests.pipeline.running import run

FEW = rollbook.EvaluateConfig(episodes=4, videos=0)
BASE = """
tasks: [slide]
collect: {episodes: 12}
render: {size: 16}
replay: {enabled: false}
export: {formats: []}
report: {episodes: 0}
"""
TEST = "evaluate: {episodes: 4, videos: 0}"
BC = rollbook.BcConfig(steps=150, width=32, depth=1)


class Straight:
    """Heads for the mark, `chunk` steps at a time."""

    def __init__(self, speed=5, chunk=1, view=None):
        self.speed, self.chunk, self.view, self.told = speed, chunk, view, []

    def reset(self, task):
        pass

    def act(self, observations):
        self.told.append(set(observations["instruction"]))
        assert not self.view or observations["image"].any()
        state = observations["state"]
        return self.speed * (state[:, None, 2:] - state[:, None, :2]).repeat(self.chunk, 1)


def metrics():
    return json.loads(Path("reports/metrics.json").read_text())["agents"]


def stale(params):
    Path("params.yaml").write_text(params)
    jobs = Plan(load_params()).jobs.values()
    return {str(job.out) for job in jobs if not job.artifact.is_whole()}


@pytest.fixture
def spy(lab):
    """Registers a kind `spy`, and lists what each training is handed."""
    handed = []

    def train(datasets, out, options, seed):
        handed.append(
            [
                (
                    [e.seed for e in each.episodes()],
                    each.cameras,
                    each.weight,
                    len(rollbook.open_dataset(each.path)),
                )
                for each in datasets
            ]
        )
        handed[-1].append(
            all(np.array_equal(e.action, e.expert_action) for d in datasets for e in d.episodes())
        )

    rollbook.register_agent("spy", train, lambda out: Straight(0.1), mem_mb=5000, gpus=2, threads=3)
    return handed


@pytest.mark.slow
def test_a_sweep_shares_upstream_work_and_is_compared_point_by_point(lab):
    params = (
        BASE
        + f"""agents:
  mine: {{kind: nearest, seeds: [0, 1], {TEST},
    sweep: {{data.episodes: [1, 8], evaluate.seed: [0]}}}}
  base: {{steps: 30, width: 8, {TEST}, sweep: {{data: {{episodes: [1, 8]}}}}}}
"""
    )
    run(params)
    points = metrics()["mine"]["sweep"]
    assert [each["values"]["data.episodes"] for each in points.values()] == [1, 8]
    page = Path("reports/pages/agents/all")
    row = read_csv(page / "table.csv")[1]
    assert (row["agent"], row["data.episodes"], row["against"]) == (
        "mine",
        8,
        "base data.episodes=8",
    )
    other = metrics()["base"]["sweep"]["data.episodes=8"]["success"]
    assert float(row["difference"]) == pytest.approx(row["success"] - other)
    assert (page / "table.tex").read_text().partition("bottomrule")[0].count(r"\\") == 5
    assert (page / "index.html").read_text().partition("<script>")[0].count("<svg") == 2
    alone = rollbook.compare(
        "data/evaluations/mine.data.episodes-8+evaluate.seed-0",
        "data/evaluations/base.data.episodes-8",
    )
    assert (alone["ci_low"], alone["first"]["seeds"]) == (float(row["difference_low"]), 2)

    more = stale(params.replace("[1, 8], evaluate.seed: [0]", "[3, 1, 8], evaluate.seed: [0, 1]"))
    assert {each for each in more if each.startswith("data/") and "evaluations" not in each} == {
        f"data/models/mine.data.episodes-3/seed-{seed}" for seed in (0, 1)
    }
    assert sum("evaluations" in each for each in more) == 8
    run()
    assert "cannot be paired: their starts differ" in (page / "index.html").read_text()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("sweep: {stepz: [1]}", "did you mean 'steps'"),
        ("sweep: {steps: 3}", "expected such as `steps: "),
        ("sweep: {steps: []}", "expected such as"),
        ("sweep: {steps: [3, 3]}", "twice"),
        ("sweep: {steps: [3, 0]}", "at {'steps': 0}: steps"),
        (f"sweep: {{steps: {[*range(1, 41)]}, width: {[*range(1, 41)]}}}", "1600 points"),
        ("data: {episodes: 13}", "has 12 episodes to learn from"),
        ("data: {from: [slide], weights: [1, 2]}", "one for each name"),
        ("data: {weights: {slid: 1}}", "did you mean 'slide'"),
        ("data: {cameras: [image]}", "needs `inputs: pixels`"),
        ("data: {from: [a]}, record: {episodes: 1}", "made from itself"),
        ("dagger: {}, tasks: [slide-near], data: {from: slide}", "slide-near has none"),
    ],
)
def test_a_bad_entry_is_named(lab, entry, message):
    with pytest.raises(rollbook.UsageError, match=message):
        run(f"{BASE}agents: {{a: {{{entry}}}}}")


def test_an_agent_is_handed_its_portion_also_by_path_and_asks_for_its_resources(spy):
    entry = "data: {from: [slide, late], episodes: {slide: 3}, cameras: [], weights: [3, 1]}"
    run(f"""{BASE}datasets: {{late: {{from: slide, episodes: [10, 11]}}}}
agents: {{a: {{kind: spy, {entry}, resources: {{runtime: 7, gpus: 1}}, {TEST}}}}}""")
    seeds = rollbook.Store("data/episodes/slide.zarr").meta["seed"].tolist()
    assert spy == [[(seeds[:3], (), 3, 3), (seeds[10:], (), 1, 2), True]]
    workflow = Workflow(Path("params.yaml"), on_cluster=True)
    job = str(workflow.plan.jobs[Path("data/models/a/seed-0")].artifact.manifest)
    asked = (
        workflow.threads(job),
        workflow.mem_mb(job, 3),
        workflow.minutes(job),
        workflow.gpus(job),
    )
    assert asked == (3, 5000, 7, 1)


@pytest.mark.parametrize("weights", [[1, 0], [0, 1]])
@pytest.mark.slow
def test_weights_decide_which_data_is_learnt(store, weights):
    episodes = rollbook.Store(store).episodes()
    rollbook.write_dataset(
        (replace(e, action=-e.action, expert_action=None, task="") for e in episodes), "wrong"
    )
    data = f"data: {{from: [slide, wrong], weights: {weights}}}, steps: 200"
    run(
        f"{BASE}sources: {{wrong: wrong}}\nagents: {{a: {{width: 32, {data}, {TEST}}}}}",
        "page",
    )
    assert (
        round(rollbook.read_manifest("data/evaluations/a/seed-0").summary["success"]) == weights[0]
    )


@pytest.mark.parametrize("format", ["lerobot", "rlds", "hdf5", "minari"])
def test_cloning_learns_from_any_export_and_is_scored_in_the_simulator(store, format):
    rollbook.export_dataset(store, "out", format)
    rollbook.train_bc(["out"], "model", BC)
    assert rollbook.evaluate("model", FEW)["success"] >= 0.75


@pytest.mark.slow
@pytest.mark.parametrize("inputs", ["state", "pixels"])
def test_without_a_simulator_the_score_is_the_error_on_held_out_episodes(lab, inputs):
    rollbook.collect("slide", store := "slide.zarr", rollbook.CollectConfig(episodes=60))
    rollbook.render(store, "frames.zarr", rollbook.RenderConfig(cameras=["image"], size=16))
    unnamed = (
        replace(e, task="", expert_action=None) for e in rollbook.Store("frames.zarr").episodes()
    )
    rollbook.write_dataset(unnamed, "theirs", "lerobot")
    given = {"steps": 150, "width": 32, "depth": 1, "inputs": inputs}
    given |= (
        {"pixels": {"size": 16, "channels": 4}, "chunk": 1, "execute": 1, "observations": "state"}
        if inputs == "pixels"
        else {}
    )
    summary = rollbook.train_bc(["theirs"], "model", rollbook.BcConfig(**given)).summary
    error = rollbook.evaluate("model", data=["theirs"], out="scores")
    assert error == summary["held_out"] == rollbook.evaluate("model")
    assert error["error"] < error["error_of_mean"] / 2
    apart = [row["episode"] for row in read_csv(Path("scores/episodes.csv"))]
    lengths = [len(each) for each in rollbook.Store(store).episodes()]
    assert summary["samples"] == sum(lengths) - sum(lengths[each] for each in apart)
    assert len(apart) == 6
    agents = {
        "a": given | {"data": {"from": "theirs"}},
        "b": {"kind": "nearest", "data": {"from": "theirs"}},
    }
    run(json.dumps({"sources": {"theirs": "theirs"}, "export": {"formats": []}, "agents": agents}))
    assert metrics()["a"]["error"] == error["error"]
    assert len(np.load("data/models/b/seed-0/actions.npy")) == summary["samples"]
    assert read_csv(Path("reports/pages/agents/all/table.csv"))[1]["against"] == "a"


@pytest.mark.parametrize(("execute", "calls"), [(None, 8), (2, 20)])
def test_so_many_actions_of_a_chunk_are_played(lab, execute, calls):
    policy = Straight(0, chunk=5)
    rollbook.evaluate_policy(policy, "slide", FEW.model_copy(update={"execute": execute}))
    assert len(policy.told) == calls
    with pytest.raises(rollbook.DataError, match="execute is 6, and the policy gave a chunk of 5"):
        rollbook.evaluate_policy(policy, "slide", FEW.model_copy(update={"execute": 6}))


def test_an_evaluation_of_a_policy_says_what_was_tested(store):
    rollbook.evaluate_policy(Straight(), "slide", FEW, out="plain")
    assert "seen" not in json.dumps(rollbook.read_manifest("plain").params)
    assert json.loads(Path("plain/tested.json").read_text())["instructions"] == "unchecked"
    first = read_csv(Path("plain/episodes.csv"))[0]
    simulator = rollbook.core.registry.TASKS.get("slide").make()
    state = simulator.reset(first["seed"])["state"].astype(float)[None]
    leak = rollbook.Episode({"state": state, "clock": state}, np.zeros((1, 2)), instruction="go")
    rollbook.write_dataset([leak], "leak")
    rollbook.evaluate_policy(policy := Straight(), "slide", FEW, trained_on=["leak"], out="told")
    assert set.union(*policy.told) == {"go"}
    assert read_csv(Path("told/episodes.csv"))[0]["seed"] != first["seed"]
    assert json.loads(Path("told/tested.json").read_text())["instructions"] == "seen"
    assert [each["stage"] for each in rollbook.lineage("told")["artifacts"]] == [
        "evaluate_policy",
        "write",
    ]


def test_only_equal_starts_and_pictures_are_paired(lab):
    small, large = (rollbook.RenderConfig(cameras=["image"], size=size) for size in (16, 32))
    runs = {"blind": Straight(0), "small": Straight(view=small), "large": Straight(view=large)}
    for name, policy in runs.items():
        rollbook.evaluate_policy(policy, "slide", FEW, out=name)
    rollbook.evaluate_policy(Straight(), "slide", FEW.model_copy(update={"seed": 1}), out="other")
    gap = rollbook.compare("small", "blind")
    assert gap["ci_low"] < gap["difference"] == gap["tasks"]["slide"]["difference"] == 1
    with pytest.raises(rollbook.DataError, match=r"pictures of slide differ in size"):
        rollbook.compare("small", "large")
    with pytest.raises(rollbook.DataError, match="starts differ, first in episode 0 of slide"):
        rollbook.compare("blind", "other")


def test_rollouts_are_proven_and_labelled_by_the_expert(lab):
    rollbook.record(Straight(-1), "away.zarr", rollbook.RecordConfig(episodes=3), task="slide")
    assert rollbook.validate("away.zarr").checks["resimulation"] == "passed"
    episode = rollbook.Store("away.zarr").episode(0)
    wanted = [lab.slide_expert(state).clip(-2, 2) for state in episode.observations["state"][:-1]]
    np.testing.assert_array_equal(episode.expert_action, wanted)
    assert (episode.success, len(episode)) == (False, 40)
    rollbook.train_bc(["away.zarr"], "model", BC)
    rollbook.record(Straight(), "near.zarr", task="slide-near")
    assert rollbook.validate("near.zarr").ok


@pytest.mark.slow
def test_dagger_unrolls_and_more_rounds_keep_the_earlier_ones(spy):
    entry = f"data: {{episodes: 2}}, dagger: {{rounds: 2, episodes: 3}}, {TEST}"
    entry += ", record: {episodes: 1}"
    params = f"{BASE}datasets: {{own: {{from: [a, slide]}}}}\nagents: {{a: {{kind: spy, {entry}}}}}"
    run(params)
    assert [[len(each[0]) for each in data[:-1]] for data in spy] == [[2], [2, 3], [2, 3, 3]]
    *datasets, are_labelled = spy[-1]
    assert are_labelled
    assert len({seed for each in datasets for seed in each[0]}) == 8
    assert {each[1] for each in datasets} == {("image",)}
    assert len(rollbook.open_dataset("data/datasets/derived/own.zarr")) == 13
    models = {each for each in stale(params.replace("rounds: 2", "rounds: 3")) if "models" in each}
    assert models == {"data/models/a/seed-0", "data/models/a/seed-0-round-3"}


def test_dagger_lets_the_expert_take_over_where_it_still_can(spy):
    rollbook.register_agent("lost", lambda *_: None, lambda out: Straight(-5))
    run(f"{BASE}agents: {{a: {{kind: lost, dagger: {{episodes: 4}}, {TEST}}}}}")
    played = rollbook.open_dataset("data/recordings/a/seed-0-round-0/tasks/slide/episodes.zarr")
    assert len(played) == 4
    assert all(episode.success for episode in played.episodes())
    agents_steps = {(e.action != e.expert_action).any(axis=1).sum() for e in played.episodes()}
    # Of 40 steps, the expert needs about as many to come back as the agent took to leave.
    assert 10 in agents_steps <= {0, 10, 20}  # 0: the episode starts at the mark


@pytest.mark.slow
def test_dagger_lets_the_expert_take_over_at_max_steps(spy):
    entry = f"dagger: {{episodes: 3, max_steps: 2}}, {TEST}"
    run(f"{BASE}agents: {{a: {{kind: spy, {entry}}}}}")
    played = rollbook.open_dataset("data/recordings/a/seed-0-round-0/tasks/slide/episodes.zarr")
    assert all(episode.success for episode in played.episodes())
    agents_steps = [(e.action != e.expert_action).any(axis=1) for e in played.episodes()]
    assert max(np.flatnonzero(each).max(initial=0) for each in agents_steps) == 1
    assert [len(each[0]) for each in spy[-1][:-1]] == [12, 3]


@pytest.mark.slow
def test_dagger_does_not_relabel_the_episodes_that_the_agent_solves(spy):
    rollbook.register_agent("slower", lambda *_: None, lambda out: Straight(3))
    run(f"{BASE}agents: {{a: {{kind: slower, dagger: {{episodes: 4}}, {TEST}}}}}")
    played = rollbook.open_dataset("data/recordings/a/seed-0-round-0/tasks/slide/episodes.zarr")
    assert rollbook.read_manifest(played.path).summary["successes"] == len(played) == 4
    for episode in played.episodes():
        np.testing.assert_array_equal(episode.action, episode.expert_action)
