import copy
import functools
import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import rollbook
from rollbook.rendering.opengl import find_opengl

os.environ["DVC_NO_ANALYTICS"] = "1"
settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--full-size", action="store_true", help="leave the default params unshrunk")


def pytest_collection_modifyitems(items):
    """Hand out the longest files first, or one worker would end the run alone."""
    first = (
        *("conda", "nothing_lost", "habits", "slurm", "snakemake", "papers", "install", "kills"),
        *("projects", "against_stock", "experts", "robosuite", "same_simulator", "dvc"),
        *("released", "docs", "fetch", "own_scene", "staleness", "simulate", "reads"),
        *("real_readers", "long_runs", "dependency", "programs", "prepared_play"),
        *("changing_models", "pins", "browser", "viewer_in_browsers", "pixels", "sample_cases"),
        *("experiments", "growth", "resuming", "dqn", "one_planner", "backend", "pusht"),
        *("heads", "fuzzing", "every_format", "training"),
    )
    ranks = {f"test_{name}": rank for rank, name in enumerate(first)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


def pytest_collection_finish():
    gc.freeze()  # or each full collection goes through all of torch and numba
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _never_wait_for_the_disk():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def _compile_each_scene_once():
    """Copying one of Meta-World's models takes an eighth of the time of compiling it again."""
    import mujoco

    compile_anew = mujoco.MjModel.from_xml_path
    compiled = functools.lru_cache(4)(compile_anew)

    def load(path, *rest):
        is_metaworlds = "metaworld" in Path(path).parts and not rest
        return copy.copy(compiled(path)) if is_metaworlds else compile_anew(path, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mujoco.MjModel, "from_xml_path", staticmethod(load))
        yield


@pytest.fixture(scope="session")
def episodes(tmp_path_factory):
    """Three short episodes of handle-press, the second with action noise."""
    path = tmp_path_factory.mktemp("stores") / "episodes.zarr"
    config = rollbook.CollectConfig(episodes=3, noise={"share": 0.5})
    rollbook.collect("handle-press-v3", path, config)
    return path


@pytest.fixture(scope="session")
def dataset(episodes):
    """The same episodes with two cameras, 32 high and 48 wide."""
    path = episodes.with_name("dataset.zarr")
    rollbook.render(episodes, path, rollbook.RenderConfig(size=(32, 48)))
    return path


@pytest.fixture(scope="session")
def exports(dataset):
    """The dataset in each format, by name. In RLDS its second episode is in `val`."""
    config = rollbook.ExportConfig(val_share=0.3)
    paths = {name: dataset.with_name(f"as-{name}") for name in ("rlds", "lerobot", "zarr")}
    for name, path in paths.items():
        rollbook.export_dataset(dataset, path, name, config)
    return paths | {"rlds": paths["rlds"] / "handle_press_v3/1.0.0"}


@pytest.fixture
def dataset_copy(dataset, tmp_path):
    return Path(shutil.copytree(dataset, tmp_path / "copy.zarr"))


@pytest.fixture(scope="session")
def checkpoint(episodes):
    path = episodes.with_name("checkpoint")
    rollbook.train_bc([episodes], path, rollbook.BcConfig(steps=400, width=64, depth=1))
    return path


@pytest.fixture
def opengl():
    """Skip on a machine without OpenGL, but never in CI."""
    try:
        find_opengl()
    except rollbook.RollbookError as error:
        if "CI" in os.environ:
            raise
        pytest.skip(str(error))


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    if "ROLLBOOK_SHARED" not in os.environ:
        pytest.skip("ROLLBOOK_SHARED names no folder of samples and legacy scripts")
    return Path(os.environ["ROLLBOOK_SHARED"])
