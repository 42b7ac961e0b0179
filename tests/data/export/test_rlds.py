import dataclasses
import json

import numpy as np
import pytest

import rollbook
from rollbook.data.formats.rlds import example, writer
from rollbook.data.formats.rlds.stored import StoredExample
from rollbook.data.formats.rlds.tfrecord import walk_records
from rollbook.data.splits import split_of
from tests.folders import contents


@pytest.mark.parametrize("share", [0, 0.1, 0.25, 0.5])
@pytest.mark.parametrize("count", [1, 10, 50, 1000])
def test_any_number_of_episodes_is_split_close_to_the_share(share, count):
    splits = [split_of(index, share) for index in range(count)]
    assert splits[0] == "train"
    assert abs(splits.count("val") - share * count) < 2


def test_val_gets_both_noisy_and_clean_episodes():
    assert {index % 2 for index in range(50) if split_of(index, 0.1) == "val"} == {0, 1}


@pytest.mark.parametrize("success", [True, False])
def test_the_flags_follow_the_rlds_specification(episodes, success, tmp_path):
    episode = dataclasses.replace(rollbook.Store(episodes).episode(0), success=success)
    rollbook.write_dataset([episode], tmp_path / "out", "rlds")
    (record,) = walk_records(next(tmp_path.rglob("*.tfrecord*")))
    keys = [f"steps/{name}" for name in ("is_first", "is_last", "is_terminal", "discount")]
    stored = {key: StoredExample(record).values(key).tolist() for key in keys}
    assert stored == {
        "steps/is_first": [True] + [False] * len(episode),
        "steps/is_last": [False] * len(episode) + [True],
        "steps/is_terminal": [False] * len(episode) + [success],
        "steps/discount": [1] * (len(episode) - 1) + [not success, 0],
    }


def test_the_final_step_repeats_the_last_action_and_reads_back_as_an_observation(
    episodes, tmp_path
):
    episode = rollbook.Store(episodes).episode(1)
    rollbook.write_dataset([episode], tmp_path / "out", "rlds")
    (record,) = walk_records(next(tmp_path.rglob("*.tfrecord*")))
    copy = rollbook.open_dataset(tmp_path / "out").episode(0)
    for name in ("action", "expert_action"):
        rows = getattr(episode, name)
        stored = StoredExample(record).values(f"steps/{name}").reshape(-1, 4)
        np.testing.assert_array_equal(stored, [*rows, rows[-1]])
        np.testing.assert_array_equal(getattr(copy, name), rows)
    assert StoredExample(record).values("steps/reward")[-1] == 0
    np.testing.assert_array_equal(copy.observations["state"], episode.observations["state"])


def test_an_episode_above_the_limit_of_a_record_is_refused(episodes, tmp_path, monkeypatch):
    monkeypatch.setattr(example, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(rollbook.DataError, match="the most that TensorFlow reads"):
        rollbook.export_dataset(episodes, tmp_path, "rlds")


def test_an_export_repeats_and_is_sharded_by_size(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 1000)
    for name in ("first", "second"):
        rollbook.export_dataset(
            dataset, tmp_path / name, "rlds", rollbook.ExportConfig(val_share=0.3)
        )
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    folder = tmp_path / "first/handle_press_v3/1.0.0"
    info = json.loads((folder / "dataset_info.json").read_text())
    assert [split["shardLengths"] for split in info["splits"]] == [["1", "1"], ["1"]]
    assert (folder / "handle_press_v3-train.tfrecord-00001-of-00002").exists()
