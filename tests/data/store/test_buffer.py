import shutil

import numpy as np
import pytest
import zarr

import rollbook
from tests.buffers import pusht_buffer, write_buffer
from tests.folders import array

PICTURES = np.random.default_rng(0).integers(256, size=(12, 16, 24, 3), dtype=np.uint8)


@pytest.mark.parametrize("channels_first", [True, False])
@pytest.mark.parametrize(
    "stored", [PICTURES, PICTURES / 255, PICTURES / 127.5 - 1, PICTURES.astype(np.float32)]
)
def test_images_of_any_layout_and_range_become_bytes(tmp_path, stored, channels_first):
    write_buffer(tmp_path, [5, 12], cam=stored.transpose(0, 3, 1, 2) if channels_first else stored)
    dataset = rollbook.open_dataset(tmp_path)
    np.testing.assert_array_equal(dataset.episode(1).frames["cam"], PICTURES[5:])
    np.testing.assert_array_equal(dataset.frames(1, "cam", 1, 4), PICTURES[6:9])


def test_a_float_image_that_leaves_its_range_is_an_error(tmp_path):
    write_buffer(tmp_path, [5, 12], cam=np.concatenate([PICTURES[:5] / 255, PICTURES[5:]]))
    with pytest.raises(rollbook.DataError, match="episode 1: the float image cam"):
        rollbook.open_dataset(tmp_path).episode(1)


@pytest.mark.parametrize("inner", [".", "push.zarr"])
def test_a_zipped_buffer_reads_like_its_folder(tmp_path, inner):
    source = pusht_buffer(tmp_path / "push.zarr")
    root = tmp_path / "push.zarr" if inner == "." else tmp_path
    shutil.make_archive(tmp_path / "push.zarr", "zip", root, inner)
    dataset = rollbook.open_dataset(tmp_path / "push.zarr.zip")
    episode = dataset.episode(2)
    assert (dataset.name, dataset.cameras, episode.has_final) == ("push", ("img",), False)
    np.testing.assert_array_equal(episode.observations["keypoint"], source["keypoint"][25:])
    np.testing.assert_array_equal(episode.frames["img"], source["img"][25:])


def test_nested_keys_and_blank_chunks_and_texts_are_read(tmp_path):
    write_buffer(tmp_path, [12], **{"obs/arm pose": np.zeros((12, 2)), "actions": np.ones(12)})
    zarr.open_group(tmp_path).create_array("data/note", shape=(12,), dtype=str)
    dataset = rollbook.open_dataset(tmp_path)
    assert list(dataset.episode(0).extras["note"]) == [""] * 12
    assert dataset.episode(0).action.shape == (12, 1)
    assert not dataset.episode(0).observations["obs/arm pose"].any()


def test_arrays_that_disagree_with_the_episode_ends_are_named(tmp_path):
    pusht_buffer(tmp_path)
    array(tmp_path, "meta/episode_ends")[2] = 31
    with pytest.raises(rollbook.DataError, match=r"data/action has 30 rows, .* calls for 31"):
        rollbook.open_dataset(tmp_path)
