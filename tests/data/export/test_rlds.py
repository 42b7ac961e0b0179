import dataclasses
import json

import pytest

import rollbook
from rollbook.core.feature import features_of
from rollbook.data.formats.rlds import writer
from rollbook.data.formats.rlds.schema import episode_columns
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
def test_the_flags_follow_the_rlds_specification(episodes, success):
    episode = dataclasses.replace(rollbook.Store(episodes).episode(0), success=success)
    features = episode_columns(episode, features_of(episode), episode_id=0, jpeg_quality=95)
    ordinary = len(episode) - 1
    assert features["steps/is_first"].values.tolist() == [True] + [False] * len(episode)
    assert features["steps/is_last"].values.tolist() == [False] * len(episode) + [True]
    assert features["steps/is_terminal"].values.tolist() == [False] * len(episode) + [success]
    assert features["steps/discount"].values.tolist() == [1] * ordinary + [not success, 0]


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
