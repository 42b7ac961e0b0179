import io
import os
import subprocess
from functools import partial

import minari
import numpy as np
import PIL.Image
import pytest
import simplejpeg

import rollbook
from rollbook.data.formats.lerobot import files as lerobot_files
from rollbook.data.formats.rlds import writer
from tests.buffers import pusht_buffer
from tests.folders import REPOSITORY, array

pytestmark = pytest.mark.slow


@pytest.fixture
def read_back(tmp_path):
    def read_back(reader, *paths):
        environment = (
            ".venv-lerobot" if reader.endswith(("lerobot", "robomimic")) else ".venv-readers"
        )
        python = REPOSITORY / environment / "bin/python"
        assert python.exists(), "`make test-all` installs the readers"
        script = REPOSITORY / "tests/integration/readers/read_back.py"
        command = [python, script, reader, tmp_path / "read.npz", *paths]
        variables = os.environ | {"HF_HOME": str(tmp_path / "hub")}
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr[-3000:]
        return dict(np.load(tmp_path / "read.npz"))

    return read_back


def pillows_jpeg_error(frame):
    """What JPEG 95 loses by itself. TensorFlow's rough decoder may add one level."""
    file = io.BytesIO()
    PIL.Image.fromarray(frame).save(file, "JPEG", quality=95, subsampling=0)
    return np.abs(np.asarray(PIL.Image.open(file), int) - frame).mean()


def test_zarr_2_reads_every_array_of_the_store(dataset, read_back):
    read = read_back("read_zarr", dataset)
    assert str(read.pop("version")).startswith("2.18")
    assert read.pop("env_name") == "handle-press-v3"
    assert len(read) == len(list(dataset.rglob(".zarray")))
    for name, values in read.items():
        np.testing.assert_array_equal(values, array(dataset, name)[:], strict=True)


def test_tensorflow_datasets_reads_back_every_field(dataset, read_back, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 1000)
    rollbook.export_dataset(
        dataset, tmp_path / "rlds", "rlds", rollbook.ExportConfig(val_share=0.3)
    )
    read = read_back("read_tfds", tmp_path / "rlds", "handle_press_v3")
    for index, episode in enumerate(rollbook.Store(dataset).episodes()):
        got = {key[2:]: values for key, values in read.items() if key.startswith(f"{index}/")}
        text, steps = episode.instruction.encode(), np.arange(len(episode) + 1)
        expected = {
            "split": ["train", "val", "train"][index],
            "episode_id": index,
            "seed": episode.seed,
            "success": True,
            "has_final": True,
            "task": b"handle-press-v3",
            "rollbook_provenance": episode.provenance.as_text().encode(),
            "action": [*episode.action, episode.action[-1]],
            "expert_action": [*episode.expert_action, episode.expert_action[-1]],
            "reward": [*episode.reward, 0],
            "discount": steps < len(episode) - 1,
            "is_first": steps == 0,
            "is_last": steps == len(episode),
            "is_terminal": steps == len(episode),
            "language_instruction": [text] * len(steps),
            "observation/state": episode.observations["state"],
            "observation/proprio": episode.observations["proprio"],
            "observation/effector_target_translation": episode.observations["hand_target"],
            "observation/instruction": [list(text.ljust(512, b"\0"))] * len(steps),
        }
        for key, camera in {"rgb": "corner4", "rgb_gripperPOV": "gripperPOV"}.items():
            source = episode.frames[camera]
            error = np.abs(got.pop(f"observation/{key}").astype(int) - source).mean()
            assert error < np.mean([pillows_jpeg_error(frame) for frame in source]) + 1
        assert got.keys() == expected.keys()
        for key, values in expected.items():
            np.testing.assert_array_equal(got[key], values, err_msg=key)


def test_numpy_1_unpickles_a_replay_record(dataset, read_back, tmp_path):
    rollbook.export_dataset(dataset, tmp_path / "replay", "yarr")
    read, episode = (
        read_back("read_record", tmp_path / "replay/0.replay"),
        rollbook.Store(dataset).episode(0),
    )
    assert str(read["version"]).startswith("1.")
    assert read["lang_goal"].tolist() == [episode.instruction]
    np.testing.assert_array_equal(
        read["corner4_rgb"].transpose(1, 2, 0), episode.frames["corner4"][0]
    )


