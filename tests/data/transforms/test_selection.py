"""`where`, `episodes` and `exclude` keep the episodes that they name."""

from dataclasses import replace

import numpy as np
import pytest

import rollbook
from rollbook.data.transforms.condition import check_condition, holds


def episode(seed, **metadata):
    state = np.random.default_rng(seed).random((5, 2), np.float32)
    return rollbook.Episode({"state": state}, state[1:] * 2, seed=seed, metadata=metadata)


def passes(condition, **metadata):
    about = {"source": "lab", "episode": 3, "index": 3, "findings": []}
    return holds(check_condition(condition), episode(0, **metadata), about, ["lab", "home"])


def test_new_metadata_replaces_all_of_the_old():
    old = replace(episode(0), metadata={"attempt": 3, "noisy": True, "rand_vec": np.ones(2)})
    assert replace(old, metadata={"attempt": 9}).metadata == {"attempt": 9}
    assert replace(old, seed=1).metadata.keys() == {"attempt", "noisy", "rand_vec"}


def test_where_reads_the_metadata_as_it_was_written(derive):
    episodes = [
        episode(seed, source=source, gain=np.float32(gain))
        for seed, (source, gain) in enumerate([("phone", 0.1), ("arm", 0.1), ("arm", 0.11)])
    ]
    kept = derive("where: \"source != 'phone' and gain <= 0.1\"", lab=episodes)
    assert [each.seed for each in kept] == [1]


@pytest.mark.parametrize(
    ("condition", "metadata"),
    [
        ("gain == 0.1 and 0.1 >= gain and not gain > 0.1", {"gain": float(np.float32(0.1))}),
        ("gain in [0.1, 0.2] and gain * 10 <= 1", {"gain": np.float32(0.1)}),
        ("gains == [0.1, 0.7] and gains[1] >= 0.7", {"gains": np.float32([0.1, 0.7])}),
        ("gain == 0.123046875 and gain < 0.1230470", {"gain": 63 / 512}),
        ("gain > 0.1", {"gain": 0.1 + 1e-12}),
        ("time < 1700000129", {"time": 1700000128.0}),
        ("steps == 9 and builtin['steps'] == 4", {"steps": 9}),
        ("metadata['source'] == 'phone' and builtin['source'] == 'lab'", {"source": "phone"}),
        ("source == 'lab' and place == [0] * 3 and 'a' + 'b' == 'ab'", {"place": np.zeros(3)}),
    ],
)
def test_a_condition_holds(condition, metadata):
    assert passes(condition, **metadata)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("source == 'home'", r"write metadata\['source'\] or builtin"),
        ("[[[0] * 9999] * 9999] * 9999 == [[[0] * 9999] * 9999] * 9999", "limit of 10000 items"),
        ("[[[]] * 9999] * 9999 == []", "limit of 10000 items"),
        ("'ab' * 10000000000 == ''", "limit of 10000 items"),
        ("'%9999999999d' % 1 == ''", "takes numbers"),
        ("-" * 500 + "1", "limit of 100 levels"),
        ("+".join("1" * 900), "limit of 100 levels"),
    ],
    ids=range(7),
)
def test_an_unclear_or_endless_condition_is_refused(condition, message):
    with pytest.raises(rollbook.UsageError, match=message):
        passes(condition, source="phone")


@pytest.mark.parametrize(
    ("entry", "kept"),
    [
        ("exclude: {tue: [0, 2]}", [0, 1, 11]),
        ("exclude: {mon: 1, tue: []}", [0, 10, 11, 12]),
        ("episodes: {tue: [2]}", [0, 1, 12]),
        ("episodes: {mon: [], tue: 2}, exclude: {tue: [0]}", [11, 12]),
        ("episodes: 3", [0, 1, 10]),
    ],
)
def test_episodes_are_named_by_their_input(derive, entry, kept):
    found = derive(entry, mon=[episode(0), episode(1)], tue=[episode(n) for n in (10, 11, 12)])
    assert [each.seed for each in found] == kept


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("exclude: [3, 4]", r"Write `exclude: \{tue: \[1, 2\]\}`"),
        ("episodes: [2]", r"Write `episodes: \{mon: \[\], tue: \[0\]\}`"),
        ("exclude: {tues: [1]}", "did you mean 'tue'"),
        ("exclude: {mon: [2]}", "no episode 2; mon has 2"),
        ("episodes: {mon: 3}", "3 of mon, and only 2 pass"),
        ("exclude: {mon: [-1]}", "greater than or equal to 0"),
    ],
)
def test_indices_that_name_no_episode_for_sure_are_refused(derive, entry, message):
    with pytest.raises(rollbook.RollbookError, match=message):
        derive(entry, mon=[episode(0), episode(1)], tue=[episode(n) for n in (10, 11, 12)])
