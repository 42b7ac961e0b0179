"""Any Gymnasium environment goes through every stage."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rollbook
from rollbook import CollectConfig, EvaluateConfig, Feature, RenderConfig
from tests.folders import contents

FEW = CollectConfig(episodes=3, noise={"share": 0.5})
SMALL = rollbook.BcConfig(steps=600, width=64, depth=1)


def register(lab, env, name="odd", **more):
    more = {"expert": lab.slide_expert, "max_steps": 40} | more
    rollbook.register_task(name, make=env, **more)


def collected(task, config=FEW):
    rollbook.collect(task, task, config)
    return rollbook.Store(task)


def test_a_box_is_stored_as_state_with_its_bounds_and_rate(lab):
    store = collected("slide")
    assert store.features["state"] == Feature("vector", "float32", (4,))
    assert store.features["action"] == Feature("vector", "float32", (2,), low=(-2, -2), high=(2, 2))
    assert (store.fps, store.episode(0).instruction) == (15, "slide the puck to the mark")
    assert np.abs(store.episode(0).action).max() == 2
    checks = rollbook.validate("slide").checks
    assert (checks["resimulation"], checks["action_range"]) == ("passed", "passed")


@pytest.mark.parametrize("format_name", ["rlds", "lerobot", "zarr"])
def test_a_dicts_parts_keep_their_keys_and_every_bit(lab, format_name):
    store = collected("Carry_3")
    first, _ = lab.Carry().reset(seed=store.episode(0).seed)
    assert store.episode(0).observations["goal"][0].tobytes() == first["goal"].tobytes()
    rollbook.export_dataset("Carry_3", "out", format_name, rollbook.ExportConfig(val_share=0))
    copy = rollbook.open_dataset("out")
    assert copy.features["hand"] == Feature("vector", "float64", (3,))
    for ours, theirs in zip(store.episodes(), copy.episodes(), strict=True):
        assert theirs.action.tobytes() == ours.action.tobytes()
        hand = theirs.observations["hand"]
        assert hand.tobytes() == ours.observations["hand"][: len(hand)].tobytes()


def test_noise_is_measured_in_halves_of_the_range(lab):
    episode = collected(
        "Carry_3", CollectConfig(episodes=1, noise={"share": 1, "std": 0.05})
    ).episode(0)
    assert np.std(episode.action - episode.expert_action) == pytest.approx(0.05 * 256, rel=0.4)


def test_workers_know_a_task_that_no_file_registers(lab):
    register(lab, lab.Slide)
    for workers in (1, 2):
        rollbook.collect("odd", f"by-{workers}", FEW, workers=workers)
    assert contents(Path("by-1")) == contents(Path("by-2"))


def test_its_own_render_is_the_camera_image(lab):
    store = collected("slide")
    rollbook.render("slide", "drawn", RenderConfig(size=32))
    env = lab.Slide()
    env.reset(seed=store.episode(1).seed)
    drawn = rollbook.Store("drawn")
    assert drawn.features["image"] == Feature("image", "uint8", (32, 32, 3), "image")
    np.testing.assert_array_equal(drawn.frames(1, "image")[0], env.render())
    assert rollbook.validate("drawn").ok
    with pytest.raises(
        rollbook.UsageError, match="slide: unknown camera 'corner4'; choose from image"
    ):
        rollbook.render("slide", "other", RenderConfig(cameras="corner4"))


def test_a_task_without_pictures_says_so_and_is_still_scored(lab, capsys):
    collected("Carry_3")
    with pytest.raises(rollbook.UsageError, match=r"cameras: \[\]"):
        rollbook.render("Carry_3", "drawn")

    class Steer:
        def reset(self, task): ...
        def act(self, observations):
            return observations["goal"]

    scores = rollbook.evaluate_policy(Steer(), "Carry_3", EvaluateConfig(episodes=2), out="scores")
    assert scores["success"] == 1
    assert "Carry_3 gets no videos" in capsys.readouterr().err


def test_a_mujoco_model_without_cameras_is_drawn_by_the_free_one(opengl):
    rollbook.register_task(
        "pole",
        make=lambda: gym.make("InvertedPendulum-v5"),
        expert=lambda observation: [1.0],
        success=lambda terminated: terminated,
    )
    collected("pole", CollectConfig(episodes=1))
    for backend in ("cpu", "mujoco"):
        rollbook.render("pole", "drawn", RenderConfig(size=48, backend=backend))
        frames = rollbook.Store("drawn").frames(0, "free")
        assert (frames[0] != frames[-1]).any()


def test_one_policy_learns_tasks_of_other_widths_and_bounds(lab):
    for task in ("slide", "Carry_3"):
        collected(task, CollectConfig(episodes=60))
    rollbook.train_bc(["slide", "Carry_3"], "model", SMALL)
    scores = rollbook.evaluate("model", EvaluateConfig(episodes=10))["tasks"]
    assert min(scores[task]["success"] for task in ("slide", "Carry_3")) >= 0.8


def test_a_task_without_an_expert_only_evaluates(lab):
    with pytest.raises(rollbook.UsageError, match="slide-near has no expert"):
        collected("slide-near")
    collected("slide", CollectConfig(episodes=30))
    rollbook.train_bc(["slide"], "model", SMALL)
    scores = rollbook.evaluate("model", EvaluateConfig(episodes=5), tasks="slide-near")
    assert scores["tasks"]["slide-near"]["success"] >= 0.8


def test_a_policy_from_pixels_trains_and_plays(lab):
    collected("slide")
    rollbook.render("slide", "drawn", RenderConfig(size=32))
    pixels = {"size": 16, "channels": 4}
    config = rollbook.BcConfig(inputs="pixels", steps=3, width=16, batch_size=4, pixels=pixels)
    rollbook.train_bc(["drawn"], "model", config)
    policy = rollbook.load_policy("model")
    actions = policy.act({"image": rollbook.Store("drawn").frames(0, "image", 0, 3)})
    assert actions.shape == (3, 2)
    assert rollbook.evaluate("model", EvaluateConfig(episodes=2))["episodes"] == 2


def test_discrete_actions_and_an_end_without_success():
    rollbook.register_task(
        "cart",
        make=lambda: gym.make("CartPole-v1", max_episode_steps=100),
        expert=lambda state: int(state[2] + state[3] > 0),
        success=lambda terminated, truncated: truncated and not terminated,
    )
    noisy = CollectConfig(episodes=4, keep_failures=True, noise={"share": 0.5, "std": 10})
    episodes = list(collected("cart", noisy).episodes())
    fell = next(each for each in episodes if not each.success)
    assert (fell.truncated, fell.terminal[-1]) == (False, True)
    assert set(fell.action.ravel()) == {0, 1}
    assert rollbook.validate("cart").ok
    rollbook.train_bc(["cart"], "model", SMALL)
    assert rollbook.evaluate("model", EvaluateConfig(episodes=2))["episodes"] == 2


def test_a_step_limit_above_meta_worlds_holds(lab):
    register(
        lab, lambda: gym.wrappers.TimeLimit(lab.Slide(), 700), max_steps=None, success=lambda: 0
    )

    class Still:
        def reset(self, task): ...
        def act(self, observations):
            steps.append(1)
            return np.zeros((1, 2))

    steps = []
    assert rollbook.evaluate_policy(Still(), "odd", EvaluateConfig(episodes=1))["success"] == 0
    assert len(steps) == 700


def test_a_picture_in_a_dict_is_a_camera_that_is_proven_too(lab):
    class Seeing(lab.Slide):
        observation_space = spaces.Dict(
            {
                "arm": spaces.Dict({"place": lab.Slide.observation_space}),
                "wrist": spaces.Box(0, 255, (32, 32, 3), np.uint8),
            }
        )

        def observe(self):
            return {"arm": {"place": super().observe()}, "wrist": self.render()}

    register(lab, Seeing, expert=lambda seen: lab.slide_expert(seen["arm"]["place"]))
    store = collected("odd")
    assert (store.cameras, list(store.episode(0).observations)) == (("wrist",), ["arm_place"])
    rollbook.render("odd", "drawn", RenderConfig(size=16, layout="hwc"))
    drawn = rollbook.Store("drawn")
    assert drawn.cameras == ("image", "wrist")
    np.testing.assert_array_equal(drawn.frames(2, "wrist"), store.frames(2, "wrist"))
    assert rollbook.validate("drawn").checks["resimulation"] == "passed"


def test_numbers_that_look_like_a_picture_stay_numbers(lab):
    class Grid(lab.Slide):
        observation_space = spaces.Box(-1, 1, (8, 8, 3), np.float32)

        def observe(self):
            return np.resize(super().observe(), (8, 8, 3))

    register(lab, Grid, expert=lambda grid: lab.slide_expert(grid.ravel()[:4]))
    store = collected("odd")
    rollbook.export_dataset(["odd", "odd"], "merged", "zarr")
    merged = rollbook.open_dataset("merged")
    assert (merged.format, merged.cameras) == ("zarr", ())
    np.testing.assert_array_equal(*(d.episode(0).observations["state"] for d in (store, merged)))


def test_an_environment_that_does_not_repeat_is_told_the_first_step_that_differs(lab):
    class Windy(lab.Slide):
        def reset(self, **arguments):
            self.steps = 0
            return super().reset(**arguments)

        def step(self, action):
            self.steps += 1
            gust = 0.02 + int.from_bytes(os.urandom(4)) / 2**33
            return super().step(action + gust * (self.steps == 3))

    register(lab, Windy)
    collected("odd", CollectConfig(episodes=6))
    findings = [each for each in rollbook.validate("odd").findings if each.severity == "error"]
    assert {(each.check, each.step, each.field) for each in findings} == {
        ("resimulation", 3, "state")
    }
    assert "odd does not repeat from its seed" in findings[0].message


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (
            {"expert": lambda state: state},
            r"step 0: the expert's action is .*expected float32 \(2,\)",
        ),
        ({"expert": lambda state: None}, "the expert's action is None"),
        ({"expert": lambda state: [np.nan, 0]}, "NaN or infinity in the expert's action"),
        ({"expert": lambda state: 1 / 0}, r"test_tasks.py, line \d+: ZeroDivisionError"),
        ({"success": "done"}, r"info never had the key 'done', only \['is_success'\]"),
        ({"camera": "front"}, "unknown camera 'front'"),
    ],
)
def test_a_fault_of_the_task_is_named(lab, more, message):
    register(lab, lab.Slide, **more)
    with pytest.raises(rollbook.RollbookError, match=message):
        collected("odd")
    assert not Path("odd").exists()


def test_a_simulator_of_your_own_needs_no_gymnasium():
    class Count(rollbook.Simulator):
        task = "count"
        features = {  # noqa: RUF012
            "left": Feature("vector", "int64", (1,), unit="steps"),
            "action": Feature("vector", "float32", (1,), low=[0], high=[1]),
        }

        def reset(self, seed):
            self.left = 3 + seed % 100
            return {"left": np.array([self.left])}

        def step(self, action):
            self.left -= 1
            return rollbook.Transition(
                {"left": np.array([self.left])}, 0, not self.left, not self.left
            )

        def expert_action(self):
            return np.ones(1, np.float32)

    rollbook.register_suite("counting", [rollbook.Task("count", Count)])
    assert collected("count").features["left"].unit == "steps"
    assert rollbook.validate("count").checks["resimulation"] == "passed"
