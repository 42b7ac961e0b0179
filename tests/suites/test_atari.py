from contextlib import closing
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rollbook import AtariConfig, UsageError
from rollbook.envs.atari import make_env
from rollbook.suites.atari.environment import build_env
from rollbook.suites.atari.tasks import roms
from rollbook.suites.atari.vector import VectorGames

FIRE = 1
RAW = {"gray_scale": False, "resize": False, "frame_stack": 1, "noop_reset": False}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*is different from the unwrapped version")
@pytest.mark.parametrize(
    ("gray_scale", "resize", "frame_stack"),
    list(product([True, False], [True, False, (40, 64)], [1, 3])),
)
def test_every_shape_passes_gymnasiums_checker(gray_scale, resize, frame_stack):
    others = {
        "reward_clip": [True, "clip", False][frame_stack % 3 + gray_scale],
        "max_skip": frame_stack,
    }
    env = make_env(gray_scale=gray_scale, resize=resize, frame_stack=frame_stack, **others)
    sides = {True: (84, 84), False: (210, 160)}.get(resize, resize)
    assert env.observation_space.shape == (3,) * (frame_stack > 1) + sides + (3,) * (not gray_scale)
    check_env(env, skip_render_check=True)


@pytest.mark.parametrize("max_skip", [1, 4])
def test_an_action_lasts_max_skip_frames(max_skip):
    env = make_env(max_skip=max_skip)
    before = env.reset(seed=0)[1]["episode_frame_number"]
    observation, *_, info = env.step(FIRE)
    assert info["episode_frame_number"] - before == max_skip
    assert observation in env.observation_space


def test_no_ops_follow_the_environments_seed():
    def no_ops(seed):
        np.random.seed(None)
        return env.reset(seed=seed)[1]["episode_frame_number"]

    env = make_env()
    counts = [no_ops(seed) for seed in (0, 1, 2, 0, 1, 2)]
    assert counts[:3] == counts[3:]
    assert len(set(counts)) > 1
    assert set(counts) <= set(range(1, 31))


@pytest.mark.parametrize("last_frames", [1, 2, 3, 4])
def test_a_step_pools_its_own_last_two_frames_even_when_cut_short(last_frames):
    limit = 200 + last_frames
    env, single = make_env(**RAW, max_frames=limit), make_env(**RAW, max_skip=1)
    env.reset(seed=0), single.reset(seed=0)
    frames = [single.step(4)[0] for _ in range(limit)]
    for first in range(0, limit, 4):
        pooled, _, _, truncated, _ = env.step(4)
        np.testing.assert_array_equal(pooled, np.max(frames[first : first + 4][-2:], axis=0))
    assert truncated
    np.testing.assert_array_equal(env.reset(seed=0)[0], single.reset(seed=0)[0])


@pytest.mark.parametrize(("reward_clip", "expected"), [(True, 0.5), ("clip", 1), (False, 5)])
def test_the_raw_score_is_at_hand_whatever_the_reward(reward_clip, expected):
    env = make_env(reward_clip=reward_clip, noop_reset=False)
    env.reset(seed=0)
    reward, info = next((s[1], s[4]) for s in (env.step(FIRE) for _ in range(999)) if s[1])
    assert (reward, info["raw_reward"], info["score"]) == (expected, 5, 5)


def test_actions_stick_only_on_request():
    chances = [
        make_env(**o).unwrapped.ale.getFloat("repeat_action_probability")
        for o in ({}, {"sticky_actions": True})
    ]
    assert chances == [0, 0.25]


def test_the_games_are_those_that_ale_py_registers():
    assert roms().keys() == {name for name in gym.registry if name.startswith("ALE/")}
    assert AtariConfig(env_id="MsPacmanNoFrameskip-v4") == AtariConfig(env_id="ms_pacman")
    with pytest.raises(UsageError, match="did you mean 'ALE/SpaceInvaders-v5'"):
        make_env("ALE/SpaceInvader-v5")
    with pytest.raises(UsageError, match="cannot start with mode 99"):
        make_env(mode=99)


@pytest.mark.parametrize(
    ("options", "is_native"),
    [
        ({}, True),
        ({"gray_scale": False, "resize": (40, 64), "max_skip": 1}, True),
        ({"resize": False, "max_skip": 3}, True),
        ({"difficulty": 1, "max_frames": 300}, False),
    ],
)
def test_the_vector_environment_shows_what_make_env_shows(options, is_native):
    config = AtariConfig(noop_reset=False, frame_stack=1, reward_clip=False, **options)
    env, total, has_ended = build_env(config), 0, False
    with closing(VectorGames(config, 2, threads=2)) as games:
        assert games.is_native == is_native
        pairs = [(games.reset(0)[1], env.reset(seed=1)[0])]
        for actions in np.random.default_rng(0).integers(6, size=(600 // config.max_skip, 2)):
            games.send(actions)
            steps = games.receive()
            frame, reward, *ends, _ = (
                (env.reset()[0], 0, False, False, {}) if has_ended else env.step(actions[1])
            )
            assert (steps.rewards[1], steps.terminated[1], steps.truncated[1]) == (reward, *ends)
            pairs.append((steps.frames[1], frame))
            total, has_ended = total + reward, any(ends)
    assert total > 0
    np.testing.assert_array_equal(*np.swapaxes(pairs, 0, 1))
