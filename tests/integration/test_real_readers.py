import subprocess

import numpy as np
import pytest

import rollbook
from rollbook.formats.rlds import writer
from tests.folders import REPOSITORY, array

pytestmark = pytest.mark.slow


@pytest.fixture
def read_back(tmp_path):
    python = REPOSITORY / ".venv-readers/bin/python"
    assert python.exists(), "`make test-all` installs the readers"

    def read_back(reader, *paths):
        script = REPOSITORY / "tests/integration/readers/read_back.py"
        command = [python, script, reader, tmp_path / "read.npz", *paths]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr[-3000:]
        return dict(np.load(tmp_path / "read.npz"))

    return read_back


def test_zarr_2_reads_every_array_of_the_store(dataset, read_back):
    read = read_back("read_zarr", dataset)
    assert str(read.pop("version")).startswith("2.18")
    assert read.pop("env_name") == "handle-press-v3"
    assert len(read) == len(list(dataset.rglob(".zarray")))
    for name, values in read.items():
        np.testing.assert_array_equal(values, array(dataset, name)[:], strict=True)


def test_tensorflow_datasets_reads_back_every_field(dataset, read_back, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 1000)
    rollbook.export_rlds(dataset, tmp_path / "rlds", rollbook.ExportConfig(val_share=0.3))
    read = read_back("read_tfds", tmp_path / "rlds", "handle_press_v3")
    for index, episode in enumerate(rollbook.Store(dataset).episodes()):
        got = {key[2:]: values for key, values in read.items() if key.startswith(f"{index}/")}
        text, steps = episode.instruction.encode(), np.arange(len(episode) + 1)
        expected = {
            "split": ["train", "val", "train"][index],
            "episode_id": index,
            "seed": episode.seed,
            "success": True,
            "task": b"handle-press-v3",
            "action": [*episode.action, [0] * 4],
            "expert_action": [*episode.expert_action, [0] * 4],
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
            error = got.pop(f"observation/{key}").astype(int) - episode.frames[camera]
            assert np.abs(error).mean() < 3
        assert got.keys() == expected.keys()
        for key, values in expected.items():
            np.testing.assert_array_equal(got[key], values, err_msg=key)


def test_the_legacy_loader_mixes_two_tasks(dataset, read_back, shared, tmp_path):
    rollbook.collect("reach-v3", tmp_path / "e", rollbook.CollectConfig(episodes=1))
    rollbook.render(tmp_path / "e", tmp_path / "d", rollbook.RenderConfig(size=(32, 48)))
    stores = [rollbook.Store(dataset), rollbook.Store(tmp_path / "d")]
    for store in stores:
        rollbook.export_rlds(store.path, tmp_path / "rlds", rollbook.ExportConfig(val_share=0.3))
    folders = sorted(tmp_path.glob("rlds/*/1.0.0"))
    read = read_back("read_with_legacy_loader", shared / "legacy/rlds_loader.txt", *folders)
    train = [stores[0].episode(0), stores[0].episode(2), stores[1].episode(0)]
    targets = np.concatenate([episode.observations["hand_target"] for episode in train])
    assert read["train_observation/image"].shape == (len(targets), 3, 32, 48, 3)
    assert read["train_observation/natural_language_embedding"].shape == (len(targets), 3, 512)
    assert read["action_lable/terminate_episode"][:, -1, 1].sum() == len(train)
    newest = read["action_lable/effector_target_translation"][:, -1]
    assert sorted(newest.tolist()) == sorted(targets.tolist())
