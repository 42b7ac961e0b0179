import gymnasium
import numpy as np
import pytest
from metaworld.env_dict import ML10_V3, ML45_V3

from rollbook.suites.families.config import FamilyConfig
from rollbook.suites.metaworld.tasks import STATE_PARTS


def family(name, **options):
    return FamilyConfig(family=name, options=options).make()


def test_navigation_clips_its_stride_and_ends_at_the_goal():
    game = family("navigation").play([{"goal": np.array([0.2, -0.095])}], 1, [])
    assert not next(game).observations.any()
    first, second = game.send(np.array([[[5.0, -5.0]]])), game.send(np.array([[[0.1, 0.0]]]))
    assert first.rewards == pytest.approx(-np.hypot(0.1, 0.005))
    assert (first.ends, second.ends) == (False, True)


@pytest.mark.parametrize(
    ("name", "task", "progress"),
    [
        ("cheetah_direction", {"direction": -1}, lambda speed: -speed),
        ("cheetah_velocity", {"velocity": 1.5}, lambda speed: -abs(speed - 1.5)),
    ],
)
def test_the_cheetah_moves_as_gymnasiums_does(name, task, progress):
    rng, env = np.random.default_rng(0), gymnasium.make("HalfCheetah-v5").unwrapped
    game = family(name, action_scale=2).play([task], 2, [rng])
    start = next(game).observations[0, 1].astype(float)
    env.reset()
    env.set_state(np.r_[start[17], start[:8]], start[8:17])
    for actions in rng.normal(0, 2, (15, 1, 2, 6)):
        step, torques = game.send(actions), (actions[0, 1] / 2).clip(-1, 1)
        observation, *_, info = env.step(torques)
        wanted = np.r_[observation, env.get_body_com("torso")]
        np.testing.assert_allclose(step.observations[0, 1], wanted, atol=1e-3)
        reward = progress(info["x_velocity"]) - 0.05 * np.square(torques).sum()
        assert step.rewards[0, 1] == pytest.approx(reward, abs=1e-3)


@pytest.mark.parametrize(("name", "suite"), [("ML10", ML10_V3), ("ML45", ML45_V3)])
def test_meta_worlds_test_tasks_are_held_out(name, suite):
    for split in ("train", "test"):
        tasks = family(name).sample_tasks(45, np.random.default_rng(0), held_out=split == "test")
        assert {task["name"] for task in tasks} == set(suite[split])


def test_ml1_hides_a_goal_that_a_tasks_episodes_share():
    ml1 = family("ML1", task="reach-v3")
    tasks = [ml1.sample_tasks(1, np.random.default_rng(0), held_out=each) for each in (True, False)]

    def reward(task):
        game = ml1.play(task, 1, [])
        steps = [next(game), game.send(np.ones((1, 1, 4), np.float32))]
        assert not any(step.observations[..., STATE_PARTS["goal"]].any() for step in steps)
        return steps[1].rewards

    assert reward(tasks[0]) == reward(tasks[0]) != reward(tasks[1])
