import json
import shutil

import numpy as np
import pytest
import torch

import rollbook
from rollbook.agents.bc.language import make_reader
from rollbook.agents.bc.pixel_network import PixelNetwork
from rollbook.core.tables import read_csv

SMALL = {"inputs": "pixels", "width": 32, "depth": 1, "batch_size": 16, "learning_rate": 5e-3}
PIXELS = {"size": 24, "channels": 8}


def config(steps=2, **pixels):
    return rollbook.BcConfig(**SMALL, steps=steps, pixels=PIXELS | pixels)


@pytest.fixture(scope="module")
def trained(exports, tmp_path_factory):
    path = tmp_path_factory.mktemp("pixels")
    rollbook.train_bc([exports["rlds"]], path, config(steps=300))
    return path


def seen_at(episode, row, **changes):
    frames = {camera: each[row][None] for camera, each in episode.frames.items()}
    return frames | {"state": episode.observations["state"][row][None]} | changes


def first_action(policy, observations):
    policy.reset("handle-press-v3")
    return policy.act(observations)


@pytest.mark.slow
def test_it_learns_its_task_and_is_scored_on_wordings_that_it_never_saw(trained, tmp_path):
    held_out = rollbook.EvaluateConfig(episodes=4, instruction_set="held_out", videos=0)
    assert rollbook.evaluate(trained, held_out, out=tmp_path)["success"] >= 0.5
    (seen,) = json.loads((trained / "checkpoint.json").read_text())["instructions"].values()
    told = {row["instruction"] for row in read_csv(tmp_path / "episodes.csv")}
    assert len(told - set(seen)) == 4


def test_it_reads_frames_and_words_but_no_object_or_goal(trained, dataset):
    policy, episode = rollbook.load_policy(trained), rollbook.Store(dataset).episode(0)
    seen = seen_at(episode, 20)
    action = first_action(policy, seen)
    blind = np.where(np.arange(39) < 4, seen["state"], np.nan)
    for state in (blind, seen["state"][:, :4]):
        np.testing.assert_array_equal(first_action(policy, seen | {"state": state}), action)
    for change in ({"corner4": seen["corner4"][:, ::-1]}, {"instruction": "press"}):
        assert not np.array_equal(first_action(policy, seen | change), action)


def test_it_tells_the_end_of_an_episode_from_its_start(trained, dataset):
    policy, episode = rollbook.load_policy(trained), rollbook.Store(dataset).episode(0)
    policy.reset("handle-press-v3")
    sure = []
    for row in range(len(episode) % 4, episode.rows):
        policy.act(seen_at(episode, row))
        sure.append(policy.terminate[0])
    assert sure[-1] > 10 * sure[0]


def test_the_network_gets_in_play_what_the_loader_gave_it(exports, dataset, tmp_path, monkeypatch):
    rollbook.train_bc([exports["rlds"]], tmp_path, config(crop=1))
    windows, forward = [], PixelNetwork.forward
    monkeypatch.setattr(
        PixelNetwork, "forward", lambda n, w, *rest: windows.append(w) or forward(n, w, *rest)
    )
    policy, episode = rollbook.load_policy(tmp_path), rollbook.Store(dataset).episode(0)
    for row in range(9):
        policy.act(seen_at(episode, row))
    options = {"sequence_length": 2, "stride": 4, "size": 24, "cameras": [0, 1], "shuffle": False}
    batch = next(iter(rollbook.Loader(exports["rlds"], rollbook.LoaderConfig(**options))))
    for camera in (0, 1):
        assert torch.equal(torch.cat([w[camera] for w in windows]), batch["images"][camera][:9:4])


def test_other_frames_than_it_trained_on_are_refused(trained, dataset):
    seen, policy = seen_at(rollbook.Store(dataset).episode(0), 0), rollbook.load_policy(trained)
    with pytest.raises(rollbook.UsageError, match=r"expected uint8 \(1, 32, 48, 3\), found uint8"):
        policy.act(seen | {"corner4": seen["corner4"][:, :16]})
    del seen["gripperPOV"]
    with pytest.raises(rollbook.UsageError, match=r"gripperPOV.*found nothing"):
        policy.act(seen)


def test_a_card_that_does_not_belong_to_the_weights_is_refused(trained, tmp_path):
    card = shutil.copytree(trained, tmp_path / "copy") / "checkpoint.json"
    card.write_text(card.read_text().replace('"upright"', '"raw"'))
    with pytest.raises(rollbook.DataError, match="would not see what it trained on"):
        rollbook.load_policy(card.parent)


def test_data_with_other_pictures_or_none_is_refused(episodes, dataset, tmp_path):
    rollbook.render(
        episodes, tmp_path / "raw", rollbook.RenderConfig(size=(32, 48), orientation="raw")
    )
    with pytest.raises(
        rollbook.UsageError, match=r"has orientation \w+ and .* has \w+; one policy"
    ):
        rollbook.train_bc([dataset, tmp_path / "raw"], tmp_path / "out", config())
    with pytest.raises(rollbook.UsageError, match="has no camera"):
        rollbook.train_bc([episodes], tmp_path / "out", config())


def test_a_new_wording_is_read_through_the_words_that_it_shares():
    read = make_reader("learned", ["Open the door", "开门"])
    assert torch.equal(read(["please OPEN the door!"]), read(["Open the door"]))
    assert read(["关门", "unheard of"]).sum(dim=1).tolist() == [1, 0]


@pytest.mark.slow
@pytest.mark.usefixtures("opengl")
def test_it_plays_under_mujocos_own_renderer(trained):
    config = rollbook.EvaluateConfig(episodes=2, backend="mujoco")
    assert rollbook.evaluate(trained, config)["success"] >= 0.5


@pytest.mark.slow
def test_a_pretrained_encoder_knows_synonyms_and_another_is_refused(exports, tmp_path):
    import transformers

    name, folder = "sentence-transformers/all-MiniLM-L6-v2", tmp_path / "encoder"
    close, shut, push = make_reader(name, [])(["Close the window", "Shut the window", "Push it"])
    assert close @ shut > 0.8 > 0.5 > close @ push
    model = transformers.AutoModel.from_pretrained(name)
    for part in (model, transformers.AutoTokenizer.from_pretrained(name)):
        part.save_pretrained(folder)
    rollbook.train_bc([exports["rlds"]], tmp_path / "out", config(language=str(folder)))
    assert rollbook.load_policy(tmp_path / "out").tasks == ["handle-press-v3"]
    torch.nn.init.ones_(model.embeddings.LayerNorm.bias)
    model.save_pretrained(folder)
    with pytest.raises(rollbook.DataError, match="is not the encoder"):
        rollbook.load_policy(tmp_path / "out")