def test_the_legacy_loader_mixes_two_tasks(dataset, read_back, shared, tmp_path):
    rollbook.collect("reach-v3", tmp_path / "e", rollbook.CollectConfig(episodes=1))
    rollbook.render(tmp_path / "e", tmp_path / "d", rollbook.RenderConfig(size=(32, 48)))
    stores = [rollbook.Store(dataset), rollbook.Store(tmp_path / "d")]
    for store in stores:
        rollbook.export_dataset(
            store.path, tmp_path / "rlds", "rlds", rollbook.ExportConfig(val_share=0.3)
        )
    folders = sorted(tmp_path.glob("rlds/*/1.0.0"))
    script = shared / "legacy/rlds_loader.txt"
    read = read_back("read_with_legacy_loader", script, "32", "48", *folders)
    train = [stores[0].episode(0), stores[0].episode(2), stores[1].episode(0)]
    targets = np.concatenate([episode.observations["hand_target"] for episode in train])
    assert read["train_observation/image"].shape == (len(targets), 3, 32, 48, 3)
    assert read["train_observation/natural_language_embedding"].shape == (len(targets), 3, 512)
    assert read["action_lable/terminate_episode"][:, -1, 1].sum() == len(train)
    newest = read["action_lable/effector_target_translation"][:, -1]
    assert sorted(newest.tolist()) == sorted(targets.tolist())


def test_the_legacy_layout_gives_the_legacy_loaders_batches(
    dataset, read_back, shared, tmp_path, monkeypatch
):
    # TensorFlow decodes JPEG with a quicker, rougher DCT. With the same one, pixels must agree.
    monkeypatch.setattr(simplejpeg, "decode_jpeg", partial(simplejpeg.decode_jpeg, fastdct=True))
    rollbook.export_dataset(dataset, tmp_path, "rlds", rollbook.ExportConfig(val_share=0))
    folder, script = tmp_path / "handle_press_v3/1.0.0", shared / "legacy/rlds_loader.txt"
    theirs = read_back("read_with_legacy_loader", script, "45", "40", folder)
    options = {"sequence_length": 3, "size": (45, 40), "batch_size": 1000, "drop_last": False}
    config = rollbook.LoaderConfig(layout="legacy", shuffle=False, **options)
    (batch,) = rollbook.Loader(folder, config)
    ours = {f"{group}/{key}": v.numpy() for group in batch for key, v in batch[group].items()}
    del theirs["_seed"]  # the state of its crop, which it forgets to drop
    assert ours.keys() == theirs.keys()
    error = np.abs(ours.pop("train_observation/image") - theirs["train_observation/image"]) * 255
    assert error.max() < 0.01
    for key, values in ours.items():
        np.testing.assert_array_equal(values, theirs[key], strict=True)


def test_tensorflow_datasets_reads_a_converted_buffer(read_back, tmp_path):
    source = pusht_buffer(tmp_path / "push.zarr")
    rollbook.export_dataset(tmp_path / "push.zarr", tmp_path / "rlds")
    read = read_back("read_tfds", tmp_path / "rlds", "push")
    for ours, theirs in {"action": "action", "observation/keypoint": "keypoint"}.items():
        values = np.concatenate([read[f"{index}/{ours}"] for index in range(3)])
        np.testing.assert_array_equal(values, source[theirs], strict=True)


def test_tensorflow_datasets_and_minari_read_a_recorded_game(read_back, tmp_path):
    rollbook.train_dqn(tmp_path / "agent", rollbook.DqnConfig(steps=8, num_envs=1))
    rollbook.record(
        tmp_path / "agent",
        tmp_path / "games",
        rollbook.RecordConfig(episodes=1, epsilon=1, max_steps=20),
    )
    rollbook.export_dataset(tmp_path / "games", tmp_path / "rlds", name="games")
    read, game = (
        read_back("read_tfds", tmp_path / "rlds", "games"),
        rollbook.Store(tmp_path / "games").episode(0),
    )
    np.testing.assert_array_equal(read["0/action"][:-1], game.action, strict=True)
    np.testing.assert_array_equal(read["0/observation/ram"], game.observations["ram"], strict=True)
    assert read["0/observation/rgb"].shape == (21, 210, 160, 3)
    rollbook.export_dataset(tmp_path / "games", tmp_path / "minari", "minari")
    read = minari.MinariDataset(tmp_path / "minari/data")
    assert read[0].actions.tolist() == game.action[:, 0].tolist()
    assert all(action in read.action_space for action in read[0].actions)
    np.testing.assert_equal(read[0].observations, {**game.observations, **game.frames})
    assert read[0].truncations.tolist() == [False] * 19 + [True]


