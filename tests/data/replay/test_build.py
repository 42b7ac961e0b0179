import json
import pickle
from itertools import groupby

import numpy as np
import pytest

import rollbook
from rollbook.replay.keyframes import find_keyframes, route_of
from tests.buffers import pusht_buffer
from tests.folders import contents


def records_of(folder):
    count = len(list(folder.glob("*.replay")))
    return [pickle.loads((folder / f"{n}.replay").read_bytes()) for n in range(count)]


def episode_along(hand, grip):
    state = np.zeros((len(hand), 39), np.float32)
    state[:, :3] = hand
    action = np.zeros((len(hand) - 1, 4), np.float32)
    action[:, 3] = grip
    return rollbook.Episode({"state": state}, action, task="reach-v3")


LINE = np.arange(31)[:, None] * [0.01, 0, 0]


@pytest.mark.parametrize(
    ("hand", "grip", "keyframes"),
    [
        (LINE, -1, [30]),
        (LINE, [-1] * 12 + [0.6] * 18, [12, 30]),
        (LINE, [-1] * 12 + [1] * 2 + [-1] * 16, [30]),
        (np.r_[LINE[:10], [LINE[10]] * 8, LINE[11:]], -1, [17, 37]),
        (np.r_[LINE[:20], LINE[20] + LINE[:10, ::-1]], -1, [20, 29]),
    ],
    ids=["a line", "a grasp", "a flicker", "a rest", "a corner"],
)
def test_keyframes_lie_at_grasps_rests_corners_and_the_end(hand, grip, keyframes):
    assert (
        find_keyframes(episode_along(hand, grip), np.array(hand), path_tolerance=0.02) == keyframes
    )


def test_a_grasp_lies_where_the_fingers_grip_and_not_where_they_begin_to_close():
    down = np.r_[np.linspace(0.2, 0.05, 21), np.linspace(0.06, 0.25, 20)]
    episode = episode_along(down[:, None] * [0, 0, 1], [-1] * 12 + [1] * 28)
    state = episode.observations["state"]
    state[:, 3] = np.interp(np.arange(41), [12, 24], [1, 0.4])
    state[:, 6] = np.maximum(down - 0.08, 0) * (np.arange(41) > 20)  # the object's height
    found = {
        rule: route_of(episode, rollbook.ReplayConfig(keyframes=rule))
        for rule in ("grasps", "commands")
    }
    assert (found["grasps"].keyframes, found["grasps"].is_closed.argmax()) == ([20, 22, 34, 40], 20)
    assert (found["commands"].keyframes, found["commands"].is_closed.argmax()) == ([12, 20, 40], 12)


def test_chains_lead_from_every_nth_frame_through_the_keyframes(dataset, tmp_path):
    config = rollbook.ReplayConfig(cameras=["gripperPOV"], augment_every=7)
    rollbook.export_dataset(dataset, tmp_path, "yarr", replay=config)
    records, store = records_of(tmp_path), rollbook.Store(dataset)
    keyframes = json.loads((tmp_path / "report.json").read_text())["keyframes"]
    chains = {
        k: list(g) for k, g in groupby(records, lambda r: (r["episode_idx"], r["initial_frame"]))
    }
    episodes = list(store.episodes())
    assert list(chains) == [(n, s) for n, e in enumerate(episodes) for s in range(0, len(e), 7)]
    for (number, start), chain in chains.items():
        episode, ahead = episodes[number], [k for k in keyframes[str(number)] if k > start]
        assert [record["sample_frame"] for record in chain] == [start, *ahead]
        assert [record["terminal"] for record in chain] == [0] * (len(ahead) - 1) + [1, -1]
        state = episode.observations["state"]
        np.testing.assert_array_equal([r["action"][:3] for r in chain[:-1]], state[ahead, :3])
        for record in chain:
            row = record["sample_frame"]
            np.testing.assert_array_equal(record["state"], state[row])
            picture = episode.frames["gripperPOV"][row].transpose(2, 0, 1)
            np.testing.assert_array_equal(record["gripperPOV_rgb"], picture)
        assert chain[-1].keys() == chain[0].keys()
        assert not chain[-1]["action"].any()
    assert "corner4_rgb" not in records[0]
    assert np.load(tmp_path / "replay_info.npy").tolist() == [r["terminal"] for r in records]
    facts = rollbook.inspect(tmp_path)
    assert (facts["demos"], facts["phantom_demos"], facts["warnings"]) == (3, [], [])
    assert set(rollbook.validate(tmp_path).checks.values()) == {"passed"}
    final = rollbook.inspect_record(tmp_path, len(records) - 1)
    assert not any(field["uninitialised"] for field in final["keys"].values())


def test_the_bytes_repeat_and_one_chain_a_demo_can_be_asked_for(episodes, tmp_path):
    for name in "ab":
        config = rollbook.ReplayConfig(augment_every=0)
        rollbook.export_dataset(episodes, tmp_path / name, "yarr", replay=config)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert rollbook.inspect(tmp_path / "a")["final"] == 3


def test_a_kept_failure_is_no_demo(tmp_path):
    config = rollbook.CollectConfig(episodes=2, keep_failures=True, noise={"share": 0.5, "std": 10})
    rollbook.collect("pick-place-v3", tmp_path / "e", config)
    assert rollbook.Store(tmp_path / "e").meta["success"].tolist() == [True, False, True]
    rollbook.export_dataset(tmp_path / "e", tmp_path / "r", "yarr")
    assert {row["demo"] for row in rollbook.inspect(tmp_path / "r")["table"]} == {0, 2}


def test_other_data_keeps_every_step_with_its_own_action(tmp_path):
    source = pusht_buffer(tmp_path / "push.zarr")
    rollbook.export_dataset(tmp_path / "push.zarr", tmp_path / "r", "yarr")
    records = records_of(tmp_path / "r")
    np.testing.assert_array_equal([r["keypoint"] for r in records], source["keypoint"])
    sampled = [n for n, record in enumerate(records) if record["terminal"] != -1]
    np.testing.assert_array_equal(
        [records[n]["action"] for n in sampled], source["action"][sampled]
    )
