"""What holds for each format alike, and the answers for the outside samples."""

import json
import tracemalloc

import numpy as np
import pytest

import rollbook
from tests.buffers import pusht_buffer, write_buffer
from tests.folders import contents

FORMATS = ["rlds", "lerobot", "zarr"]
IMAGE_ERROR = {"rlds": 3, "lerobot": 10, "zarr": 0}


@pytest.mark.parametrize("name", FORMATS)
def test_an_export_reads_back_as_its_source(dataset, exports, name):
    exported = rollbook.open_dataset(exports[name])
    by_reward = {episode.reward.tobytes(): episode for episode in exported.episodes()}
    for source in rollbook.Store(dataset).episodes():
        episode = by_reward[source.reward.tobytes()]
        assert (episode.instruction, episode.success) == (source.instruction, True)
        assert episode.has_final == (name != "lerobot")
        np.testing.assert_equal(episode.per_action, source.per_action)
        state = source.observations["state"][: episode.rows]
        np.testing.assert_array_equal(episode.observations["state"], state)
        for ours, theirs in zip(episode.frames.values(), source.frames.values(), strict=True):
            assert np.abs(ours.astype(int) - theirs[: episode.rows]).mean() <= IMAGE_ERROR[name]


@pytest.mark.parametrize("name", FORMATS)
def test_any_rows_of_frames_equal_those_of_the_whole(exports, name):
    dataset = rollbook.open_dataset(exports[name])
    whole = dataset.frames(1, dataset.cameras[1])
    for start, stop in [(0, 1), (5, 9), (len(whole) - 2, len(whole)), (len(whole) - 1, 999)]:
        np.testing.assert_array_equal(
            dataset.frames(1, dataset.cameras[1], start, stop), whole[start:stop]
        )


@pytest.mark.parametrize("name", FORMATS)
def test_an_export_is_valid_inspected_and_the_same_each_time(dataset, exports, tmp_path, name):
    report = rollbook.validate(exports[name])
    assert report.findings == []
    assert report.checks["digests"] == "passed"
    assert report.checks["resimulation"] == "passed"
    facts = rollbook.inspect(exports[name])
    assert (facts["episodes"], facts["actions"]) == (3, rollbook.Store(dataset).steps)
    rollbook.export_dataset(dataset, tmp_path, name, rollbook.ExportConfig(val_share=0.3))
    again = tmp_path / "handle_press_v3/1.0.0" if name == "rlds" else tmp_path
    assert contents(again) == contents(exports[name])


@pytest.mark.parametrize("name", FORMATS)
def test_statistics_are_exact_and_of_the_real_training_actions(dataset, exports, name):
    statistics = json.loads(next(exports[name].rglob("dataset_statistics.json")).read_text())
    train = [rollbook.Store(dataset).episode(index) for index in (0, 2)]
    actions = np.concatenate([episode.action for episode in train]).astype(float)
    assert (statistics["num_transitions"], statistics["num_trajectories"]) == (len(actions), 2)
    low, high = np.quantile(actions, [0.01, 0.99], axis=0)
    expected = {"q01": low, "p01": low, "q99": high, "p99": high}
    expected |= {key: getattr(actions, key)(axis=0) for key in ("mean", "std", "min", "max")}
    assert statistics["action"].keys() == statistics["proprio"].keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(statistics["action"][key], values, atol=1e-12)


@pytest.mark.parametrize("first", FORMATS)
@pytest.mark.parametrize("second", FORMATS)
def test_an_outside_buffer_keeps_every_action_through_two_formats(tmp_path, first, second):
    source = pusht_buffer(tmp_path / "push.zarr")
    rollbook.export_dataset(tmp_path / "push.zarr", tmp_path / "a", first)
    rollbook.export_dataset(tmp_path / "a", tmp_path / "b", second)
    episodes = list(rollbook.open_dataset(tmp_path / "b").episodes())
    np.testing.assert_array_equal(np.concatenate([e.action for e in episodes]), source["action"])
    keypoints = np.concatenate([e.observations["keypoint"] for e in episodes])
    np.testing.assert_array_equal(keypoints, source["keypoint"], strict=True)


