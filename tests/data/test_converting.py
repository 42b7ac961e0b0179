"""What a conversion copies, what it refuses to lose, and what `fields` and `write_dataset` do."""

from dataclasses import replace

import av
import h5py
import numpy as np
import pytest
import zarr

import rollbook
from tests.buffers import write_buffer
from tests.comparing import convert

ROWS = np.arange(12, dtype=np.float32).reshape(6, 2)
EPISODE = rollbook.Episode({"joints": ROWS}, -ROWS, has_final=False)


def packets(folder):
    with av.open(min(folder.rglob("*.mp4"))) as video:
        return [bytes(each) for each in video.demux(video=0) if each.size]


def test_jpegs_are_copied_through_every_format_that_holds_them(exports, tmp_path):
    source = copy = rollbook.open_dataset(exports["rlds"])
    for format in ("lerobot", "minari", "rlds"):
        copy, _ = convert(copy.path, tmp_path, format)
        stored = copy.images(1, "rgb")[: len(copy.episode(1))]
        assert stored == source.images(1, "rgb")[:-1], format


def test_videos_are_copied_unless_another_quality_is_asked_for(exports, tmp_path):
    copy, _ = convert(exports["lerobot"], tmp_path, "lerobot")
    assert packets(copy.path) == packets(exports["lerobot"])
    config = rollbook.ExportConfig(video_crf=40)
    rough, _ = convert(exports["lerobot"], tmp_path, "lerobot", config=config)
    assert sum(map(len, packets(rough.path))) < sum(map(len, packets(copy.path)))


def test_a_merge_names_what_it_would_lose_and_stops_unless_that_is_allowed(tmp_path):
    richer = replace(EPISODE, observations={"joints": ROWS + 1, "force": ROWS})
    paths = [tmp_path / "poor", tmp_path / "rich"]
    for episode, path in zip((EPISODE, richer), paths, strict=True):
        rollbook.write_dataset([episode], path)
    with pytest.raises(rollbook.DataError, match=r"(?s)would lose.*force is float32.*--allow-loss"):
        convert(paths, tmp_path, "hdf5")
    assert sorted(tmp_path.iterdir()) == paths
    merged, left_out = convert(paths, tmp_path, "hdf5", allow_loss=True)
    assert (left_out, len(merged)) == (["force"], 2)


def test_joints_with_other_names_are_not_merged(tmp_path):
    for names in ("ab", "ac"):
        features = {"action": rollbook.Feature("vector", "float32", (2,), names=tuple(names))}
        rollbook.write_dataset([EPISODE], tmp_path / names, features=features)
    with pytest.raises(rollbook.DataError, match=r"action has .*c.*cannot be matched"):
        convert([tmp_path / "ab", tmp_path / "ac"], tmp_path, "zarr")


def test_fields_say_what_the_reader_cannot_know(tmp_path):
    grey = np.arange(6 * 64, dtype=np.uint8).reshape(6, 8, 8)
    write_buffer(
        tmp_path / "in", [6], move=ROWS, grip=ROWS[:, 0], eye=grey, goal=np.array(["up"] * 6)
    )
    assert "action" not in rollbook.open_dataset(tmp_path / "in").features
    fields = ["action=grip,move", "cameras=eye", "instruction=goal"]
    episode = convert(tmp_path / "in", tmp_path, "hdf5", fields=fields)[0].episode(0)
    np.testing.assert_array_equal(episode.action, ROWS[:, [0, 0, 1]])
    np.testing.assert_array_equal(episode.frames["eye"][..., 2], grey)
    assert episode.instruction == "up"
    with pytest.raises(rollbook.UsageError, match="'move'"):
        rollbook.open_dataset(tmp_path / "in", {"action": "mover"})


def test_big_endian_arrays_a_nan_seed_and_a_buffers_own_instruction_are_kept(tmp_path):
    write_buffer(tmp_path / "in", [2, 6], action=ROWS.astype(">f8"), instruction=ROWS)
    zarr.create_array(tmp_path / "in/meta/seed", data=np.array([4, np.nan]), zarr_format=2)
    first, second = convert(tmp_path / "in", tmp_path, "rlds")[0].episodes()
    np.testing.assert_array_equal(second.action, ROWS[2:].astype(float), strict=True)
    np.testing.assert_array_equal(second.observations["instruction"], ROWS[2:])
    assert (first.seed, second.seed) == (4, None)
    assert np.isnan(second.metadata["seed"])


@pytest.mark.parametrize("kind", ["link", "virtual", "storage"])
def test_nothing_outside_an_hdf5_file_is_read(tmp_path, kind):
    with h5py.File(other := tmp_path / "other.h5", "w") as file:
        file["rows"] = ROWS
    with h5py.File(tmp_path / "demo.hdf5", "w") as file:
        demo = file.create_group("data/demo_0")
        if kind == "link":
            demo["actions"] = h5py.ExternalLink(other, "rows")
        elif kind == "virtual":
            layout = h5py.VirtualLayout(ROWS.shape, ROWS.dtype)
            layout[:] = h5py.VirtualSource(other, "rows", ROWS.shape)
            demo.create_virtual_dataset("actions", layout)
        else:
            demo.create_dataset("actions", ROWS.shape, "f4", external=[(other, 0, ROWS.nbytes)])
    with pytest.raises(rollbook.DataError, match=r"actions is .* which rollbook does not follow"):
        rollbook.open_dataset(tmp_path / "demo.hdf5")


def test_an_hdf5_array_past_the_limit_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "demo.hdf5", "w") as file:
        file.create_dataset("data/demo_0/actions", (2**29, 4), "f4", chunks=(100, 4))
    with pytest.raises(rollbook.DataError, match="above the limit"):
        rollbook.open_dataset(tmp_path / "demo.hdf5").episode(0)


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        ([], "no episodes"),
        ([{"action": ROWS}], r"expected a rollbook\.Episode"),
        ([replace(EPISODE, reward=ROWS[:4, 0])], "episode 0 gave 4 rows of reward"),
        ([EPISODE, replace(EPISODE, action=ROWS[:, :1])], "episode 1: action"),
    ],
)
def test_episodes_that_do_not_fit_are_named_and_nothing_is_written(tmp_path, episodes, message):
    with pytest.raises(rollbook.RollbookError, match=message):
        rollbook.write_dataset(iter(episodes), tmp_path / "out")
    assert not (tmp_path / "out").exists()
