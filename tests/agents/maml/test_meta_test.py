import json
import os

import numpy as np
import pytest
import torch
from scipy import stats

import rollbook
from rollbook import MetaTestConfig
from rollbook.sim.evaluation.adaptation import Outcome, score_outcome, write_results

CONFIG = {
    "env-name": "2DNavigation-v0",
    "hidden-sizes": [8, 6, 4],
    "nonlinearity": "relu",
    "fast-batch-size": 3,
    "num-steps": 2,
    "fast-lr": 0.1,
    "gamma": 0.99,
    "gae-lambda": 1.0,
}
FEW = MetaTestConfig(batches=2, meta_batch_size=25)


def layers(widths, last="mu"):
    names = [*(f"layer{n}" for n in range(1, len(widths) - 1)), last]
    torch.manual_seed(0)
    linears = {name: torch.nn.Linear(*widths[i : i + 2]) for i, name in enumerate(names)}
    return torch.nn.ModuleDict(linears).state_dict()


@pytest.fixture
def run(tmp_path):
    """A folder as pytorch-maml-rl leaves it."""
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    torch.save({"sigma": torch.zeros(2), **layers([2, 8, 6, 4, 2])}, tmp_path / "policy.th")
    return tmp_path


def test_the_sample_gives_the_returns_of_its_own_test(shared):
    scores = rollbook.meta_test(shared / "samples/maml_navigation", MetaTestConfig(batches=5))
    for step, (listed, error) in {"0": (-40.0, 0.9), "1": (-17.3, 0.5)}.items():
        # Both are means over 200 tasks.
        assert scores["steps"][step]["return"] == pytest.approx(listed, abs=2 * error * 2**0.5)


def test_results_have_the_legacy_shapes_and_need_no_pickle(run):
    rollbook.meta_test(run / "policy.th", FEW, output=run / "results.npz")
    results = dict(np.load(run / "results.npz", allow_pickle=False))
    assert results["step_returns"].shape == (3, 2, 25, 3)
    assert np.array_equal(results["train_returns"], results["step_returns"][0])
    assert np.array_equal(results["valid_returns"], results["step_returns"][2])
    assert len({tuple(task["goal"]) for task in results["tasks"]}) == 50


def test_the_seed_alone_fixes_the_bytes(run):
    def results(seed, workers):
        test = FEW.model_copy(update={"seed": seed})
        rollbook.meta_test(run, test, output=run / "results.npz", workers=workers)
        return (run / "results.npz").read_bytes()

    assert results(0, 1) == results(0, 3) != results(1, 1)


def test_a_categorical_policy_loads_in_torchs_old_format(run):
    (run / "config.json").write_text(json.dumps(CONFIG | {"env-name": "Bandit-K10-v0", "log": 1}))
    weights = layers([1, 8, 6, 4, 10], "layer4")
    weights["layer4.bias"][7] = 100
    torch.save(weights, run / "policy.th", _use_new_zipfile_serialization=False)
    rollbook.meta_test(run, MetaTestConfig(episodes=200, batches=1), output=run / "r.npz")
    results = np.load(run / "r.npz")
    paid = results["train_returns"][0].mean(axis=1)
    np.testing.assert_allclose(paid, results["tasks"]["mean"][:, 7], atol=0.15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden-sizes": [8, 5, 4]}, r"layer2.weight is \(6, 8\) .* calls for \(5, 8\)"),
        ({"hidden-sizes": [8, 6, 4, 4]}, "calls for layer4.weight"),
        ({"hidden-sizes": [8, 6]}, "mu.weight"),
        ({"env-name": "HalfCheetahDir-v2"}, "layer1.weight"),
        ({"env-name": "AntDir-v2"}, "unknown family 'AntDir-v2'"),
        ({"fast-lr": None}, "fast-lr is missing"),
        ({"fast-lr": "quick"}, "fast-lr: Input should be a valid number"),
        ({"max_kl": 1}, "did you mean 'max-kl'"),
        ({"env-kwargs": [1]}, "env-kwargs must be"),
        ({"nonlinearity": "system"}, "unknown nonlinearity"),
    ],
)
def test_a_config_that_does_not_fit_names_the_cause(run, change, message):
    (run / "config.json").write_text(json.dumps(CONFIG | change))
    with pytest.raises(rollbook.UsageError, match=message):
        rollbook.meta_test(run, FEW, output=run / "results.npz")
    assert not (run / "results.npz").exists()


def test_weights_run_no_code_and_are_never_written_over(run):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(run / "made"),)

    with pytest.raises(rollbook.UsageError, match="would change the input"):
        rollbook.meta_test(run, FEW, output=run / "policy.th")
    whole = (run / "policy.th").read_bytes()
    torch.save({"sigma": Maker()}, run / "policy.th")
    for content in ((run / "policy.th").read_bytes(), whole[:-100], b""):
        (run / "policy.th").write_bytes(content)
        with pytest.raises(rollbook.DataError, match="damaged, or holds more than"):
            rollbook.meta_test(run, FEW)
    assert not (run / "made").exists()


def test_a_gain_has_the_interval_of_a_paired_test():
    rng = np.random.default_rng(0)
    returns = rng.normal(0, 10, (30, 1, 1)) + rng.normal(0, 1, (30, 2, 4))
    gain = score_outcome(Outcome("any", 1, [], returns, None, []))["steps"]["1"]["gain"]
    wanted = stats.ttest_rel(*returns.mean(axis=2).T[::-1]).confidence_interval()
    assert (gain["ci_low"], gain["ci_high"]) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("tasks", [[1, 2], [[1], [2, 3]], [{"a": 1}, {"b": None}], [{}, object()]])
def test_tasks_of_any_kind_are_stored_without_pickle(tmp_path, tasks):
    with (tmp_path / "r.npz").open("wb") as file:
        write_results(file, Outcome("any", 1, tasks, np.zeros((2, 2, 1)), None, []))
    assert len(set(np.load(tmp_path / "r.npz")["tasks"]["task"])) == 2
