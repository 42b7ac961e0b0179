import numpy as np
import pytest
from metaworld import env_dict

from rollbook.core.errors import DataError
from rollbook.suites.metaworld import tasks
from rollbook.suites.metaworld.simulator import MetaWorld


def play(simulator, seed, steps, after_each=lambda: None):
    rows = [simulator.reset(seed)["state"]]
    for _ in range(steps):
        after_each()
        rows.append(simulator.step(simulator.expert_action()).observation["state"])
    return np.array(rows)


def test_the_catalogue_agrees_with_meta_world():
    assert sorted(tasks.MT50) == sorted(env_dict.MT50_V3)
    assert sorted(tasks.MT10) == sorted(env_dict.MT10_V3)
    model = MetaWorld("reach-v3").model
    assert tuple(model.camera(index).name for index in range(model.ncam)) == tasks.CAMERAS


@pytest.mark.parametrize("task", tasks.MT50)
def test_an_episode_follows_from_its_seed_whatever_ran_or_watched(task):
    simulator = MetaWorld(task)
    first = play(simulator, 1, 5)
    assert not np.array_equal(play(simulator, 2, 5)[0], first[0])
    np.testing.assert_array_equal(play(simulator, 1, 5, lambda: simulator.pose("correct")), first)
    assert first[:, tasks.STATE_PARTS["goal"]].any(axis=1).all()


def test_there_are_more_than_fifty_starts():
    simulator = MetaWorld("reach-v3")
    assert len({simulator.reset(seed)["state"].tobytes() for seed in range(60)}) == 60


def test_the_door_expert_leaves_the_observation_alone():
    simulator = MetaWorld("door-open-v3")
    simulator.reset(0)
    np.testing.assert_array_equal(simulator.expert_action(), simulator.expert_action())


def test_a_nan_is_an_error_although_mujoco_resets_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log
    simulator = MetaWorld("reach-v3")
    simulator.reset(7)
    simulator.data.qvel[0] = np.nan
    with pytest.raises(DataError, match="reach-v3, seed 7, step 1: NaN"):
        simulator.step(np.zeros(4, np.float32))


@pytest.mark.parametrize(
    ("task", "site", "steps"),
    [
        ("reach-v3", "goal", 0),
        ("box-close-v3", "goal", 0),
        ("sweep-v3", "goal", 3),
        ("assembly-v3", "pegTop", 3),
        ("door-lock-v3", "goal_lock", 3),
    ],
)
def test_the_correct_marker_is_on_the_goal_where_meta_worlds_is_not(task, site, steps):
    simulator = MetaWorld(task)
    goal = play(simulator, 3, steps)[-1, tasks.STATE_PARTS["goal"]]

    def miss(mode):
        place = simulator.pose(mode).site_xpos[simulator.model.site(site).id]
        return np.linalg.norm(place - goal)

    assert miss("correct") < 1e-6 < 1e-3 < miss("upstream") < 100 < miss("hidden")
