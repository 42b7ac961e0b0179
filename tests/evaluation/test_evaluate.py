import numpy as np
import pytest

import rollbook
from rollbook.envs.metaworld.simulator import Simulator
from rollbook.evaluation.evaluate import run_trials
from rollbook.evaluation.scores import Trial, across_seeds, score
from rollbook.evaluation.starts import start_fingerprint

TWO = rollbook.EvaluateConfig(episodes=2)


class Reacher:
    def __init__(self, gain=10):
        self.gain = gain

    def reset(self, task):
        pass

    def act(self, observations):
        state = observations["state"]
        return np.pad(self.gain * (state[:, 36:] - state[:, :3]), ((0, 0), (0, 1)))


def scores_of(successes, total):
    return score([Trial("t", index, index < successes, 1, 0.0) for index in range(total)])


def test_a_good_policy_succeeds_and_a_still_one_runs_out_of_steps():
    assert all(trial.success for trial in run_trials(Reacher, ["reach-v3"], TWO))
    still = run_trials(lambda: Reacher(gain=0), ["reach-v3"], TWO)
    assert [(trial.success, trial.steps) for trial in still] == [(False, 500)] * 2


def test_a_start_that_is_in_the_data_is_replaced():
    first, second = run_trials(Reacher, ["reach-v3"], TWO)
    seen = {"reach-v3": [start_fingerprint(Simulator("reach-v3").reset(first.seed)["state"])]}
    replaced, kept = run_trials(Reacher, ["reach-v3"], TWO, seen_starts=seen)
    assert replaced.seed not in (first.seed, second.seed)
    assert kept == second


def test_a_nan_action_is_an_error():
    with pytest.raises(rollbook.DataError, match="step 0: the policy gave"):
        run_trials(lambda: Reacher(gain=np.nan), ["reach-v3"], TWO)


@pytest.mark.parametrize(("successes", "low", "high"), [(8, 0.4902, 0.9433), (10, 0.7225, 1.0)])
def test_intervals_are_wilsons(successes, low, high):
    scores = scores_of(successes, 10)
    assert (scores["ci_low"], scores["ci_high"]) == pytest.approx((low, high), abs=1e-4)


def test_seeds_that_agree_keep_their_interval_and_seeds_that_differ_widen_it():
    one = scores_of(50, 100)
    assert across_seeds([one]) == one
    assert across_seeds([one, one])["ci_low"] == one["ci_low"]
    spread = across_seeds([scores_of(40, 100), one, scores_of(60, 100)])
    assert (spread["success"], spread["ci_low"]) == pytest.approx((0.5, 0.2516), abs=1e-4)
