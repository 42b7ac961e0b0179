"""Generating, on a user's task that costs next to nothing."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rollbook
from rollbook.core.identity import identity_of, parents_of
from rollbook.core.seeding import Purpose
from rollbook.data.formats.store import resumable
from rollbook.project.building import build_artifact
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.sim import cameras
from rollbook.sim.generate.attempts import Attempter
from rollbook.sim.generate.run import HOPELESS_AFTER
from tests.folders import contents


@pytest.fixture(autouse=True)
def _tasks(forgetful):
    rollbook.load_plugins(Path(__file__).with_name("carrying.py"))


@pytest.fixture
def played(monkeypatch):
    """The numbers of the attempts so far. Set `stop_at` to a number to be killed there."""

    class Played(list):
        stop_at = None

    def note(self, number):
        if number == numbers.stop_at:
            raise KeyboardInterrupt
        numbers.append(number)
        return play(self, number)

    numbers, play = Played(), Attempter.__call__
    monkeypatch.setattr(Attempter, "__call__", note)
    monkeypatch.setattr(resumable, "FIRST_SAVE_SECONDS", 0)
    monkeypatch.setattr(resumable, "WORK_FOR_EACH_SAVE", 0)
    return numbers


def shown(task="carry", episodes=3, out="shown.zarr", **config):
    rollbook.collect(task, out, rollbook.CollectConfig(episodes=episodes, **config))
    return out


def generate(stores, out="more.zarr", workers=1, **config):
    config = rollbook.GenerateConfig.parse({"episodes": 8} | config)
    return rollbook.generate(stores, out, config, workers=workers).summary


def record_of(store="more.zarr"):
    return json.loads(Path(store, "generation.json").read_text())


def segments_of(store="more.zarr"):
    first = record_of(store)["demonstrations"][0]
    return [(each["relative_to"], each["stop"]) for each in first["segments"]]


@pytest.mark.parametrize("task", ["carry", "carry-swapped", "carry-place"])
def test_any_task_that_names_a_hand_and_objects_gives_proven_episodes(task):
    summary = generate(shown(task))
    assert (summary["episodes"], summary["attempts"]) == (8, 8)
    assert rollbook.validate("more.zarr").checks["resimulation"] == "passed"
    assert [name for name, _ in segments_of()] == ["object", "goal"]
    assert all(episode.success for episode in rollbook.open_dataset("more.zarr").episodes())


def test_labels_are_the_actions_without_their_noise():
    generate(shown())
    episode = rollbook.open_dataset("more.zarr").episode(0)
    noise = episode.action - episode.expert_action
    assert 0.02 < noise[:, :3].std() < 0.06
    assert not noise[:, 3].any()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("carry-no-hand", "name no `hand` with a position"),
        ("carry-no-object", "name no `object` or `goal`"),
        ("carry-skewed", "along x, y and z, and those of carry-skewed are not along"),
    ],
)
def test_a_task_that_does_not_suit_is_told_what_it_lacks(task, message):
    with pytest.raises(rollbook.UsageError, match=message):
        generate(shown(task))
    assert not Path("more.zarr").exists()


@pytest.mark.parametrize(
    ("task", "segment"),
    [
        ("carry-no-grip", r"segment 1 of 2 \(relative to object\)"),
        ("carry-no-mark", r"segment 2 of 2 \(taking object to goal\)"),
    ],
)
def test_a_yield_of_nothing_ends_early_and_names_the_segment(task, segment, played):
    with pytest.raises(rollbook.DataError, match=f"all 50 attempts failed: 50 in {segment}"):
        generate(shown(), task=task, episodes=1000)
    assert len(played) == HOPELESS_AFTER


def test_too_low_a_yield_is_an_error_with_the_figures():
    with pytest.raises(rollbook.DataError, match=r"only \d+ of 20 attempts succeeded, and 20"):
        generate(shown("carry-narrow"), episodes=20, max_attempts=20)


@pytest.mark.slow
def test_a_smaller_count_is_a_prefix_and_a_larger_plays_only_what_is_new(played):
    store = shown("carry-narrow")
    few = generate(store, "grown.zarr", episodes=4)
    first = [episode.action for episode in rollbook.open_dataset("grown.zarr").episodes()]
    played.clear()
    many = generate(store, "grown.zarr", episodes=12)
    assert played[: many["attempts"] - few["attempts"]] == [
        *range(few["attempts"], many["attempts"])
    ]
    assert many["attempts"] > 12
    generate(store, "fresh.zarr", episodes=12)
    assert contents(Path("grown.zarr")) == contents(Path("fresh.zarr"))
    np.testing.assert_equal(
        [e.action for e in rollbook.open_dataset("fresh.zarr").episodes()][:4], first
    )


def test_other_demonstrations_under_the_same_name_give_other_episodes():
    generate(shown(), episodes=2)
    generate(shown(seed=1), episodes=3)
    generate("shown.zarr", "fresh.zarr", episodes=3)
    assert contents(Path("more.zarr")) == contents(Path("fresh.zarr"))


@pytest.mark.slow
@pytest.mark.parametrize("loses_its_notes", [False, True])
def test_a_killed_job_goes_on_to_the_same_bytes(played, loses_its_notes):
    generate(store := shown("carry-narrow"), "whole.zarr", episodes=12)
    played.stop_at = 10
    with pytest.raises(KeyboardInterrupt):
        generate(store, episodes=12)
    (journal,) = Path().rglob("attempts.jsonl")
    journal.write_bytes(journal.read_bytes()[: 30 if loses_its_notes else None])
    played.clear()
    played.stop_at = None
    generate(store, episodes=12)
    assert contents(Path("more.zarr")) == contents(Path("whole.zarr"))
    assert (played[0] == 0) == loses_its_notes


@pytest.mark.slow
def test_workers_change_no_byte():
    generate(store := shown("carry-narrow"), "one.zarr")
    generate(store, "two.zarr", workers=2)
    assert contents(Path("one.zarr")) == contents(Path("two.zarr"))


def test_episodes_name_their_demonstrations_and_none_is_held_out():
    summary = generate(shown(episodes=6), episodes=40)
    identities = [
        identity_of(episode) for episode in rollbook.open_dataset("shown.zarr").episodes()
    ]
    parents = {p for e in rollbook.open_dataset("more.zarr").episodes() for p in parents_of(e)}
    assert parents == set(identities) - {identities[4]}  # which an export puts into `val`
    assert summary["left_out"] == {"held out": 1}


def test_a_dataset_s_own_splits_and_failures_are_respected_in_every_copy():
    episodes = list(rollbook.open_dataset(shown(episodes=4)).episodes())
    labels = [("val", True), ("train", False), ("train", True), ("train", True)]
    marked = [replace(e, split=s, success=ok) for e, (s, ok) in zip(episodes, labels, strict=True)]
    rollbook.write_dataset(marked[::-1], "marked")
    assert generate("marked")["left_out"] == {"held out": 1, "failed": 1}
    generate(["shown.zarr", "marked"], episodes=30)
    parents = {p for e in rollbook.open_dataset("more.zarr").episodes() for p in parents_of(e)}
    assert identity_of(episodes[0]) not in parents


@pytest.mark.slow
def test_no_score_calls_a_demonstration_held_out_from_what_was_generated_of_it():
    generate(shown(episodes=4), demonstrations=2, episodes=12)
    rollbook.derive(
        ["more.zarr", "shown.zarr"], "merged", rollbook.DeriveConfig(where="source == 'more'")
    )
    rollbook.train_bc(["merged"], "policy", rollbook.BcConfig(steps=2, width=8, depth=1))
    assert rollbook.evaluate("policy", data=["shown.zarr"])["episodes"] == 2


def test_generated_episodes_merge_with_their_demonstrations_and_still_name_them():
    generate(shown())
    rollbook.derive(["shown.zarr", "more.zarr"], "all")
    merged, more = (list(rollbook.open_dataset(p).episodes()) for p in ("all", "more.zarr"))
    assert [*map(parents_of, merged)] == [[], [], [], *map(parents_of, more)]


def test_starts_are_neither_a_test_s_nor_the_demonstrations():
    generate(shown())
    made, given = (
        {e.seed for e in rollbook.open_dataset(p).episodes()} for p in ("more.zarr", "shown.zarr")
    )
    assert {seed >> 29 for seed in made} == {Purpose.DATA}
    assert len(made - given) == 8


def test_a_user_may_name_the_segments():
    generate(store := shown())
    (_, grasp), (_, end) = segments_of()
    generate(store, segments="object:closed,goal")
    assert segments_of() == [("object", grasp), ("goal", end)]
    generate(store, segments=["world:3", {"object": "moved"}, "goal"])
    assert segments_of() == [("world", 3), ("object", grasp), ("goal", end)]
    with pytest.raises(rollbook.DataError, match=r"in segment 2 of 2 \(taking object to a fixed"):
        generate(store, segments="object,world", max_attempts=8)


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ("objekt,goal", "episode 0: segments: unknown object 'objekt'"),
        ("object:opened,goal", "has no end `opened`"),
        ("object:999,goal", "has no end `999`"),
        ("object:soon,goal", "expected OBJECT or OBJECT:END"),
        ("object,goal:moved", "ends with its demonstration"),
    ],
)
def test_segments_that_do_not_fit_are_refused(segments, message):
    with pytest.raises(rollbook.UsageError, match=message):
        generate(shown(), segments=segments)


def test_unsuitable_demonstrations_are_refused():
    with pytest.raises(rollbook.UsageError, match="are of carry, carry-place; name the one"):
        generate([shown(), shown("carry-place", out="other.zarr")])
    assert generate(["shown.zarr", "other.zarr"], task="carry-place")["demonstrations"] == 3
    with pytest.raises(rollbook.UsageError, match="there are 3 demonstrations of carry"):
        generate("shown.zarr", demonstrations=4)
    slower = rollbook.DeriveConfig(transforms=[{"resample": {"fps": 5, "actions": "nearest"}}])
    rollbook.derive(["shown.zarr"], "slower", slower)
    with pytest.raises(rollbook.UsageError, match="a transform has changed it"):
        generate("slower")


def test_the_page_shows_segments_yields_and_failures_and_generating_draws_nothing(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cameras.Cameras, "__init__", lambda *_: pytest.fail("a camera was set up"))
        summary = generate(shown("carry-narrow"), episodes=12)
    rollbook.report("more.zarr", "page")
    page = Path("page/index.html").read_text()
    failures = summary["attempts"] - 12
    assert f"{failures} of {summary['attempts']} in segment 1 of 2 (relative to object)" in page
    assert "taking object to goal" in page
    assert "object, at the start of each attempt" in page
    rows = list(csv.DictReader(Path("page/attempts.csv").read_text().splitlines()))
    assert sum(row["failed_in_segment"] == "1" for row in rows) == failures > 0


def build(text):
    Path("params.yaml").write_text(text)
    plan = Plan(load_params())
    for job in plan.under("datasets"):
        build_artifact(plan, job.artifact.manifest, workers=1)
    return plan


PROJECT = """
tasks: [carry, carry-place]
collect: {episodes: 3}
render: {cameras: []}
datasets:
  more: {from: [carry, carry-place], generate: {episodes: 8}}
