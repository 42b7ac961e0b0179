"""Bad demonstrations are named with their step and dimension, and good ones are left alone."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import rollbook
from rollbook.data.checks.config import QUALITY_CHECKS
from rollbook.data.quality.neighbours import EXACT_UP_TO, nearest_neighbours
from tests.data.quality.faults import Planter, arm_episode, judge

FAULTS = [check for check in QUALITY_CHECKS if check != "near_split_leak"]


def arms(count, seed=0, **options):
    rng = np.random.default_rng(seed)
    return [arm_episode(rng, **options) for _ in range(count)]


def with_state(episode, state):
    return replace(episode, observations={"state": state})


def named(episodes):
    return [(finding.check, finding.episode) for finding in judge(episodes).findings]


@pytest.mark.parametrize("data", ["arm", "noisy arm", "pusht.zarr"])
def test_nine_in_ten_planted_faults_are_named_in_their_place(data, request):
    if data == "pusht.zarr":
        path = request.getfixturevalue("shared") / "samples" / data
        clean = list(rollbook.open_dataset(path).episodes())
    else:
        clean = arms(210, 5) if data == "arm" else arms(126, 5, steps=250, noise=0.008)
    episodes, planted = Planter(clean, 100).plant(FAULTS * (len(clean) // 21))
    found = defaultdict(dict)
    for finding in judge(episodes).findings:
        assert finding.severity == "warning"
        assert None not in (finding.step, finding.field, finding.dimension)
        found[finding.episode][finding.check] = finding
    hits = 0
    for index, (check, step, dimension) in planted.items():
        if finding := found[index].get(check):
            hits += 1
            assert dimension is None or (finding.field, finding.dimension) == ("state", dimension)
            assert step is None or abs(finding.step - step) <= (25 if check == "pause" else 0)
    assert hits >= 0.9 * len(planted)
    others = set(range(len(episodes))) - set(planted)
    assert sum(bool(found[index]) for index in others) <= 0.05 * len(others)


@pytest.mark.parametrize(
    "sample",
    [
        "pusht.zarr",
        "bridge_dataset",
        "real/gr00t_v20",
        "real/unitree_g1_v21",
        "real/robosuite_wipe",
    ],
)
def test_real_recordings_are_hardly_ever_named(shared, sample):
    report = rollbook.validate(shared / "samples" / sample)
    episodes = {each.episode for each in report.findings if each.check in QUALITY_CHECKS}
    assert len(episodes) <= 0.05 * len(report.measures)
    assert report.checks["spike"] == "passed"
    assert all(row["path_length"] > 0 for row in report.measures)


def test_an_episode_is_judged_against_its_own_task():
    long, short = arms(30, steps=200, instruction="far"), arms(6, 1, steps=40, instruction="near")
    for episode in short:
        episode.observations["state"][:, 2] = episode.action[:, 2] = 0  # a joint that it spares
    assert named(long + short) == []
    mixed_up = replace(short[0], instruction="far")
    assert named([*long, mixed_up, *short[1:]]) == [("aborted", 30), ("dead_channel", 30)]


def test_a_near_copy_in_another_split_is_a_leak_and_names_its_original():
    episodes = arms(30, split="train")
    noise = np.random.default_rng(1).normal(0, 0.002, episodes[4].action.shape)
    copy = replace(episodes[4], action=episodes[4].action + noise)
    (finding,) = judge([*episodes, replace(copy, split="{val}")]).findings
    assert (finding.check, finding.episode) == ("near_split_leak", 30)
    assert "episode of {val} nearly repeats episode 4, which is in train" in finding.message
    assert named([copy, *episodes]) == [("near_duplicate", 0)]  # the rougher one, though first
    assert len(named([*episodes, *[copy] * 7])) == 7


def test_wrapping_angles_flipping_quaternions_and_clocks_are_no_faults():
    episodes = []
    for number, episode in enumerate(arms(20)):
        state = episode.observations["state"]
        angle = np.pi - 0.7 + 0.3 * state[:, :1]
        turn = state[:, 1:5] + [0, 0, 0, 2]
        turn /= np.linalg.norm(turn, axis=1, keepdims=True)
        if number == 3:
            angle[40] -= 2 * np.pi
            turn[60:62] *= -1
        clock = 1e9 + 100 * number + np.arange(len(state))[:, None] / 30
        episodes.append(with_state(episode, np.hstack([state, angle, turn, clock])))
    assert named(episodes) == []
    assert max(row["path_length"] for row in judge(episodes).measures) < 15


def test_a_sensor_that_dies_midway_is_named_from_there():
    episodes = arms(20)
    state = episodes[7].observations["state"]
    state[50:, 3] = state[50, 3]
    (finding,) = judge(episodes).findings
    assert (finding.check, finding.episode, finding.step) == ("dead_channel", 7, 50)
    assert "state[3] keeps one value" in finding.message


def test_the_measures_have_their_known_values():
    def line(speed, rests=0):
        x = np.r_[np.zeros(rests), speed * np.arange(41.0)][:, None] * [3, 4]
        return rollbook.Episode({"state": x}, x[1:])

    straight, slower, halting = judge([line(1), line(0.9), line(1, rests=40)]).measures
    assert (straight["path_length"], straight["smoothness"], straight["idle_share"]) == (200, 1, 0)
    assert halting["idle_share"] == pytest.approx(0.5, abs=0.02)
    assert (straight["nearest_episode"], slower["nearest_episode"]) == (1, 0)
    assert straight["nearest_distance"] == slower["nearest_distance"] < halting["nearest_distance"]
    episodes = arms(12)
    episodes[0] = replace(episodes[0], action=np.roll(episodes[0].action, -3, axis=0))
    lags = [row["lag"] for row in judge(episodes).measures]
    assert lags == pytest.approx([4] + [1] * 11, abs=0.2)  # a state two rows on is one step late


def test_the_search_among_many_finds_every_near_copy():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2 * EXACT_UP_TO, 96)).astype(np.float32)
    points[-300:] = points[:300] + rng.normal(0, 0.1, (300, 96))
    nearest, distances = nearest_neighbours(points)
    assert nearest[-300:, 0].tolist() == list(range(300))
    assert distances[-300:, 0] == pytest.approx(0.1, rel=0.3)
    assert all(len(set(row)) == len(row) for row in nearest.tolist())


@settings(max_examples=60)
@given(st.lists(arrays(float, st.tuples(st.integers(1, 12), st.just(3))), min_size=1, max_size=7))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_numbers_are_judged_without_a_fault(tables):
    episodes = [rollbook.Episode({"s": x[:, :2]}, x[:, 2:], has_final=False) for x in tables]
    judgement = judge(episodes)
    assert len(judgement.measures) == len(episodes)
    assert all(0 <= each.step < len(tables[each.episode]) for each in judgement.findings)


def test_a_second_and_quicker_way_to_end_is_not_taken_for_aborting():
    def ending_at(episode, place):
        state = episode.observations["state"]
        state[:, 0] = np.linspace(0, place, len(state)) + 0.01 * state[:, 0]
        return episode

    usual = [ending_at(episode, 1) for episode in arms(30, steps=130)]
    quicker = [ending_at(episode, -1) for episode in arms(20, 1, steps=100) if len(episode) < 100]
    assert "aborted" not in dict(named(usual + quicker[:5]))
    assert ("aborted", 30) in named(usual + quicker[:1])
