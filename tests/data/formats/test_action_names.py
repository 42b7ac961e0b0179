"""An observation is never taken for the action or the reward, whatever it is called."""

import h5py
import numpy as np
import pytest

import rollbook

ACTION = np.arange(1, 13, dtype=np.float32).reshape(6, 2)
PREVIOUS = np.vstack([np.zeros((1, 2), np.float32), ACTION[:-1]])


def write_demo(path, **arrays):
    with h5py.File(path, "w") as file:
        for key, rows in arrays.items():
            file[f"data/demo_0/{key}"] = rows
    return path


@pytest.mark.parametrize("name", ["action", "actions", "action/arm", "reward"])
@pytest.mark.parametrize("fields", [None, "action=actions"])
def test_the_previous_action_stays_an_observation(tmp_path, name, fields):
    path = write_demo(tmp_path / "a.hdf5", actions=ACTION, **{f"obs/{name}": PREVIOUS})
    episode = rollbook.open_dataset(path, fields).episode(0)
    assert np.array_equal(episode.action, ACTION)
    assert episode.reward is None
    assert [rows.tolist() for rows in episode.observations.values()] == [PREVIOUS.tolist()]


def test_an_observed_action_is_the_action_only_on_request(tmp_path):
    path = write_demo(tmp_path / "a.hdf5", **{"obs/actions": PREVIOUS})
    assert rollbook.open_dataset(path).episode(0).action.size == 0
    assert np.array_equal(rollbook.open_dataset(path, "action=actions").episode(0).action, PREVIOUS)


@pytest.mark.parametrize("format", ["hdf5", "lerobot", "rlds", "minari"])
@pytest.mark.parametrize("has_notes", [True, False])
def test_an_export_keeps_the_two_apart(tmp_path, format, has_notes):
    episode = rollbook.Episode({"actions": PREVIOUS}, ACTION, has_final=False)
    rollbook.write_dataset([episode], tmp_path / "out", format, fps=10)
    if not has_notes:
        for notes in (tmp_path / "out").rglob("rollbook.json"):
            notes.unlink()
    read = rollbook.open_dataset(tmp_path / "out").episode(0)
    assert np.array_equal(read.action, ACTION)
    assert np.array_equal(read.observations["actions"][:6], PREVIOUS)
