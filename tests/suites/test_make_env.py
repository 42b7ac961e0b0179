"""Any task as a Gymnasium environment."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rollbook

pytestmark = pytest.mark.filterwarnings("ignore:.*(infinity|spec|symmetric)")


@pytest.mark.parametrize(
    ("task", "cameras"),
    [("robosuite-lift", ["agentview"]), ("reach-v3", ["corner4"]), ("ALE/Pong-v5", [])],
)
def test_it_passes_gymnasiums_checks(task, cameras):
    with rollbook.make_env(
        task, cameras, (24, 32), render_mode="rgb_array" if cameras else None
    ) as env:
        check_env(env)
        observation, _ = env.reset(seed=0)
        assert all(observation[camera].shape == (24, 32, 3) for camera in cameras)


def test_it_gives_the_observations_pictures_and_end_of_a_collected_episode(dataset):
    episode = rollbook.Store(dataset).episode(0)
    with rollbook.make_env("handle-press-v3", list(episode.frames), (32, 48)) as env:
        env.reset(seed=episode.seed)
        for action in episode.action:
            observation, _, terminated, truncated, info = env.step(action)
        assert (terminated, truncated, info) == (True, False, {"is_success": True})
        for name, rows in {**episode.observations, **episode.frames}.items():
            np.testing.assert_array_equal(observation[name], rows[-1])


def test_robosuites_own_arguments_choose_the_robot():
    with rollbook.make_env(
        "robosuite-lift", size=16, render_mode="rgb_array", robots="UR5e"
    ) as env:
        assert env.reset(seed=0)[0]["robot0_joint_vel"].shape == (6,)
        assert env.render().shape == (16, 16, 3)


def test_mistakes_are_named():
    with pytest.raises(rollbook.UsageError, match="did you mean 'robosuite-lift'"):
        rollbook.make_env("robosuite-lfit")
    with pytest.raises(rollbook.UsageError, match="did you mean 'agentview'"):
        rollbook.make_env("robosuite-lift", "agent_view")
    with pytest.raises(rollbook.UsageError, match="does not take the options"):
        rollbook.make_env("reach-v3", robots="Panda")
    with rollbook.make_env("reach-v3") as env:
        env.reset()
        with pytest.raises(rollbook.UsageError, match="expected finite"):
            env.step([0, 0, np.nan, 0])
