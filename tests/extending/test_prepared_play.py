"""An agent plays in its task as it learnt from its data, whatever was done to the data."""

import copy
import json
import pickle
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image

import rollbook
from rollbook.core.registry import TASKS
from rollbook.core.tables import read_csv
from tests.pipeline.running import run

pytestmark = pytest.mark.slow

FEW = {"episodes": 4, "videos": 0}
BC = {"steps": 200, "width": 32, "depth": 1, "evaluate": FEW}
PIXELS = {"inputs": "pixels", "steps": 2, "width": 8, "depth": 1, "batch_size": 4}
PIXELS |= {"pixels": {"size": 8, "channels": 2}, "chunk": 40, "execute": 40}
RELATIVE = {"relative_actions": {"to": "hand"}}
DERIVED = "data/datasets/derived/mine.zarr"
MODEL = "data/models/a/seed-0"


def build(task, transforms, agent, until="evaluate", **more):
    params = {
        "tasks": [task],
        "collect": {"episodes": 8},
        "render": {"cameras": []},
        "validate": {"max_idle_share": 1},
        "replay": {"enabled": False},
        "export": {"formats": []},
        "report": {"episodes": 0},
        "datasets": {"mine": {"from": task, "transforms": transforms}},
        "agents": {"a": {"data": {"from": "mine"}} | agent},
    }
    run(json.dumps(params | more), until)


def success():
    return rollbook.read_manifest("data/evaluations/a/seed-0").summary["success"]


class Replayer:
    """Gives back the actions of the first episode of its data, all as one chunk."""

    shown: ClassVar = []

    @staticmethod
    def train(datasets, out, options, seed):
        np.save(out / "actions.npy", datasets[0].episode(0).action)

    def __init__(self, out):
        self.actions = np.load(out / "actions.npy")

    def reset(self, task):
        pass

    def act(self, observations):
        self.shown.append(dict(observations))
        return np.stack([self.actions] * len(next(iter(self.shown[-1].values()))))


@pytest.fixture
def replayer(lab):
    rollbook.register_agent("replayer", Replayer.train, Replayer)
    Replayer.shown.clear()
    return {"kind": "replayer", "evaluate": FEW}


def played(policy, episode):
    policy.reset(episode.task)
    steps = (
        {k: v[t : t + 1] for k, v in episode.observations.items()} for t in range(len(episode))
    )
    return np.concatenate([policy.act(observations) for observations in steps])


def test_relative_actions_are_undone_in_evaluating_recording_and_on_plain_paths(lab):
    build("Carry_3", [RELATIVE, {"rename": {"hand": "tip"}}], BC, collect={"episodes": 30})
    assert success() >= 0.75
    rollbook.export_dataset(DERIVED, "export", "hdf5")
    rollbook.train_bc(["export"], "model", rollbook.BcConfig(steps=200, width=32, depth=1))
    recorded = rollbook.record("model", "own.zarr", rollbook.RecordConfig(episodes=4))
    assert recorded.summary["successes"] >= 3
    error = rollbook.evaluate("model", data=["own.zarr"])
    assert error["error"] < error["error_of_mean"] / 2


def test_each_action_of_a_chunk_is_relative_to_the_step_at_which_it_is_played(replayer):
    build("Carry_3", [RELATIVE, {"drop": "hand"}], replayer, "train")
    episode = rollbook.Store("data/episodes/Carry_3.zarr").episode(0)
    for policy in (first := rollbook.load_policy(MODEL), copy.deepcopy(first)):
        np.testing.assert_allclose(played(policy, episode), episode.action, atol=1e-3)
    assert [set(each) for each in Replayer.shown] == [{"goal"}] * 2


@pytest.mark.parametrize("fps", [5, 6, 40])
def test_resampled_changes_are_spread_over_the_tasks_own_steps(replayer, fps):
    build(
        "slide",
        [{"resample": {"fps": fps}}],
        replayer,
        "train",
        collect={"episodes": 3, "seed": 2},
    )
    episode = rollbook.Store("data/episodes/slide.zarr").episode(0)
    travelled = played(rollbook.load_policy(MODEL), episode).cumsum(axis=0)
    ends = np.unique(np.floor(np.arange(100) * 15 / fps + 0.5).astype(int))[1:] - 1
    ends = ends[ends < len(episode) - 1]
    assert len(ends) > 1
    np.testing.assert_allclose(travelled[ends], episode.action.cumsum(axis=0)[ends], atol=1e-4)


