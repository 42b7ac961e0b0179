"""Each program's HDF5 layout is read as that program means it."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pytest

import rollbook
from rollbook.core import lazy
from tests.comparing import assert_kept, convert
from tests.data.formats import hdf5_files as made
from tests.data.formats.hdf5_files import LENGTHS, numbers, pictures

WRITERS = [
    *(made.libero, made.robosuite, made.aloha, made.mobile_aloha, made.robotwin),
    *(made.maniskill, made.d4rl, made.d3rlpy),
]


def episodes_of(path, fields=None):
    return list(rollbook.open_dataset(path, fields).episodes())


def errors_of(path):
    return [(f.check, f.episode, f.message) for f in rollbook.validate(path).findings]


def is_like(frames, wanted):
    return frames.shape == wanted.shape and np.abs(frames.astype(int) - wanted).mean() < 8


@pytest.mark.parametrize("writer", WRITERS)
def test_actions_and_upright_pictures_are_read_in_order(tmp_path, writer):
    path = writer(tmp_path)
    episodes = episodes_of(path)
    assert [len(each) for each in episodes] == [*LENGTHS] * (1 + (writer is made.libero))
    for number, episode in enumerate(episodes):
        np.testing.assert_array_equal(episode.action, numbers(number, len(episode), 7))
        assert len(episode.frames) == (writer not in (made.robosuite, made.d4rl))
        assert all(is_like(frames, pictures(episode.rows)) for frames in episode.frames.values())
    assert rollbook.inspect(path)["left_out"] == errors_of(path) == []


@pytest.mark.parametrize(
    ("writer", "format"),
    [*zip(WRITERS, ["hdf5", "zarr", "minari", "rlds"] * 2, strict=True), (made.robotwin, "minari")],
)
def test_a_conversion_keeps_what_was_read(tmp_path, writer, format):
    path = writer(tmp_path / "source")
    copy, left_out = convert(path, tmp_path, format)
    assert left_out == []
    assert_kept(rollbook.open_dataset(path), copy)


def test_a_libero_suite_keeps_each_file_s_task(tmp_path):
    dataset = rollbook.open_dataset(made.libero(tmp_path))
    assert (dataset.fps, dataset.robot_type, dataset.task) == (20, "Panda", "")
    last = dataset.episode(5)
    assert (last.instruction, last.task) == ("close the drawer", "Kitchen1")
    assert last.metadata["file"] == "task_1_demo.hdf5"
    np.testing.assert_array_equal(last.observations["front_depth"], pictures(7)[..., :1])


def test_raw_demonstrations_are_observed_through_the_simulator_s_states(tmp_path):
    dataset = rollbook.open_dataset(made.robosuite(tmp_path / "robosuite"))
    assert (dataset.task, dataset.fps, dataset.robot_type) == ("Lift", 20, "Panda")
    assert list(dataset.episode(0).observations) == ["states"]
    (episode, *_) = episodes_of(made.maniskill(tmp_path / "maniskill", replayed=False))
    assert episode.observations["env_states/actors/cube"].shape == (7, 13)


def test_maniskill_s_labels_come_from_the_file_beside(tmp_path):
    labels = [
        (e.task, e.seed, e.success, e.truncated) for e in episodes_of(made.maniskill(tmp_path))
    ]
    assert labels == [("PickCube-v1", 40 + n, n != 1, n == 1) for n in range(3)]


def test_an_action_means_what_its_controller_makes_of_it(tmp_path):
    def meaning(path):
        return rollbook.open_dataset(path).features["action"].meaning

    for writer in (made.libero, made.maniskill):
        assert meaning(writer(tmp_path / writer.__name__)) == ("change",) * 6 + ("other",)
    assert meaning(made.robotwin(tmp_path / "robotwin")) == ("place",) * 7
    with h5py.File(path := tmp_path / "libero/task_0_demo.hdf5", "r+") as file:
        file["data/demo_0/actions"][:, 3] = np.pi  # an absolute rotation, whatever the file states
    assert meaning(path) is None


def test_robotwin_s_instruction_is_the_first_seen_one(tmp_path):
    for path in (made.robotwin(tmp_path), tmp_path / "data"):
        assert [each.instruction for each in episodes_of(path)] == [
            f"lift cup {n}" for n in range(3)
        ]


def test_an_action_can_be_taken_from_the_next_row(tmp_path):
    episode = episodes_of(made.robotwin(tmp_path), "action_row=next")[0]
    np.testing.assert_array_equal(episode.action, numbers(0, 6, 7)[1:])
    np.testing.assert_array_equal(episode.observations["endpose/left_endpose"], numbers(0, 6))
    assert episode.has_final
    assert is_like(episode.frames["head_camera/rgb"], pictures(6))


def test_the_order_of_channels_can_be_stated(tmp_path):
    frames = episodes_of(made.mobile_aloha(tmp_path), "channels=rgb")[0].frames["top"]
    assert is_like(frames, pictures(6)[..., ::-1])


@pytest.mark.parametrize(
    "flags",
    [
        ("terminals", "timeouts"),
        ("terminals", "episode_terminals"),
        ("terminals",),
        ("dones", "timeouts"),
    ],
)
def test_flat_arrays_are_cut_where_episodes_end(tmp_path, flags):
    episodes = episodes_of(made.d4rl(tmp_path, flags))
    assert [(len(e), e.truncated) for e in episodes] == [(6, False), (9, True), (7, True)]
    np.testing.assert_array_equal(episodes[1].observations["state"], numbers(1, 10))


@pytest.mark.parametrize(
    ("stated", "fields"),
    [
        ({"ep_meta": json.dumps({"lang": "pour"})}, None),
        ({"language_instruction": np.bytes_("pour")}, None),
        ({"goal": "pour", "lang": "wrong"}, "instruction=goal"),
        ({"about": json.dumps({"goal": "pour"})}, "instruction=about.goal"),
    ],
)
def test_an_instruction_is_found_in_an_attribute(tmp_path, stated, fields):
    path = made.robomimic(tmp_path / "a.hdf5", attributes={"data/demo_0": stated})
    assert [each.instruction for each in episodes_of(path, fields)] == ["pour", "", ""]


@pytest.mark.parametrize("has_final", [False, True])
def test_depth_in_png_files_keeps_its_millimetres(tmp_path, has_final):
    def depth(steps):
        return pictures(steps + 1)[..., :1].astype(np.uint16) * 250

    def more(_, steps):
        files = np.array(made.opencv_files(depth(steps), ".png"))
        later = {"next_obs/range": files[1:]} if has_final else {}
        return {"obs/joints": None, "obs/range": files[:-1]} | later

    dataset = rollbook.open_dataset(made.robomimic(tmp_path / "a.hdf5", more))
    assert (dataset.cameras, dataset.features["range"].kind) == ((), "depth")
    wanted = depth(9)[: 9 + has_final]
    np.testing.assert_array_equal(dataset.episode(1).observations["range"], wanted, strict=True)
    np.testing.assert_array_equal(dataset.rows(1, "range", 7, 20), wanted[7:], strict=True)


@pytest.mark.parametrize(
    ("name", "alpha", "cameras", "losses"),
    [
        ("wrist", 255, ("wrist",), []),
        ("wrist_rgba", 128, ("wrist_rgba",), ["the alpha channel of wrist_rgba"]),
        ("frames", 128, (), []),  # a stack of four grey frames
    ],
)
def test_four_channels_are_a_camera_if_the_fourth_is_alpha(tmp_path, name, alpha, cameras, losses):
    def more(_, steps):
        return {f"obs/{name}": np.insert(pictures(steps), 3, alpha, axis=3)}

    dataset = rollbook.open_dataset(made.robomimic(tmp_path / "a.hdf5", more))
    assert (dataset.cameras, dataset.losses) == (cameras, losses)
    assert all(np.array_equal(each, pictures(6)) for each in dataset.episode(0).frames.values())


@pytest.mark.parametrize("surplus", [-2, 1, 5])
@pytest.mark.parametrize("faulty", [(0,), (2,), (0, 1, 2)])
def test_states_of_another_length_are_found(tmp_path, surplus, faulty):
    def more(episode, steps):
        return {"states": numbers(episode, steps + surplus * (episode in faulty))}

    errors = errors_of(made.robomimic(tmp_path / "a.hdf5", more))
    assert [episode for _, episode, _ in errors] == list(faulty)
    for _, episode, message in errors:
        assert f"states has {LENGTHS[episode] + surplus} rows for {LENGTHS[episode]}" in message


def test_observations_that_fit_no_action_are_refused(tmp_path):
    path = made.robomimic(
        tmp_path / "a.hdf5", lambda n, steps: {"obs/joints": numbers(n, steps + 3)}
    )
    with pytest.raises(rollbook.DataError, match="obs/joints has 9 rows for 6 steps"):
        rollbook.open_dataset(path)


def test_a_next_observation_that_stops_following_is_refused(tmp_path):
    def more(episode, steps):
        rows = numbers(episode, steps + 1)
        return {"obs/joints": rows[:-1], "next_obs/joints": rows[1:] + (episode == 2)}

    ((check, episode, message),) = errors_of(made.robomimic(tmp_path / "a.hdf5", more))
    assert (check, episode) == ("structure", 2)
    assert "next_obs/joints is not obs/joints a step later" in message


@pytest.mark.parametrize("prefix", ["", "better_"])
def test_an_episode_in_two_splits_is_found(tmp_path, prefix):
    masks = {f"{prefix}train": ["demo_0", "demo_1"], f"{prefix}valid": ["demo_1", "demo_2"]}
    message = f"demo_1 is in two splits, mask/{prefix}train and mask/{prefix}valid"
    assert errors_of(made.robomimic(tmp_path / "a.hdf5", masks=masks)) == [
        ("split_leak", 1, message)
    ]


def test_an_array_that_only_happens_to_fit_the_first_episode_is_no_field(tmp_path):
    path = made.robomimic(tmp_path / "a.hdf5", lambda *_: {"gains": np.arange(6.0)})
    assert [each.metadata["gains"].tolist() for each in episodes_of(path)] == [[*range(6)]] * 3


@pytest.mark.parametrize("odd", [1, 11])
def test_a_log_that_mostly_has_a_row_for_each_step_spoils_no_episode(tmp_path, odd):
    arrays = {}
    for number in range(12):
        arrays[f"data/demo_{number}/actions"] = numbers(number, 5)
        arrays[f"data/demo_{number}/teleop/commands"] = numbers(number, 3 if number == odd else 5)
    path = made.write(tmp_path / "a.hdf5", arrays)
    np.testing.assert_array_equal(
        episodes_of(path)[odd].metadata["teleop/commands"], numbers(odd, 3)
    )
    assert rollbook.validate(path).ok


def test_an_interrupted_recording_is_named_and_the_rest_repaired(tmp_path):
    folder = made.aloha(tmp_path / "recording")
    (folder / "episode_11.hdf5").write_bytes((folder / "episode_1.hdf5").read_bytes()[:3000])
    with pytest.raises(rollbook.DataError, match=r"episode_11\.hdf5.*truncated"):
        rollbook.open_dataset(folder)
    assert rollbook.repair(folder, tmp_path / "mended").summary["kept"] == [0, 1, 2]


def test_different_datasets_in_one_folder_are_not_joined(tmp_path):
    made.robomimic(tmp_path / "low_dim.hdf5")
    made.robomimic(tmp_path / "image.hdf5", lambda _, steps: {"obs/top": pictures(steps)})
    with pytest.raises(rollbook.UsageError, match=r"name one, such as .*image\.hdf5"):
        rollbook.open_dataset(tmp_path)


def test_an_unknown_layout_is_refused_with_its_content(tmp_path):
    with pytest.raises(rollbook.DataError, match=r"\['weights'\], which is none of the layouts"):
        rollbook.open_dataset(made.write(tmp_path / "model.h5", {"weights": np.ones(3)}))


@pytest.mark.parametrize("options", [{"mode": "r"}, {"mode": "r+"}, {"locking": False}])
def test_h5py_can_hold_the_same_file(tmp_path, options):
    path = made.robomimic(tmp_path / "a.hdf5")
    dataset = rollbook.open_dataset(path)
    with h5py.File(path, **options) as file:
        for each in (dataset, rollbook.open_dataset(path)):
            np.testing.assert_array_equal(each.episode(1).action, file["data/demo_1/actions"])


def test_a_program_ends_cleanly_while_a_thread_holds_a_dataset(tmp_path):
    script = (
        "import sys, threading, rollbook\n"
        "dataset = rollbook.open_dataset(sys.argv[1])\n"
        "threading.Thread(target=lambda _: threading.Event().wait(), args=[dataset], daemon=True)"
        ".start()"
    )
    assert subprocess.run([sys.executable, "-c", script, made.aloha(tmp_path)]).returncode == 0


@pytest.mark.parametrize("format", ["hdf5", "minari", "zarr"])
def test_long_pictures_and_depth_pass_through_in_pieces(tmp_path, monkeypatch, format):
    frames = np.random.default_rng(0).integers(256, size=(101, 16, 24, 3), dtype=np.uint8)
    depth = frames[..., 0].astype(np.float32)
    episode = rollbook.Episode({"depth": depth}, numbers(0, 100), {"top": frames})
    rollbook.write_dataset([episode], tmp_path / "source", format)
    monkeypatch.setattr(lazy, "PIECE_BYTES", 7 * depth[0].nbytes)
    assert lazy.is_lazy(
        rollbook.open_dataset(tmp_path / "source").lazy_episode(0).observations["depth"]
    )
    copy, _ = convert(tmp_path / "source", tmp_path, format)
    np.testing.assert_array_equal(copy.episode(0).observations["depth"], depth)
    np.testing.assert_array_equal(copy.episode(0).frames["top"], frames)
    np.testing.assert_array_equal(copy.rows(0, "depth", 98, 101), depth[98:])
