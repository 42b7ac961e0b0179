"""What a program that trains on an export gets, when nobody has set an option."""

import dataclasses
import json

import h5py
import numpy as np
import pandas as pd
import pytest

import rollbook
from tests.comparing import convert


def test_lerobot_policies_get_only_what_the_robot_knows(dataset, exports):
    store, folder = rollbook.Store(dataset), exports["lerobot"]
    state = np.concatenate([episode.observations["state"][:-1] for episode in store.episodes(())])
    table = pd.read_parquet(folder / "data")
    np.testing.assert_array_equal(np.stack(table["observation.state"]), state[:, :4])
    np.testing.assert_array_equal(np.stack(table["privileged.state"]), state)
    observed = {key.removeprefix("observation.") for key in table if key.startswith("observation")}
    assert observed == {"state", "proprio", "hand_target"}
    statistics = json.loads((folder / "meta/stats.json").read_text())["observation.state"]
    np.testing.assert_allclose(statistics["mean"], state[:, :4].mean(axis=0), atol=1e-6)
    copy = rollbook.open_dataset(folder)
    np.testing.assert_array_equal(
        np.concatenate([episode.observations["state"] for episode in copy.episodes(())]), state
    )
    assert copy.features["state"] == store.features["state"]


def test_privileged_dimensions_are_exposed_on_request(episodes, tmp_path):
    config = rollbook.ExportConfig(expose_privileged=True)
    rollbook.export_dataset(episodes, tmp_path / "out", "lerobot", config)
    table = pd.read_parquet(tmp_path / "out/data")
    assert np.stack(table["observation.state"]).shape[1] == 39
    assert "privileged.state" not in table


def test_a_feature_names_its_own_privileged_dimensions(tmp_path):
    state = np.random.default_rng(0).random((5, 3), np.float32)
    feature = rollbook.Feature("vector", np.float32, (3,), names=("x", "cube", "y"), privileged=[1])
    episode = rollbook.Episode({"state": state}, state[:, :1])
    rollbook.write_dataset([episode], tmp_path / "out", "lerobot", features={"state": feature})
    info = json.loads((tmp_path / "out/meta/info.json").read_text())
    assert info["features"]["observation.state"]["names"] == ["x", "y"]
    table = pd.read_parquet(tmp_path / "out/data")
    np.testing.assert_array_equal(np.stack(table["observation.state"]), state[:, [0, 2]])


@pytest.mark.parametrize("consumer", ["lerobot", "octo", "robomimic", "diffusion_policy"])
def test_a_consumer_gets_successes_with_the_experts_actions(dataset, tmp_path, consumer):
    first, noisy, last = rollbook.Store(dataset).episodes()
    assert not np.array_equal(noisy.action, noisy.expert_action)
    episodes = [dataclasses.replace(first, success=False), noisy, last]
    episodes = [dataclasses.replace(e, frames={"corner2": e.frames["corner4"]}) for e in episodes]
    rollbook.write_dataset(episodes, tmp_path / "mixed")
    copy, left_out = convert(tmp_path / "mixed", tmp_path, "zarr", consumer=consumer)
    for found, expected in zip(copy.episodes(()), (noisy, last), strict=True):
        np.testing.assert_array_equal(found.action, expected.expert_action)
    assert {"1 failed episode", "the executed actions"} <= set(left_out)


def test_a_consumers_state_leaves_out_robomimics_objects(tmp_path):
    rng = np.random.default_rng(0)
    hand, things = rng.random((2, 6, 3))
    with h5py.File(tmp_path / "demo.hdf5", "w") as file:
        for key, rows in {"obs/eef_pos": hand, "obs/object": things, "actions": hand}.items():
            file[f"data/demo_0/{key}"] = rows
    rollbook.export_dataset(tmp_path / "demo.hdf5", tmp_path / "out", consumer="lerobot")
    table = pd.read_parquet(tmp_path / "out/data")
    np.testing.assert_array_equal(np.stack(table["observation.state"]), hand)
    np.testing.assert_array_equal(np.stack(table["observation.environment_state"]), things)


def test_a_consumer_refuses_data_without_a_success(episodes, tmp_path):
    failure = dataclasses.replace(rollbook.Store(episodes).episode(0), success=False)
    rollbook.write_dataset([failure], tmp_path / "failed")
    with pytest.raises(rollbook.DataError, match="has only failed episodes"):
        convert(tmp_path / "failed", tmp_path, "hdf5", consumer="robomimic")


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_statistics_leave_out_values_that_are_not_finite(tmp_path, fault):
    rng = np.random.default_rng(0)
    state, depth = rng.random((2, 20, 2)), rng.random((2, 20, 20, 20))
    state[0, 3, 1] = depth[0, 3, 1, 1] = depth[1] = fault
    episodes = [
        rollbook.Episode({"state": state[n], "depth": depth[n]}, rng.random((20, 1)))
        for n in (0, 1)
    ]
    config = rollbook.ExportConfig(val_share=0)
    rollbook.write_dataset(episodes, tmp_path / "out", "lerobot", config)
    ours, theirs = (
        json.loads((tmp_path / f"out/meta/{name}.json").read_text())
        for name in ("dataset_statistics", "stats")
    )
    cases = [
        (ours["state"], state[..., 1], 1),
        (theirs["observation.state"], state[..., 1], 1),
        (theirs["observation.depth"], depth, 0),
    ]
    for figures, values, place in cases:
        finite = values[np.isfinite(values)]
        for name in ("mean", "std", "min", "max"):
            assert np.ravel(figures[name])[place] == pytest.approx(getattr(finite, name)())
        assert np.ravel(figures["q99"])[place] == pytest.approx(np.quantile(finite, 0.99), abs=0.02)
    assert {f.check for f in rollbook.validate(tmp_path / "out").findings} == {"finite"}
