"""Thirty small datasets, each with one peculiarity, against the answers that come with them."""

import json
from collections import Counter

import numpy as np
import pytest

import rollbook
from tests.comparing import FORMATS, assert_kept, convert
from tests.folders import contents

CLEAN = [
    *("lr_ok", "lr_v21", "lr_v20", "lr_50fps", "lr_joint_order", "lr_12_5", "lr_av1"),
    *("lr_depth_png", "lr_depth_video", "lr_no_tasks_column", "lr_openpi_keys"),
    *("lr_split_actions", "lr_sparse_dim", "lr_subtasks", "lr_wall_clock", "rl_reward_on_last"),
    *("rl_droid", "rl_shard_index", "z_umi", "z_point_cloud", "h5_robomimic", "h5_minari"),
]
# The check that finds each fault, its episode and step, and the episodes that can be saved.
FAULTY = {
    "lr_frozen_half": ("frozen_frames", 1, 11, [0, 2]),
    "lr_interrupted": ("structure", 2, None, [0, 1]),
    "lr_scrambled_index": ("indices", 2, 0, [0, 1, 2]),
    "lr_timestamp_gap": ("timestamps", 1, 9, [0, 2]),
    "lr_video_longer": ("video_length", 1, 22, [0, 1, 2]),
    "lr_wrong_stats": ("statistics", None, None, [0, 1, 2]),
    "lr_wrong_video_file": ("shared_video", 2, 0, [0, 1]),
    "z_lost_chunk": ("lost_chunks", 1, 10, [0, 2]),
}


@pytest.fixture
def case(shared):
    folder = shared / "samples/cases"
    truths = json.loads((folder / "truth.json").read_text())
    assert truths.keys() == {*CLEAN, *FAULTY}
    return lambda name: (folder / truths[name]["path"], truths[name])


@pytest.fixture
def read(case):
    def read(name):
        path, truth = case(name)
        dataset = rollbook.open_dataset(path)
        return dataset, list(dataset.episodes()), truth

    return read


def total(arrays):
    return pytest.approx(sum(each.sum(dtype=float) for each in arrays))


def spelt(picture):
    """Read the episode and the step that a picture shows in binary."""
    cells = picture[[4, 12], 2::4].mean(axis=-1) > 127
    return tuple(np.packbits(cells, axis=1)[:, 0].tolist())


def assert_pictures_in_place(dataset, numbers):
    for number, episode in zip(numbers, dataset.episodes(), strict=True):
        for frames in episode.frames.values():
            assert [spelt(each) for each in frames] == [(number, t) for t in range(episode.rows)]


@pytest.mark.parametrize("name", CLEAN)
def test_clean_data_is_read_in_full_and_has_no_finding(read, name):
    dataset, episodes, truth = read(name)
    assert [len(each) for each in episodes] == truth["lengths"]
    assert total(each.action for each in episodes) == (truth["action_sum"] or 0)
    assert len(dataset.cameras) == len(truth["cameras"]) - name.startswith("lr_depth")
    assert (dataset.fps, list(dataset.losses)) == (truth.get("fps"), [])
    assert dataset.robot_type == truth.get("robot_type", dataset.robot_type)
    if truth.get("instructions"):
        assert [each.instruction for each in episodes] == truth["instructions"]
    for split, members in truth.get("splits", {}).items():
        assert [n for n, each in enumerate(episodes) if each.split == split] == members
    if "reward_sum" in truth:
        assert total(each.reward for each in episodes) == truth["reward_sum"]
    assert_pictures_in_place(dataset, range(3))
    assert rollbook.validate(dataset.path).findings == []
    assert rollbook.inspect(dataset.path)["steps"] == truth["steps"]


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", CLEAN)
def test_clean_data_keeps_its_values_in_every_format(case, name, format, tmp_path):
    source = rollbook.open_dataset(case(name)[0])
    if (name, format) == ("z_umi", "minari"):
        with pytest.raises(rollbook.DataError, match="Minari needs actions"):
            convert(source.path, tmp_path, format)
        return
    copy, left_out = convert(source.path, tmp_path, format)
    assert left_out == ["the final observation"] * (
        format == "lerobot" and source.episode(0).has_final
    )
    assert_kept(source, copy)
    assert_pictures_in_place(copy, range(3))
    assert rollbook.validate(copy.path).findings == []


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_found_in_its_place_and_repaired(case, name, tmp_path):
    (path, truth), (check, episode, step, kept) = case(name), FAULTY[name]
    findings, before = rollbook.validate(path).findings, contents(path)
    assert {(each.check, each.severity) for each in findings} == {(check, "error")}
    assert {(f.episode, f.step) for f in findings if f.episode is not None or episode is None} == {
        (episode, step)
    }
    summary = rollbook.repair(path, tmp_path / "repaired").summary
    assert (summary["kept"], summary["unchanged"]) == (kept, [])
    assert [each["episode"] for each in summary["dropped"]] == sorted({0, 1, 2} - set(kept))
    assert contents(path) == before
    assert rollbook.validate(tmp_path / "repaired").findings == []
    repaired = rollbook.open_dataset(tmp_path / "repaired")
    assert_pictures_in_place(repaired, kept)
    if expected := truth["action_sum"] if len(kept) == 3 else truth.get("whole_action_sum"):
        assert total(each.action for each in repaired.episodes()) == expected


