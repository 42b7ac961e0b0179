"""LIBERO's tasks, initial states and assets, as far as they need no simulation."""

import pickle
import zipfile

import huggingface_hub.constants
import pytest

import rollbook
from rollbook.core.digests import content_digest
from rollbook.core.registry import SUITES, TASKS
from rollbook.suites.libero import assets as asset_module
from rollbook.suites.libero import benchmark
from rollbook.suites.libero.simulator import initial_states


def test_the_suites_have_the_benchmarks_tasks():
    sizes = {name: len(SUITES.get(f"libero-{name}")) for name in benchmark.SIZES}
    assert sizes == {"spatial": 10, "object": 10, "goal": 10, "10": 10, "90": 90}
    assert SUITES.get("LIBERO")[::10] == tuple(f"libero-{name}-0" for name in list(sizes)[:4])
    (instruction,) = TASKS.get("libero-goal-3").instructions
    assert instruction == "open the top drawer and put the bowl inside"


@pytest.mark.parametrize(
    ("tasks", "protocol", "message"),
    [
        ("libero-gaol-3", None, "libero-goal-3"),
        ("libero_spatial", None, "libero-spatial"),
        ("libero-goal", "open-pi", "openpi"),
        ("reach-v3", "openpi", "is for tasks such as libero-spatial-0, not reach-v3"),
    ],
)
def test_a_wrong_name_gets_a_suggestion(tasks, protocol, message):
    def score():
        config = rollbook.EvaluateConfig.parse({"protocol": protocol})
        rollbook.evaluate_policy(rollbook.ExpertPolicy(), tasks, config)

    with pytest.raises(rollbook.UsageError, match=message):
        score()


@pytest.mark.parametrize("change", [{"seed": 1}, {"execute": 10}, {"episodes": 51}])
def test_what_a_protocol_fixes_cannot_be_changed(change):
    assert rollbook.EvaluateConfig(protocol="libero").episodes == 20
    with pytest.raises(rollbook.UsageError, match="the protocol openpi"):
        rollbook.EvaluateConfig.parse({"protocol": "openpi", **change})


def test_initial_states_run_no_code(tmp_path, monkeypatch):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    problem = benchmark.Problem("goal", 0)
    assert initial_states.__wrapped__(problem).shape == (50, 79)
    with zipfile.ZipFile(tmp_path / "states", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(Trap()))
    monkeypatch.setattr(benchmark.Problem, "file", lambda *_: tmp_path / "states")
    with pytest.raises(rollbook.DataError, match="open"):
        initial_states.__wrapped__(problem)
    assert not (tmp_path / "sprung").exists()


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """An empty cache of the Hub, which is not asked. Give the place of the pinned snapshot."""
    monkeypatch.delenv(asset_module.VARIABLE, raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(asset_module, "_from_the_hub", asset_module._from_the_hub.__wrapped__)
    return tmp_path / "datasets--lerobot--libero-assets/snapshots" / asset_module.REVISION


@pytest.mark.usefixtures("hub_cache")
def test_without_assets_the_error_says_how_to_get_them(tmp_path, monkeypatch):
    with pytest.raises(rollbook.RollbookError, match=r"hf download .* ROLLBOOK_LIBERO_ASSETS"):
        rollbook.make_env("libero-goal-0")
    monkeypatch.setenv(asset_module.VARIABLE, str(tmp_path))
    with pytest.raises(rollbook.UsageError, match="has no scenes/"):
        rollbook.make_env("libero-goal-0")


def test_the_hubs_assets_are_taken_only_with_the_pinned_digest(hub_cache, monkeypatch):
    (hub_cache / "scenes").mkdir(parents=True)
    (hub_cache / "scenes/table.xml").write_text("<mujoco/>")
    monkeypatch.setattr(asset_module, "DIGEST", content_digest(hub_cache))
    (hub_cache / ".gitattributes").touch()
    assert asset_module.asset_folder() == hub_cache
    (hub_cache / "scenes/table.xml").write_text("<mujoco></mujoco>")
    with pytest.raises(rollbook.DataError, match="not LIBERO's assets as rollbook has pinned"):
        asset_module.asset_folder()
