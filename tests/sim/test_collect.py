import dataclasses

import numpy as np
import pytest

import rollbook
from rollbook.sim.collect import Demonstrator
from rollbook.suites.metaworld.tasks import MAX_STEPS
from tests.folders import array, contents

TASK = "handle-press-v3"
# Noise this strong makes every second attempt of pick-place fail.
HALF_FAIL = {"episodes": 2, "noise": {"share": 0.5, "std": 10}}


def collect(task, out, workers=1, **config):
    rollbook.collect(task, out, rollbook.CollectConfig(**config), workers=workers)
    return rollbook.Store(out)


def test_the_bytes_do_not_depend_on_the_run_or_the_workers(episodes, tmp_path):
    collect(TASK, tmp_path / "again", workers=2, episodes=3, noise={"share": 0.5})
    assert contents(tmp_path / "again") == contents(episodes)


def test_a_small_run_is_the_start_of_a_larger_one(episodes, tmp_path):
    small = collect(TASK, tmp_path / "small", episodes=2, noise={"share": 0.5})
    for ours, theirs in zip(small.episodes(), rollbook.Store(episodes).episodes(), strict=False):
        np.testing.assert_equal(dataclasses.asdict(ours), dataclasses.asdict(theirs))


def test_another_seed_gives_other_starts(episodes, tmp_path):
    other = collect(TASK, tmp_path / "other", episodes=1, seed=1)
    assert other.attributes["seed_base"] == 1
    assert other.meta["rand_vec"][0].tolist() not in array(episodes, "meta/rand_vec")[:].tolist()


def test_noise_changes_the_executed_action_of_its_share_only(episodes):
    store = rollbook.Store(episodes)
    differs = [not np.array_equal(e.action, e.expert_action) for e in store.episodes()]
    assert differs == store.meta["noisy"].tolist() == [False, True, False]
    assert np.abs(array(episodes, "data/action")[:]).max() <= 1


def test_failures_are_counted_and_dropped(tmp_path):
    store = collect("pick-place-v3", tmp_path / "out", **HALF_FAIL)
    assert store.meta["attempt"].tolist() == [0, 2]
    assert (store.attributes["attempts"], store.attributes["failures"]) == (3, 1)


def test_kept_failures_are_labelled_and_valid(tmp_path):
    store = collect("pick-place-v3", tmp_path / "out", keep_failures=True, **HALF_FAIL)
    assert store.meta["success"].tolist() == [True, False, True]
    assert len(store.episode(1)) == MAX_STEPS
    assert rollbook.validate(store.path).ok


def test_the_attempt_limit_gives_the_yield_and_writes_nothing(tmp_path):
    with pytest.raises(rollbook.DataError, match=r"1 of 2 attempts succeeded \(a yield of 50%\)"):
        collect("pick-place-v3", tmp_path / "out", max_attempts=2, **HALF_FAIL)
    assert not list(tmp_path.iterdir())


def test_instructions_are_picked_first_for_the_task_or_for_each_episode():
    instructions = [f"instruction {number}" for number in range(50)]

    def picks(pick, seed):
        config = rollbook.CollectConfig(seed=seed, instructions={"pick": pick})
        play = Demonstrator(TASK, config, instructions)
        return [play(attempt).instruction for attempt in range(3)]

    assert picks("first", 1) == ["instruction 0"] * 3
    assert len(set(picks("random", 1))) == 1
    assert picks("random", 1) == picks("random", 1) != picks("random", 2)
    assert len(set(picks("per_episode", 1))) == 3