"""


def test_a_project_generates_each_task_as_the_command_does():
    plan = build(PROJECT + "agents: {clone: {data: {from: [more]}}}")
    generate("data/episodes/carry.zarr")
    made = rollbook.read_manifest("data/episodes/generated/more_carry.zarr")
    assert made.digest == rollbook.read_manifest("more.zarr").digest
    training = plan.jobs[Path("data/models/clone/seed-0")]
    assert [each.path.name for each in training.inputs] == [
        "more_carry.zarr",
        "more_carry_place.zarr",
    ]
    assert plan.jobs[Path("data/evaluations/clone/seed-0")].tasks == ("carry", "carry-place")


def test_a_project_generates_from_a_source_and_from_a_selection_of_it():
    shutil.move(shown(episodes=4), "theirs.zarr")
    build(
        "sources: {lab: theirs.zarr}\n"
        "datasets: {more: {from: good, generate: {episodes: 2}}, good: {from: lab, exclude: [0]}}"
    )
    used = record_of("data/episodes/generated/more.zarr")["demonstrations"]
    assert [each["dataset"] for each in used] == ["good"] * 3


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("generate: {}, episodes: 5", "`episodes` cannot stand beside `generate`; its count goes"),
        ("generate: {episode: 5}", "did you mean 'episodes'"),
        ("generate: {episodes: 5, max_attempts: 2}", "is less than episodes"),
    ],
)
def test_a_wrong_entry_is_explained(entry, message):
    with pytest.raises(rollbook.UsageError, match=message):
        build(f"tasks: [carry]\ndatasets: {{more: {{from: carry, {entry}}}}}")
