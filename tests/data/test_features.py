"""Every reader states its schema, and reading needs no simulator."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

import rollbook
from rollbook.core.episode import Flags
from rollbook.core.feature import features_of
from rollbook.data.transforms.rows import trim_idle


@pytest.mark.parametrize("format_name", ["store", "rlds", "lerobot", "zarr"])
def test_the_schema_describes_what_is_read(dataset, exports, format_name):
    opened = rollbook.open_dataset(exports.get(format_name, dataset))
    found = features_of(opened.episode(0))

    def plain(features):
        return {name: (each.kind, each.dtype, each.shape) for name, each in features.items()}

    assert plain(opened.features) == plain(found)
    camera = opened.features[opened.cameras[0]]
    assert (camera.kind, camera.shape, camera.camera) == ("image", (32, 48, 3), "corner4")


@pytest.mark.parametrize("format_name", ["store", "lerobot", "zarr"])
def test_the_names_of_dimensions_reach_formats_with_a_place_for_them(dataset, exports, format_name):
    features = rollbook.open_dataset(exports.get(format_name, dataset)).features
    assert features["action"].names == ("x", "y", "z", "grip")
    assert features["state"].names[36:] == ("goal_x", "goal_y", "goal_z")


def test_endless_bounds_survive_json():
    feature = rollbook.Feature("vector", "float32", (2,), low=(-np.inf, 0), high=(1, np.inf))
    assert feature.as_json()["low"] == [None, 0]
    assert rollbook.Feature.from_json(feature.as_json()) == feature


def test_what_a_suite_needs_to_play_again_is_metadata(episodes):
    episode = rollbook.Store(episodes).episode(1)
    assert episode.metadata.keys() == {"rand_vec", "attempt", "noisy"}
    assert not episode.metadata.keys() & {field.name for field in dataclasses.fields(episode)}
    assert (episode.metadata["attempt"], episode.metadata["noisy"]) == (1, True)


@pytest.mark.parametrize("has_final", [True, False])
def test_trim_idle_cuts_the_still_steps_at_either_end(has_final):
    place = np.array([0, 0, 0, 1, 1, 2, 2, 2], np.float32)[:, None]
    step = np.arange(8)
    flags = Flags(step == 0, step == 7, step == 7)
    actions = np.arange(8 - has_final, dtype=np.float32)[:, None]
    cut = trim_idle(rollbook.Episode({"place": place}, actions, has_final=has_final, flags=flags))
    assert cut.observations["place"].ravel().tolist() == [0, 1, 1, 2]
    assert cut.action.ravel().tolist() == [2, 3, 4, 5][: 4 - has_final]
    assert cut.terminal.tolist() == cut.flags.is_last.tolist() == [False, False, False, True]
    assert trim_idle(rollbook.Episode({"place": place[:3]}, actions[:2])) is None


def test_reading_checking_and_converting_import_nothing_heavy(dataset, tmp_path):
    # Without their seeds, since episodes that have starts are simulated again.
    episodes = [
        dataclasses.replace(e, seed=None) for e in rollbook.open_dataset(dataset).episodes()
    ]
    rollbook.write_dataset(episodes, tmp_path / "seedless", "rlds")
    script = """
import sys, rollbook
store, rlds, out = sys.argv[1:]
rollbook.inspect(store)
assert rollbook.validate(rlds).ok
for name in ("lerobot", "zarr", "rlds", "hdf5", "minari", "yarr"):
    rollbook.export_dataset(rlds, f"{out}/{name}", name)
print(*sys.modules)
"""
    command = [sys.executable, "-c", script, dataset, tmp_path / "seedless", tmp_path]
    heavy = {"mujoco", "metaworld", "gymnasium", "ale_py", "torch", "snakemake", "dvc", "numba"}
    assert not heavy.intersection(subprocess.check_output(command, text=True).split())