@pytest.mark.parametrize("name", ["lr_interrupted", "lr_wrong_video_file", "z_lost_chunk"])
def test_values_that_were_never_recorded_are_not_exported(case, name, tmp_path):
    with pytest.raises(rollbook.DataError, match=FAULTY[name][0]):
        convert(case(name)[0], tmp_path, "zarr")


@pytest.mark.parametrize("name", ["lr_v21", "lr_v20"])
def test_older_lerobot_versions_give_the_same_values(read, name):
    assert_kept(read("lr_ok")[0], read(name)[0])


def test_a_merge_refuses_two_rates_and_matches_joints_by_name(case, tmp_path):
    with pytest.raises(rollbook.DataError, match=r"50 fps and .* has 30"):
        convert([case("lr_ok")[0], case("lr_50fps")[0]], tmp_path, "lerobot")
    merged, _ = convert([case("lr_ok")[0], case("lr_joint_order")[0]], tmp_path, "lerobot")
    assert list(merged.features["action"].names) == case("lr_ok")[1]["joint_names"]
    assert sum(e.action[:, 0].sum() for e in merged.episodes()) == pytest.approx(-1.2217, abs=1e-4)
    assert_pictures_in_place(merged, [0, 1, 2] * 2)


@pytest.mark.parametrize("name", ["lr_depth_png", "lr_depth_video"])
def test_depth_is_read_in_millimetres(read, name):
    dataset, episodes, truth = read(name)
    assert dataset.features["front_depth"].kind == "depth"
    slack = truth.get("depth_tolerance_mm", 0)
    for number, episode in enumerate(episodes):
        first_pixels = episode.observations["front_depth"][:, 0, 0, 0].astype(int)
        expected = 500 + 1000 * number + 10 * np.arange(len(episode))
        assert np.abs(first_pixels - expected).max() <= slack
    found = sum(each.observations["front_depth"].sum(dtype=int) for each in episodes)
    assert abs(found - truth["depth_sum_mm"]) <= slack * 66 * 32 * 32 / 10


def test_actions_and_states_are_found_under_other_names(read):
    _, episodes, truth = read("lr_openpi_keys")
    assert episodes[0].action.shape[1] == truth["action_width"]
    assert total(each.observations["state"] for each in episodes) == truth["state_sum"]
    _, episodes, truth = read("lr_split_actions")
    assert episodes[0].action.shape[1] == truth["action_width"]
    for key, shape in truth["action_shapes"].items():
        assert list(episodes[0].extras[key].shape[1:]) == shape
        assert total(each.extras[key] for each in episodes) == truth["action_sum_by_key"][key]


def test_each_step_keeps_its_instruction(read):
    _, episodes, truth = read("lr_subtasks")
    assert Counter(text for e in episodes for text in e.step_instructions) == truth["steps_by_task"]


def test_rlds_keeps_its_discount_its_labels_and_its_other_fields(read):
    _, episodes, truth = read("rl_reward_on_last")
    assert [each.success for each in episodes] == truth["success"]
    assert {float(d) for e in episodes for d in e.extras["discount"]} == {float(np.float32(0.9))}
    _, episodes, truth = read("rl_droid")
    for key, expected in truth["action_dict_sums"].items():
        assert total(each.extras[f"action_dict/{key}"] for each in episodes) == expected
    assert [each.metadata["file_path"] for each in episodes] == truth["file_paths"]
    second = [each.extras["language_instruction_2"][0] for each in episodes]
    assert second == [texts[1] for texts in truth["wordings"]]


def test_buffers_keep_their_clouds_and_do_without_actions(read):
    dataset, episodes, truth = read("z_point_cloud")
    assert dataset.features["front_point_cloud"].kind == "points"
    for name, key in {"front_point_cloud": "point_cloud_sum", "front_depth": "depth_sum"}.items():
        assert total(each.observations[name] for each in episodes) == truth[key]
    dataset, episodes, truth = read("z_umi")
    assert "action" not in dataset.features
    assert total(e.observations["robot0_eef_pos"] for e in episodes) == truth["eef_pos_sum"]


def test_hdf5_gives_its_environment_and_minari_its_endings(read):
    assert read("h5_robomimic")[0].task == "Lift"
    _, episodes, truth = read("h5_minari")
    assert sum(each.rows for each in episodes) == truth["observations"]
    assert [each.terminal[-1] for each in episodes] == truth["terminated"]


@pytest.mark.parametrize("normalise", ["standard", "quantile", "minmax"])
def test_a_sparse_dimension_stays_bounded(case, normalise):
    config = rollbook.LoaderConfig(cameras=(), normalise=normalise, val_share=0, batch_size=660)
    (batch,) = rollbook.Loader(case("lr_sparse_dim")[0], config)
    assert 0.9 < batch["action"][..., 5].abs().max() <= 10