def test_lerobot_reads_back_two_merged_tasks(dataset, read_back, tmp_path, monkeypatch):
    monkeypatch.setattr(lerobot_files, "MAX_SECONDS", 1)  # so that there are several files
    monkeypatch.setattr(lerobot_files, "_GROUPS_PER_FILE", 1)
    monkeypatch.setattr(lerobot_files, "_GROUP_EPISODES", 2)
    rollbook.collect("reach-v3", tmp_path / "e", rollbook.CollectConfig(episodes=1))
    rollbook.render(tmp_path / "e", tmp_path / "d", rollbook.RenderConfig(size=(32, 48)))
    rollbook.export_dataset([dataset, tmp_path / "d"], tmp_path / "out", "lerobot")
    assert len(list(tmp_path.glob("out/videos/*corner4/*/*.mp4"))) > 1
    read = read_back("read_lerobot", tmp_path / "out")
    episodes = [e for path in (dataset, tmp_path / "d") for e in rollbook.Store(path).episodes()]
    expected = {
        "action": [e.action for e in episodes],
        "next.reward": [e.reward for e in episodes],
        "next.success": [e.terminal[1:] for e in episodes],
        "observation.state": [e.observations["state"][:-1, :4] for e in episodes],
        "privileged.state": [e.observations["state"][:-1] for e in episodes],
        "task": [[e.instruction] * len(e) for e in episodes],
        "episode_index": [[index] * len(e) for index, e in enumerate(episodes)],
    }
    for key, parts in expected.items():
        np.testing.assert_array_equal(read[key], np.concatenate(parts), err_msg=key)
    np.testing.assert_allclose(read["stats/action/q99"], np.quantile(read["action"], 0.99, axis=0))
    for camera in ("corner4", "gripperPOV"):
        frames = np.concatenate([e.frames[camera][:-1] for e in episodes])
        error = read[f"observation.images.{camera}"].transpose(0, 2, 3, 1) * 255 - frames
        assert np.abs(error).mean(axis=(1, 2, 3)).max() < 10  # colour has half of 32x48 pixels
        mean = read[f"stats/observation.images.{camera}/mean"].ravel()
        np.testing.assert_allclose(mean, frames.mean(axis=(0, 1, 2)) / 255)


def test_lerobot_reads_the_videos_that_were_drawn(episodes, read_back, tmp_path):
    rollbook.render(episodes, tmp_path / "d", rollbook.RenderConfig(size=(32, 48), frames="video"))
    rollbook.export_dataset(tmp_path / "d", tmp_path / "out", "lerobot")
    read = read_back("read_lerobot", tmp_path / "out")
    stored = rollbook.Store(tmp_path / "d").episodes()
    frames = np.concatenate([episode.frames["gripperPOV"][:-1] for episode in stored])
    error = read["observation.images.gripperPOV"].transpose(0, 2, 3, 1) * 255 - frames
    assert np.abs(error).max() < 0.01
    mean = read["stats/observation.images.gripperPOV/mean"].ravel()
    np.testing.assert_allclose(mean, frames.mean(axis=(0, 1, 2)) / 255, atol=0.01)


def test_we_read_what_tensorflow_datasets_wrote(read_back, tmp_path):
    written = read_back("write_tfds", tmp_path / "tfds")
    dataset = rollbook.open_dataset(tmp_path / "tfds")
    assert dataset.splits == ["train"] * 3 + ["test"] * 2
    assert not dataset.left_out
    for episode in dataset.episodes():
        number = episode.instruction.removeprefix("go ")
        np.testing.assert_array_equal(episode.action, written[f"{number}/action"])
        depth = written[f"{number}/image"][..., :1].astype(np.uint16)
        np.testing.assert_array_equal(episode.observations["depth"], depth, strict=True)
        np.testing.assert_array_equal(episode.frames["top"], written[f"{number}/image"])
        np.testing.assert_array_equal(
            episode.observations["robot_state"], written[f"{number}/state"]
        )
    assert rollbook.validate(tmp_path / "tfds").ok
    batch = next(iter(rollbook.Loader(tmp_path / "tfds", rollbook.LoaderConfig(batch_size=15))))
    assert set(batch["instruction"]) == {"go 0", "go 1", "go 2"}
    assert batch["images"][0].shape == (15, 1, 64, 96, 3)