def test_summed_actions_may_leave_the_bounds_of_a_task_with_a_layout():
    build("reach-v3", [{"resample": {"fps": 20}}], BC, "train")
    policy, store = rollbook.load_policy(MODEL), rollbook.Store("data/episodes/reach-v3.zarr")
    actions = played(policy, store.episode(0))
    assert np.abs(actions[:, :3]).max() > 0.5  # a sum that was clipped to 1 would give 0.25
    assert np.abs(actions - store.episode(0).action).mean() < 0.1
    assert (actions[:4] == actions[0]).all()


def test_a_policy_is_shown_the_very_pictures_of_its_data(replayer):
    steps = [{"rename": {"image": "front"}}, {"resize": 8}]
    build("slide", steps, replayer, "evaluate", render={"size": 32})
    first = read_csv(Path("data/evaluations/a/seed-0/episodes.csv"))[0]["seed"]
    simulator = TASKS.get("slide").make()
    simulator.reset(first)
    expected = np.asarray(Image.fromarray(simulator.draw()).resize((8, 8), Image.BILINEAR))
    assert set(Replayer.shown[0]) == {"state", "instruction", "front"}
    np.testing.assert_array_equal(Replayer.shown[0]["front"][0], expected)


def test_cloning_from_resized_pictures_takes_them_at_either_size(lab):
    steps = [{"resize": 8}, {"rename": {"image": "front"}}]
    build("slide", steps, PIXELS | {"evaluate": FEW}, render={"size": 32})
    policy = pickle.loads(pickle.dumps(rollbook.load_policy(MODEL)))
    assert (policy.view.size, policy.view.cameras) == ((32, 32), ("image",))
    actions = []
    for path in ("data/datasets/slide.zarr", DERIVED):
        policy.reset("slide")
        frames = rollbook.open_dataset(path).episode(0).frames
        actions.append(policy.act({name: rows[:1] for name, rows in frames.items()}))
    np.testing.assert_array_equal(*actions)


def doubled(episode):
    episode.action[:] *= 2
    return replace(
        episode, expert_action=None, features={"action": rollbook.Feature("vector", "f4", (2,))}
    )


def with_speed(episode):
    speed = np.gradient(episode.observations["state"], axis=0)
    return replace(episode, observations={**episode.observations, "speed": speed})


def every_other(episode):
    state = episode.observations["state"][: len(episode) : 2]
    return rollbook.Episode({"state": state}, episode.action[::2], has_final=False, task="slide")


def without_first(episode):
    state = np.float64(episode.observations["state"][1:])
    return (
        rollbook.Episode({"state": state}, episode.expert_action[1:], task="slide")
        if len(episode) > 1
        else None
    )


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (doubled, "the transform own changed `action`"),
        (every_other, "the transform own changed `action`"),
        (with_speed, "would read `speed`, which the transform own added"),
    ],
)
def test_what_cannot_be_undone_is_refused_before_training(lab, transform, message):
    rollbook.register_transform("own", transform)
    with pytest.raises(rollbook.UsageError, match=message):
        build("slide", ["own"], BC)
    assert not Path(MODEL).exists()


def test_a_users_agent_is_refused_too_and_one_without_a_task_is_never_played(replayer):
    rollbook.register_transform("own", doubled)
    with pytest.raises(rollbook.UsageError, match="keeps_meaning=True"):
        build("slide", ["own"], replayer)
    build("slide", ["own"], replayer | {"tasks": []}, "evaluate_offline")
    with pytest.raises(rollbook.UsageError, match="cannot be played"):
        rollbook.evaluate(MODEL, tasks="slide")


