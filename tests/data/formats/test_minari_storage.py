"""Datasets that Minari itself wrote, in each of its storages, and Minari reading our copy."""

import json

import h5py
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

import rollbook

STEPS = 4
ACTIONS = spaces.Tuple([*(spaces.Box(-n, n, (1,)) for n in range(1, 12)), spaces.Discrete(3)])
OBSERVATIONS = spaces.Dict(
    {
        "arm": spaces.Tuple([spaces.Box(-2, 2, (2, 3)), spaces.MultiDiscrete([3, 4])]),
        "direction": spaces.Discrete(4),
        "image": spaces.Box(0, 255, (32, 40, 3), np.uint8),
        "mission": spaces.Text(20, charset="abcdefghijklmnopqrstuvwxyz "),
    }
)


def sampled(space, rows):
    if isinstance(space, spaces.Dict):
        return {key: sampled(part, rows) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(sampled(part, rows) for part in space)
    if isinstance(space, spaces.Text):
        return ["go to the door"] * rows
    return np.stack([space.sample() for _ in range(rows)])


def write_minari(folder, storage="hdf5", actions=ACTIONS, observations=OBSERVATIONS):
    """Two episodes, of which the first reports success at one step in its middle."""
    actions.seed(0), observations.seed(0)
    is_last = np.arange(STEPS) == STEPS - 1
    episodes = [
        EpisodeBuffer(
            seed=7 + number,
            observations=sampled(observations, STEPS + 1),
            actions=sampled(actions, STEPS),
            rewards=[1.0] * STEPS,
            terminations=list(is_last & (number == 0)),
            truncations=list(is_last & (number == 1)),
            infos={"success": [step == 2 and number == 0 for step in range(STEPS + 1)]},
        )
        for number in range(2)
    ]
    folder.mkdir()
    stored = MinariStorage.new(folder / "data", observations, actions, data_format=storage)
    stored.update_episodes(episodes)
    stored.update_metadata({"dataset_id": "toy-v0", "minari_version": minari.__version__})
    return minari.MinariDataset(folder / "data")


@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
def test_each_storage_reads_as_in_minari(tmp_path, storage):
    theirs, ours = write_minari(tmp_path / "toy", storage), rollbook.open_dataset(tmp_path / "toy")
    assert ours.features["action"].high == (*range(1, 12), 2)
    for stored, episode in zip(theirs, ours.episodes(), strict=True):
        np.testing.assert_array_equal(episode.action, np.column_stack(stored.actions))
        for name, rows in zip(
            ("arm/_index_0", "arm/_index_1"), stored.observations["arm"], strict=True
        ):
            np.testing.assert_array_equal(episode.observations[name], rows, strict=True)
        assert np.abs(episode.frames["image"] - stored.observations["image"].astype(int)).mean() < 2
        labels = (episode.instruction, episode.seed, episode.success, episode.truncated)
        assert labels == ("go to the door", 7 + stored.id, stored.id == 0, stored.id == 1)


@pytest.mark.parametrize("detour", [[], ["zarr"]])
@pytest.mark.parametrize(
    ("actions", "observations"),
    [
        (ACTIONS, OBSERVATIONS),
        (spaces.Discrete(5, start=-2), spaces.Box(-1, np.arange(1.0, 4, dtype=np.float32))),
        (spaces.Dict({"grip": spaces.MultiBinary(2)}), spaces.Tuple([spaces.Discrete(9)] * 11)),
    ],
)
def test_an_export_keeps_the_spaces(tmp_path, actions, observations, detour):
    source, path = write_minari(tmp_path / "toy", "hdf5", actions, observations), tmp_path / "toy"
    for format in (*detour, "minari"):
        rollbook.export_dataset(path, path := tmp_path / format, format)
    copy = minari.MinariDataset(path / "data")
    assert (copy.action_space, copy.observation_space) == (actions, observations)
    np.testing.assert_equal(copy[1].actions, source[1].actions)
    if not detour:  # which decodes the JPEG pictures with another library
        np.testing.assert_equal(copy[1].observations, source[1].observations)
    first, second = (rollbook.open_dataset(each).episode(1) for each in (tmp_path / "toy", path))
    np.testing.assert_array_equal(second.action, first.action, strict=True)


def test_spaces_that_no_longer_hold_are_not_kept(tmp_path):
    write_minari(tmp_path / "toy", "hdf5", ACTIONS, spaces.Box(-1, 1, (3,)))
    dataset = rollbook.open_dataset(tmp_path / "toy")
    changed = [
        rollbook.Episode(
            {"state": each.observations["state"] + 5}, each.action * 2, extras=each.extras
        )
        for each in dataset.episodes()
    ]
    rollbook.write_dataset(changed, tmp_path / "out", "minari", metadata=dataset.metadata)
    copy = minari.MinariDataset(tmp_path / "out/data")
    np.testing.assert_array_equal(copy[0].actions, changed[0].action)
    assert copy[0].observations[0] in copy.observation_space


@pytest.mark.parametrize("named", [".", "data", "data/main_data.hdf5"])
def test_older_versions_keep_their_metadata_in_the_file(tmp_path, named):
    actions = write_minari(tmp_path / "toy")[0].actions
    metadata = json.loads((file := tmp_path / "toy/data/metadata.json").read_text())
    file.unlink()
    with h5py.File(tmp_path / "toy/data/main_data.hdf5", "r+") as data:
        data.attrs.update(metadata | {"env_spec": json.dumps({"id": "Door-v1"})})
        data["episode_0"].attrs["seed"] = "None"
    dataset = rollbook.open_dataset(tmp_path / "toy" / named)
    episode = dataset.episode(0)
    assert (dataset.name, dataset.task, episode.seed) == ("toy", "Door-v1", None)
    np.testing.assert_array_equal(episode.action, np.column_stack(actions))