def test_we_read_what_lerobot_wrote(read_back, tmp_path):
    written = read_back("write_lerobot", tmp_path / "lerobot")
    dataset = rollbook.open_dataset(tmp_path / "lerobot")
    assert (len(dataset), dataset.fps) == (5, 15)
    for number, episode in enumerate(dataset.episodes()):
        images = written[f"{number}/image"]
        assert episode.instruction == f"go {number}"
        np.testing.assert_array_equal(episode.action, written[f"{number}/action"])
        np.testing.assert_array_equal(episode.frames["side"], images)
        assert np.abs(episode.frames["top"].astype(int) - images).mean() < 4
        assert np.abs(dataset.frames(number, "top", 3, 4).astype(int) - images[3]).mean() < 4
    assert rollbook.validate(tmp_path / "lerobot").ok


@pytest.fixture
def odd_episodes():
    """Keys, types and shapes that the readers' own examples do not have."""
    rng = np.random.default_rng(0)
    return [
        rollbook.Episode(
            {
                "arm.joints": rng.random((steps, 2, 3)),
                "力": rng.integers(9, size=steps, dtype="i2"),
            },
            rng.random((steps, 2), np.float32),
            has_final=False,
            reward=np.arange(steps, dtype=np.float32),
            extras={"note": np.array(["ä"] * steps, object)},
            instruction="öffne",
        )
        for steps in (3, 5)
    ]


def test_the_real_readers_take_odd_fields(odd_episodes, read_back, tmp_path):
    for name in ("rlds", "lerobot", "zarr"):
        rollbook.write_dataset(odd_episodes, tmp_path / name, name, name="odd", fps=12.5)
    tfds = read_back("read_tfds", tmp_path / "rlds", "odd")
    lerobot = read_back("read_lerobot", tmp_path / "lerobot")
    zarr = read_back("read_zarr", tmp_path / "zarr")
    for key in ("arm.joints", "力"):
        values = np.concatenate([each.observations[key] for each in odd_episodes])
        found = np.concatenate([tfds[f"{index}/observation/{key}"] for index in range(2)])
        np.testing.assert_array_equal(found, values, strict=True)
        np.testing.assert_array_equal(zarr[f"data/{key}"], values, strict=True)
        np.testing.assert_allclose(lerobot[f"observation.{key}"], values, rtol=1e-6)
    assert tfds["1/reward"].tolist() == [0, 1, 2, 3, 4]
    assert set(lerobot["note"]) == set(zarr["data/note"]) == {tfds["0/note"][0].decode()} == {"ä"}
    assert (lerobot["fps"], set(lerobot["task"])) == (12.5, {"öffne"})


def test_robomimic_reads_back_the_training_split(dataset, read_back, tmp_path):
    rollbook.export_dataset(dataset, tmp_path / "out", "hdf5", rollbook.ExportConfig(val_share=0.3))
    read = read_back("read_robomimic", tmp_path / "out/demo.hdf5", "state", "corner4")
    train = [rollbook.Store(dataset).episode(index) for index in (0, 2)]
    expected = {
        "actions": [each.action for each in train],
        "rewards": [each.reward for each in train],
        "obs/state": [each.observations["state"][:-1] for each in train],
        "next_obs/state": [each.observations["state"][1:] for each in train],
        "obs/corner4": [each.frames["corner4"][:-1] for each in train],
    }
    for key, parts in expected.items():
        np.testing.assert_array_equal(read[key], np.concatenate(parts), err_msg=key)
    assert (read["env_name"], read["dones"].sum()) == ("handle-press-v3", 2)


def test_minari_reads_back_every_episode(dataset, tmp_path):
    rollbook.export_dataset(dataset, tmp_path / "out", "minari")
    read = minari.MinariDataset(tmp_path / "out/data")
    for found, episode in zip(read, rollbook.Store(dataset).episodes(), strict=True):
        np.testing.assert_equal(found.observations, {**episode.observations, **episode.frames})
        np.testing.assert_array_equal(found.actions, episode.action, strict=True)
        np.testing.assert_array_equal(found.rewards, episode.reward)
        assert found.terminations.tolist() == episode.terminal[1:].tolist()
        assert found.actions[0] in read.action_space
