"""The flow head, history, relative actions, averaged weights, clouds and pretrained encoders."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import rollbook
from rollbook.agents.bc.card import ResNetShape
from rollbook.agents.bc.config import PointsConfig
from rollbook.agents.bc.encoders import TEXT_WIDTH, PointNet
from rollbook.agents.bc.feeding import cropped
from rollbook.agents.bc.resnet import ResNet, read_pretrained
from rollbook.agents.checkpoints import read_weights
from rollbook.data.loading.resize import crop_and_resize
from tests.folders import contents

SMALL = {"width": 48, "depth": 2, "learning_rate": 4e-3}


def trained(data, out, **options):
    rollbook.train_bc([data], out, rollbook.BcConfig(**SMALL | options))
    return rollbook.load_policy(out)


def written(path, states, actions):
    pairs = zip(np.float32(states), np.float32(actions), strict=True)
    rollbook.write_dataset((rollbook.Episode({"state": s}, a) for s, a in pairs), path)
    return path


@pytest.mark.slow
def test_flow_keeps_both_ways_and_repeats_its_samples(tmp_path):
    rng = np.random.default_rng(0)
    sides = np.resize([-1, 1], (60, 1, 1)) * rng.uniform(0.95, 1, (60, 4, 1))
    data = written(tmp_path / "data", rng.random((60, 4, 2)), sides)
    policy = trained(data, tmp_path / "flow", head="flow", steps=600, window=1, chunk=2, execute=2)
    asked, runs = {"state": np.full((200, 2), 0.5)}, []
    for _ in range(2):
        policy.reset("")
        runs.append(np.hstack([policy.act(asked), policy.act(asked)]))
    np.testing.assert_array_equal(*runs)
    first, second = runs[0].T
    assert min((first > 0.7).mean(), (first < -0.7).mean()) > 0.25
    assert (first * second > 0).mean() > 0.9


def test_a_window_shows_the_speed_and_relative_actions_hold_anywhere(tmp_path):
    rng = np.random.default_rng(0)
    places = (
        rng.uniform(0, 100, (80, 1, 2)) + rng.uniform(-1, 1, (80, 1, 2)) * np.arange(13)[:, None]
    )
    data = written(tmp_path / "data", places[:, :-1], places[:, 1:])
    policy = trained(data, tmp_path / "policy", steps=500, window=2, relative_to="state[0:2]")
    policy.act({"state": [[50, 20]]})
    np.testing.assert_allclose(policy.act({"state": [[50.6, 19.5]]}), [[51.2, 19]], atol=0.15)
    with pytest.raises(rollbook.UsageError, match="call reset"):
        policy.act({"state": np.zeros((2, 2))})
    for part, fault in {
        "stat": "did you mean",
        "state[1:4]": "does not fit",
        "state[2:1]": "expected an obs",
    }.items():
        with pytest.raises(ValueError, match=f"(?i){fault}"):
            trained(data, tmp_path / "other", steps=1, relative_to=part)


def test_the_averaged_weights_are_kept(episodes, tmp_path):
    weights = {}
    for average in (0, 0.5, 0.8):
        trained(episodes, tmp_path / str(average), steps=100, average=average)
        weights[average] = read_weights(tmp_path / str(average))["stem.weight"]
    near, far = ((weights[each] - weights[0]).norm() for each in (0.5, 0.8))
    assert 0 < near < far < 0.1 * weights[0].norm()


@pytest.mark.slow
@pytest.mark.parametrize("head", ["l1", "flow"])
def test_a_policy_learns_from_point_clouds(episodes, tmp_path_factory, tmp_path, head):
    if not (data := tmp_path_factory.getbasetemp() / "clouds.zarr").exists():
        view = rollbook.RenderConfig(
            cameras="corner4", size=32, modalities="points", points={"count": 32}
        )
        # With fewer, success depends on the seed.
        many = rollbook.CollectConfig(episodes=16, noise={"share": 0.5})
        rollbook.collect("handle-press-v3", tmp_path / "many.zarr", many)
        rollbook.render(tmp_path / "many.zarr", data, view)
    trained(
        data, tmp_path / "policy", inputs="points", head=head, steps=300, points={"channels": 16}
    )
    config = rollbook.EvaluateConfig(episodes=6, videos=0)
    for name in "ab":
        assert rollbook.evaluate(tmp_path / "policy", config, out=tmp_path / name)["success"] > 0.5
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    with pytest.raises(rollbook.UsageError, match="has no point cloud"):
        trained(episodes, tmp_path / "other", inputs="points")


def test_training_on_the_peaks_of_a_cloud_gives_what_play_sees_in_all_of_it():
    torch.manual_seed(0)
    encoder = PointNet(PointsConfig(channels=8), window=2, knows_hand=True)
    given = torch.rand(3, 2, 100, 3), torch.rand(3, TEXT_WIDTH), torch.rand(3, 3)
    with torch.no_grad():
        in_play = encoder(*given)
    torch.testing.assert_close(encoder(*given), in_play)


def test_an_encoder_from_a_folder_is_not_needed_again(dataset, tmp_path):
    shape = ResNetShape(blocks=(1, 1, 1), has_bottlenecks=False)
    (folder := tmp_path / "encoder").mkdir()
    save_file(ResNet(shape, 1, 4).state_dict(), folder / "model.safetensors")
    pixels = {"size": (20, 28), "channels": 4, "encoder": str(folder)}
    options = {"inputs": "pixels", "head": "flow", "steps": 2, "batch_size": 2, "pixels": pixels}
    trained(dataset, tmp_path / "policy", **options | {"learning_rate": 1e-9})
    name = "layer2.0.conv1.weight"
    torch.testing.assert_close(
        read_weights(tmp_path / "policy")[f"eyes.1.early.{name}"],
        read_pretrained(str(folder))[1][name],
    )
    (folder / "model.safetensors").write_text("no weights")
    episode = rollbook.Store(dataset).episode(0)
    seen = {key: rows[:1] for key, rows in {**episode.observations, **episode.frames}.items()}
    assert rollbook.load_policy(tmp_path / "policy").act(seen).shape == (1, 4)
    with pytest.raises(rollbook.UsageError, match="encoder: cannot load"):
        trained(dataset, tmp_path / "other", **options)


@pytest.mark.slow
def test_timms_resnet18_loads_by_its_name():
    shape, weights = read_pretrained("resnet18.a1_in1k")
    (network := ResNet(shape, 2, 4)).start_from(weights)
    assert shape.blocks == (2, 2, 2)
    torch.testing.assert_close(
        network.layer3[0].downsample[0].weight.data, weights["layer3.0.downsample.0.weight"]
    )


def test_a_gpus_crop_is_the_loaders():
    rng = np.random.default_rng(0)
    frames, places = (
        rng.integers(256, size=(3, 2, 40, 50, 3), dtype=np.uint8),
        rng.random((3, 2), np.float32),
    )
    wanted = np.empty((3, 2, 21, 64, 3), np.float32)
    for window, place, out in zip(frames, places, wanted, strict=True):
        crop_and_resize(list(window), 0.8, place, out)
    found = cropped(
        torch.from_numpy(frames),
        torch.from_numpy(places),
        rollbook.PixelConfig(size=(21, 64), crop=0.8),
    )
    np.testing.assert_allclose(found, wanted, atol=1e-4)
