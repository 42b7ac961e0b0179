import csv

import av
import numpy as np
import pytest

import rollbook
from rollbook.core.seeding import Purpose
from rollbook.rendering.cpu.backend import CpuRenderer
from rollbook.sim.evaluation.evaluate import Evaluation, play, start_fingerprint
from rollbook.sim.evaluation.intervals import across_seeds
from rollbook.sim.evaluation.results import EpisodeResult, score
from rollbook.suites.metaworld.simulator import MetaWorld
from rollbook.suites.metaworld.tasks import TIERS

TWO = rollbook.EvaluateConfig(episodes=2)
REACH = {"reach-v3": ["reach"]}


class Reacher:
    def __init__(self, gains=10):
        self.gains = np.reshape(gains, (-1, 1))

    def reset(self, task):
        self.steps = 0

    def act(self, observations):
        self.steps += 1
        state = observations["state"]
        return np.pad(self.gains * (state[:, 36:] - state[:, :3]), ((0, 0), (0, 1)))


def scores_of(successes, total, task="push-v3"):
    return score([EpisodeResult(task, n, n, n < successes, 0.0, "", []) for n in range(total)])


def test_a_users_policy_gets_a_row_an_episode_and_videos_of_both_outcomes(tmp_path):
    scores = rollbook.evaluate_policy(Reacher([10, 0]), "reach-v3", TWO, out=tmp_path)
    assert scores["success"] == scores["tiers"]["easy"]["success"] == 0.5
    with (tmp_path / "episodes.csv").open() as file:
        good, still = csv.DictReader(file)
    assert (good["success"], still["success"], still["steps"]) == ("True", "False", "500")
    assert int(good["steps"]) < 100
    with av.open(tmp_path / still["video"]) as video:
        assert len(list(video.decode())) == 1 + 500
    assert (tmp_path / good["video"]).exists()


def test_an_episode_does_not_depend_on_those_beside_it():
    def rows(batch_size):
        config = rollbook.EvaluateConfig(episodes=3, batch_size=batch_size)
        return [result.row() for result in play(rollbook.ExpertPolicy, Evaluation(REACH, config))]

    assert rows(1) == rows(2)


def test_a_start_that_is_in_the_data_is_replaced():
    first, second = play(Reacher, Evaluation(REACH, TWO))
    seen = {"reach-v3": [start_fingerprint("reach-v3", MetaWorld("reach-v3").reset(first.seed))]}
    replaced, kept = play(Reacher, Evaluation(REACH, TWO, seen))
    assert replaced.seed not in (first.seed, second.seed)
    assert kept.row() == second.row()
    validation = play(Reacher, Evaluation(REACH, TWO, purpose=Purpose.VALIDATION))
    assert min(result.seed for result in validation) > max(first.seed, second.seed)


def test_a_policy_sees_the_frames_of_the_render_stage_and_only_when_it_asks(dataset, monkeypatch):
    class Watcher(rollbook.ExpertPolicy):
        view = rollbook.RenderConfig(size=(32, 48))

        def act(self, observations):
            steps.append(observations["corner4"] if len(steps) % 10 == 0 else None)
            return super().act(observations)

    steps, drawn, draw = [], [], CpuRenderer.draw
    monkeypatch.setattr(CpuRenderer, "draw", lambda *given: drawn.append(1) or draw(*given))
    one = rollbook.EvaluateConfig(episodes=1)
    play(Watcher, Evaluation({"handle-press-v3": ["press"]}, one, purpose=Purpose.DATA))
    stored = rollbook.Store(dataset).frames(0, "corner4")
    np.testing.assert_array_equal(np.concatenate(steps[::10]), stored[:-1:10])
    assert len(drawn) == len(steps[::10])


def test_a_nan_action_is_an_error():
    with pytest.raises(rollbook.DataError, match="step 0: the policy gave"):
        rollbook.evaluate_policy(Reacher(np.nan), ["reach-v3"], TWO)


def test_the_tiers_have_their_usual_sizes():
    assert [len(tasks) for tasks in TIERS.values()] == [28, 11, 6, 5]
    assert list(scores_of(1, 2)["tiers"]) == ["hard"]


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
    assert spread["tiers"]["hard"]["ci_low"] == spread["ci_low"]
