"""Buffers in zarr format 3, and exports with very many instructions."""

import json
import shutil

import numpy as np
import pytest
import zarr

import rollbook
from rollbook.data.formats.store import arrays

RNG = np.random.default_rng(0)
ACTION = RNG.random((12, 2))
FRAMES = RNG.integers(256, size=(12, 8, 10, 3), dtype=np.uint8)


def write_format_3(path, **storage):
    root = zarr.create_group(path, zarr_format=3, attributes={"fps": 10})
    root.create_array("meta/episode_ends", data=np.array([5, 12]))
    root.create_array("data/state", data=ACTION + 1, chunks=(2, 2), shards=(4, 2))
    root.create_array("data/action", data=ACTION)
    root.create_array("data/top", data=FRAMES, **storage)
    root.create_array("data/instruction", shape=(12,), dtype=str)[:] = ["push"] * 12
    return path


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(
    "storage",
    [
        {"chunks": (5, 4, 5, 1), "compressors": zarr.codecs.BloscCodec()},
        {"chunks": (1, 8, 10, 3), "shards": (4, 8, 10, 3)},
    ],
)
def test_format_3_is_read(tmp_path, monkeypatch, storage, is_zipped):
    monkeypatch.setattr(arrays, "_MOST_KEPT_BYTES", 500)
    path = write_format_3(tmp_path / "a.zarr", **storage)
    path = shutil.make_archive(path, "zip", path) if is_zipped else path
    episode = rollbook.open_dataset(path).episode(1)
    assert (episode.fps, episode.instruction) == (10, "push")
    np.testing.assert_array_equal(episode.action, ACTION[5:])
    np.testing.assert_array_equal(episode.frames["top"], FRAMES[5:])
    assert rollbook.validate(path).findings == []


def test_a_lost_shard_is_found(tmp_path):
    (write_format_3(tmp_path / "a.zarr") / "data/state/c/1/0").unlink()
    (finding, _) = rollbook.validate(tmp_path / "a.zarr").findings
    assert "data/state/c/1/0 is missing, so rows 4 to 7" in finding.message


def test_a_codec_that_could_run_code_is_refused_within_a_shard(tmp_path):
    file = write_format_3(tmp_path / "a.zarr") / "data/state/zarr.json"
    header = json.loads(file.read_text())
    header["codecs"][0]["configuration"]["codecs"].append({"name": "numcodecs.pickle"})
    file.write_text(json.dumps(header))
    with pytest.raises(rollbook.DataError, match="the codec 'pickle' is not one of"):
        rollbook.open_dataset(tmp_path / "a.zarr")


TEXTS = [f"{number} " + "long " * 50_000 for number in range(20)]  # 5 MB in all


def test_megabytes_of_instructions_stay_out_of_the_attributes(tmp_path):
    episodes = [rollbook.Episode({}, ACTION, instruction=text) for text in TEXTS]
    rollbook.write_dataset(episodes, tmp_path / "out", "zarr")
    assert (tmp_path / "out/.zattrs").stat().st_size < 2**20
    assert [e.instruction for e in rollbook.open_dataset(tmp_path / "out").episodes()] == TEXTS
    assert zarr.open_group(tmp_path / "out")["meta/instruction"][:].tolist() == TEXTS


def test_an_earlier_export_with_large_attributes_opens(tmp_path):
    episodes = [rollbook.Episode({}, ACTION, instruction=str(number)) for number in range(20)]
    rollbook.write_dataset(episodes, tmp_path / "out", "zarr")
    file = tmp_path / "out/.zattrs"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"instructions": TEXTS}))
    assert rollbook.open_dataset(tmp_path / "out").episode(19).instruction == TEXTS[19]
