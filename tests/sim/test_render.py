import tracemalloc

import numpy as np
import pytest

import rollbook
from rollbook.rendering.renderer import make_renderer
from rollbook.suites.metaworld.simulator import MetaWorld
from tests.folders import array, contents


def render(source, out, workers=1, **config):
    config = rollbook.RenderConfig(**{"size": (32, 48)} | config)
    rollbook.render(source, out, config, workers=workers)
    return rollbook.Store(out)


def test_rendering_changes_no_trajectory(episodes, dataset):
    before, after = contents(episodes), contents(dataset)
    arrays = [name for name in before if "/" in name]
    assert len(arrays) > 50
    assert all(after[name] == before[name] for name in arrays)


def test_the_bytes_do_not_depend_on_the_run_or_the_workers(episodes, dataset, tmp_path):
    render(episodes, tmp_path / "again", workers=3)
    assert contents(tmp_path / "again") == contents(dataset)


def test_orientations_and_layouts_rearrange_one_picture(episodes, dataset, tmp_path):
    upright = rollbook.Store(dataset).episode(0).frames
    raw = render(episodes, tmp_path / "raw", orientation="raw", layout="hwc").episode(0).frames
    flipped = render(episodes, tmp_path / "flipped", orientation="flip_vertical")
    np.testing.assert_array_equal(upright["corner4"], np.rot90(raw["corner4"], 2, axes=(1, 2)))
    np.testing.assert_array_equal(upright["gripperPOV"], raw["gripperPOV"])
    for camera, frames in flipped.episode(0).frames.items():
        np.testing.assert_array_equal(frames, raw[camera][:, ::-1])
    assert array(dataset, "data/corner4").shape[1:] == (3, 32, 48)
    assert array(tmp_path / "raw", "data/corner4").shape[1:] == (32, 48, 3)
    assert flipped.attributes["flip_vertical"]
    assert not rollbook.Store(dataset).attributes["flip_vertical"]


def test_a_dataset_can_be_rendered_again_with_other_cameras(dataset, tmp_path):
    store = render(dataset, tmp_path / "other", cameras="topview")
    assert store.cameras == ("topview",)
    assert not (tmp_path / "other/data/corner4").exists()


def test_the_goal_marker_can_be_hidden():
    simulator = MetaWorld("push-v3")
    simulator.reset(0)
    renderer = make_renderer(simulator.model, rollbook.RenderConfig(cameras="topview", size=128))
    poses = [simulator.pose(mode) for mode in ("correct", "hidden")]
    frames = renderer.draw(poses)["topview"].astype(int)
    renderer.close()
    green = frames[..., 1] - np.maximum(frames[..., 0], frames[..., 2]) > 60
    assert green[0].sum() > 4
    assert green[1].sum() == 0


def test_batches_of_any_size_give_the_same_store(episodes, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("rollbook.sim.render._BATCH_PIXELS", 1)
    render(episodes, tmp_path / "again")
    assert contents(tmp_path / "again") == contents(dataset)


@pytest.mark.slow
@pytest.mark.slow
def test_memory_does_not_grow_with_the_episodes(tmp_path, monkeypatch):
    monkeypatch.setattr("rollbook.data.formats.store.writer.MAX_CHUNK_FRAMES", 16)

    monkeypatch.setattr("rollbook.sim.render._BATCH_PIXELS", 2**18)

    def peak(count):
        source = tmp_path / f"{count}.zarr"
        rollbook.collect("handle-press-v3", source, rollbook.CollectConfig(episodes=count))
        tracemalloc.start()
        store = render(source, tmp_path / f"{count}-frames.zarr", size=128)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most, store.steps * 2 * 128 * 128 * 3

    (small, small_frames), (large, large_frames) = peak(2), peak(8)
    assert large - small < (large_frames - small_frames) / 4


def test_a_changed_store_is_not_rendered(dataset_copy, tmp_path):
    array(dataset_copy, "data/action")[3, 0] = -1
    with pytest.raises(rollbook.DataError, match="data/action/0/0 has changed"):
        render(dataset_copy, tmp_path / "out")


def test_the_input_is_never_the_output(dataset_copy):
    with pytest.raises(rollbook.UsageError, match="overlaps the input"):
        render(dataset_copy, dataset_copy)