@pytest.mark.parametrize(("transform", "declared"), [(without_first, False), (doubled, True)])
def test_what_keeps_the_meaning_is_learnt_from(replayer, transform, declared):
    rollbook.register_transform("own", transform, keeps_meaning=declared)
    build("slide", ["own", {"scale_reward": 2}][: 1 + declared], replayer, "train")
    assert type(rollbook.load_policy(MODEL)) is Replayer


def test_a_field_that_a_users_transform_renamed_is_shown_under_its_new_name(replayer):
    rollbook.register_transform(
        "own", lambda e: replace(e, observations={"x": e.observations["state"]})
    )
    build("slide", ["own"], replayer, "evaluate")
    assert set(Replayer.shown[0]) == {"x", "instruction"}


@pytest.mark.parametrize(
    ("transform", "agent", "message"),
    [
        (RELATIVE, {"data": {"from": ["mine", "Carry_3"]}}, "needs the same throughout"),
        ({"resample": 5}, {"data": {"from": ["mine", "Carry_3"]}}, "not resampled alike"),
        (RELATIVE, {"dagger": {}}, "`dagger` cannot go with data from `relative_actions`"),
    ],
)
def test_a_mixture_of_meanings_is_refused(lab, transform, agent, message):
    with pytest.raises(rollbook.UsageError, match=message):
        build("Carry_3", [transform], BC | agent)


def test_a_policy_without_a_checkpoint_is_prepared_by_the_data_that_it_names(lab):
    class Offsets:
        def reset(self, task):
            pass

        def act(self, observations):
            return np.stack([observations["goal"] - observations["hand"]] * 3, axis=1)

    build("Carry_3", [RELATIVE], BC, "derive")
    config = rollbook.EvaluateConfig(episodes=4, execute=1)
    assert (
        rollbook.evaluate_policy(Offsets(), "Carry_3", config, trained_on=[DERIVED])["success"] == 1
    )


@pytest.mark.parametrize("frames", ["lossless", "jpeg"])
def test_a_camera_that_the_task_observes_is_read_beside_the_drawn_ones(lab, frames):
    class Wrist(gym.ObservationWrapper):
        observation_space = spaces.Dict(
            state=lab.Slide.observation_space, wrist=spaces.Box(0, 255, (12, 12, 3), np.uint8)
        )

        def observation(self, state):
            return {"state": state, "wrist": self.unwrapped.render()[10:22, 10:22]}

    rollbook.register_task(
        "wrist",
        make=lambda: Wrist(gym.wrappers.TimeLimit(lab.Slide(), 40)),
        expert=lambda seen: lab.slide_expert(seen["state"]),
        success="is_success",
    )
    agent = PIXELS | {"evaluate": FEW, "data": {"from": "wrist"}}
    build("wrist", [], agent, render={"size": 16, "frames": frames}, datasets={})
    card = json.loads(Path(MODEL, "checkpoint.json").read_text())
    assert card["inputs"] == ["image", "wrist", "instruction"]
    assert card["lossless_cameras"] == ["wrist"]
    policy, episode = (
        rollbook.load_policy(MODEL),
        rollbook.Store("data/datasets/wrist.zarr").episode(0),
    )
    actions = []
    for wrist in (0, 255):
        policy.reset("wrist")
        seen = {"image": episode.frames["image"][:1], "wrist": np.full((1, 12, 12, 3), wrist, "u1")}
        actions.append(policy.act(seen))
    assert not np.array_equal(*actions)


def test_the_weights_depend_on_neither_the_exports_nor_the_way_of_training(lab):
    def weights(folder):
        return Path(folder, "model.safetensors").read_bytes()

    def train(formats, inputs):
        export = {"formats": formats, "val_share": 0.3}
        more = {"render": {"size": 16}, "export": export}
        more["datasets"] = {"mine": {"from": "slide", "episodes": 3}}
        build("slide", [], PIXELS | {"data": {"from": inputs}}, "train", **more)
        return weights(MODEL)

    assert train([], ["slide"]) == train(["rlds"], ["slide"])
    both = train([], ["slide", "mine"])
    assert both == train([], ["mine", "slide"])
    rollbook.train_bc([DERIVED, "data/datasets/slide.zarr"], "model", rollbook.BcConfig(**PIXELS))
    assert weights("model") == both