@pytest.mark.parametrize("name", FORMATS)
def test_tasks_with_different_joints_merge(episodes, tmp_path, name):
    rollbook.collect("reach-v3", tmp_path / "reach", rollbook.CollectConfig(episodes=1))
    rollbook.export_dataset([episodes, tmp_path / "reach"], tmp_path / "out", name)
    facts = rollbook.inspect(tmp_path / "out")
    assert (facts["episodes"], facts["distinct_instructions"]) == (4, 2)


def test_datasets_with_other_fields_do_not_merge(dataset, episodes, tmp_path):
    with pytest.raises(rollbook.DataError, match="episode 0: corner4 is absent"):
        rollbook.export_dataset([dataset, episodes], tmp_path / "out")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rlds", "lerobot"])
def test_an_export_holds_one_episode_at_a_time(tmp_path, name):
    frames = np.zeros((1000, 128, 128, 3), np.uint8)
    frames[:, 64, 0] = 255
    write_buffer(tmp_path / "in", [250, 500, 750, 1000], cam=frames, state=np.arange(1000.0))
    rollbook.export_dataset(tmp_path / "in", tmp_path / "warm", name)
    tracemalloc.start()
    rollbook.export_dataset(tmp_path / "in", tmp_path / "out", name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.7 * frames[:250].nbytes


def test_an_outside_dataset_with_faults_is_converted_unless_strict(tmp_path, capsys):
    write_buffer(tmp_path / "in", [3], action=np.array([0, np.nan, 1]))
    with pytest.raises(rollbook.DataError, match="action is not finite"):
        rollbook.export_dataset(tmp_path / "in", tmp_path / "out", strict=True)
    rollbook.export_dataset(tmp_path / "in", tmp_path / "out")
    assert "action is not finite" in capsys.readouterr().err
    accepting = rollbook.validate(tmp_path / "out", rollbook.ValidateConfig(accept="finite"))
    assert (accepting.ok, accepting.checks["finite"]) == (True, "accepted")


def test_a_still_camera_is_found_without_knowing_the_hand(tmp_path):
    picture = np.random.default_rng(0).integers(256, size=(1, 16, 16, 3), dtype=np.uint8)
    write_buffer(tmp_path, [5], action=np.ones(5), cam=picture.repeat(5, axis=0))
    assert rollbook.validate(tmp_path).checks["frozen_frames"] == "failed"


def test_the_defects_of_the_bridge_sample_are_found(shared):
    path = shared / "samples/bridge_dataset"
    each = {"episodes": 25, "steps": 250}
    assert rollbook.inspect(path)["splits"] == {"train": each, "val": each}
    report = rollbook.validate(path)
    failed = {check for check, state in report.checks.items() if state == "failed"}
    assert failed == {"flags", "split_leak", "duplicates"}
    assert sum("is_last is never true" in f.message for f in report.findings) == 50
    assert [f.episode for f in report.findings if f.check == "split_leak"] == list(range(25, 50))


def test_the_defects_of_the_legacy_sample_are_found(shared):
    path = shared / "samples/legacy_door_close.zarr"
    facts, checks = rollbook.inspect(path), rollbook.validate(path).checks
    assert (facts["episodes"], facts["steps"]) == (2, 147)
    failed = {check for check, state in checks.items() if state == "failed"}
    assert failed == {"action_range", "state_history"}
    assert checks["resimulation"] == checks["digests"] == "skipped"


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("sample", ["bridge_dataset", "legacy_door_close.zarr"])
def test_the_samples_convert(shared, tmp_path, sample, name):
    before = rollbook.inspect(shared / "samples" / sample)
    rollbook.export_dataset(shared / "samples" / sample, tmp_path, name)
    after = rollbook.inspect(tmp_path)
    kept = ("episodes", "steps", "action", "instructions")
    assert [after[key] for key in kept] == [before[key] for key in kept]
    assert list(after["cameras"].values()) == list(before["cameras"].values())
