"""What needs a GPU. CI has none."""

import pytest
import torch

import rollbook
from rollbook.agents import snapshot
from rollbook.agents.bc import feeding, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

PIXELS = {"inputs": "pixels", "pixels": {"size": 24, "channels": 8}}


@pytest.mark.parametrize(
    ("options", "share"),
    [({}, 1), ({"head": "flow"}, 1), (PIXELS, 0.5), (PIXELS | {"head": "flow"}, 0)],
    ids=["state", "flow", "held frames", "streamed frames"],
)
def test_cloning_learns_and_resumes_to_the_same_bytes(
    dataset, tmp_path, monkeypatch, options, share
):
    monkeypatch.setattr(feeding, "_SHARE_OF_THE_DEVICE", share)
    config = rollbook.BcConfig(
        steps=300, width=64, depth=1, learning_rate=4e-3, device="cuda", **options
    )
    whole = rollbook.train_bc([dataset], tmp_path / "whole", config)
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "SECONDS_BETWEEN", 0)
        patch.setattr(
            train,
            "_one_cycle",
            lambda step, steps, real=train._one_cycle: real(step, steps * (step != 12)),
        )
        with pytest.raises(ZeroDivisionError):
            rollbook.train_bc([dataset], tmp_path / "resumed", config)
    assert rollbook.train_bc([dataset], tmp_path / "resumed", config).files == whole.files
    test = rollbook.EvaluateConfig(episodes=3, videos=0, device="cuda")
    assert rollbook.evaluate(tmp_path / "whole", test, out=tmp_path / "scores")["success"] > 0.5


def test_dqn_repeats_and_plays(tmp_path):
    config = rollbook.DqnConfig(
        steps=600, learning_starts=100, env={"max_frames": 400}, device="cuda"
    )
    first, second = (rollbook.train_dqn(tmp_path / name, config).files for name in "ab")
    assert first == second
    test = rollbook.EvaluateConfig(episodes=2, videos=0, device="cuda")
    assert rollbook.evaluate(tmp_path / "a", test, out=tmp_path / "scores")["episodes"] == 2


def test_maml_repeats(tmp_path):
    config = rollbook.MamlConfig(iterations=3, meta_batch_size=4, episodes=5, device="cuda")
    first, second = (rollbook.train_maml(tmp_path / name, config).files for name in "ab")
    assert first == second
