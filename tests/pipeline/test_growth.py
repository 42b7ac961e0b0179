"""A run does the work of the changed episodes alone, and gives a fresh run's bytes."""

import functools
import os
import pickle
import shutil
import zipfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

import h5py
import numpy as np
import pytest

import rollbook
from rollbook.core import digests
from rollbook.data.checks import episodes as checks
from rollbook.data.formats import blocks
from rollbook.data.formats.lerobot.cameras import Camera
from rollbook.data.formats.rlds.schema import Schema
from rollbook.data.transforms.chain import TransformChain
from rollbook.project.notes import KEPT_WORK
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.project.prune import delete, find_leftovers
from rollbook.sim import resimulate
from tests.extending.conftest import forgetful  # noqa: F401
from tests.folders import contents
from tests.lerobot_folders import write_folder
from tests.pipeline.running import run

PARAMS = """
sources: {lab: {path: ../lab, export: {formats: [rlds, lerobot]}, fields: {rate: 10}}}
datasets:
  small:
    from: lab
    transforms: [{resize: {size: [16, 24]}}]
    export: {formats: [zarr]}
"""
slow = functools.partial(pytest.param, marks=pytest.mark.slow)
SMALL = Path("data/datasets/derived/small.zarr")
COSTLY = {
    "checked": (checks.EpisodeChecker, "_scan"),
    "transformed": (TransformChain, "apply"),
    "jpeg": (Schema, "_encode"),
    "video": (Camera, "_shoot"),
    "simulated": (resimulate, "replay_episode"),
}


@pytest.fixture(autouse=True)
def calls(forgetful, tmp_path, monkeypatch):  # noqa: F811
    """Count the costly work, which is one call for each episode."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(blocks, "SMALLEST_BLOCK", 2)
    monkeypatch.setattr(digests, "_FINE_SETTLING_NS", 0)
    counts = Counter()
    for name, (owner, attribute) in COSTLY.items():

        def counted(*given, _name=name, _function=getattr(owner, attribute), **named):  # noqa: B008
            counts[_name] += 1
            return _function(*given, **named)

        monkeypatch.setattr(owner, attribute, counted)
    return counts


def episode(number):
    rng, steps = np.random.default_rng(number), 5 + number % 3
    return rollbook.Episode(
        {"state": rng.random((steps, 2)), "depth": rng.random((steps, 16, 16), np.float32)},
        rng.random((steps, 2)),
        {"top": rng.integers(256, size=(steps, 16, 16, 3), dtype="u1")},
        instruction=f"go {number % 3}",
    )


def write_aloha(numbers):
    Path("../lab").mkdir(exist_ok=True)
    for file in Path("../lab").iterdir():
        if int(file.stem.partition("_")[2]) not in numbers:
            file.unlink()
    for number in numbers:
        if not (path := Path(f"../lab/episode_{number}.hdf5")).exists():
            with h5py.File(path, "w") as file:
                made = episode(number)
                file["action"], file["observations/qpos"] = made.action, made.observations["state"]
                file["observations/images/top"] = made.frames["top"]


def write_lab(format, count):
    if format == "aloha":
        write_aloha(range(count))
    elif format.startswith("v"):
        write_folder(Path("../lab"), format, steps=dict.fromkeys(range(count), range(8)))
    else:
        rollbook.write_dataset(map(episode, range(count)), "../lab", format, fps=10, force=True)


def build(params):
    """Run all jobs but the pages'."""
    return run(params, without=("data_page", "report"))


def assert_as_fresh(params):
    shutil.rmtree(fresh := Path("../fresh"), ignore_errors=True)
    fresh.mkdir()
    with chdir(fresh):
        build(params)
        wanted = contents(Path("data"))
    found = contents(Path("data"))
    assert [name for name in {*found, *wanted} if found.get(name) != wanted.get(name)] == []


@pytest.mark.parametrize(
    "format", ["v2.1", "aloha", *(slow(each) for each in ("lerobot", "rlds", "hdf5", "zarr"))]
)
def test_only_a_new_episode_is_checked_transformed_and_encoded(format, calls):
    write_lab(format, 6)
    build(PARAMS)
    shards = {file.stat().st_ino: file.open("rb") for file in Path("data/rlds").rglob("*tfrecord*")}
    write_lab(format, 7)
    calls.clear()
    build(PARAMS)
    assert calls["checked"] == 2  # in the source, and once it is transformed
    assert (calls["transformed"], calls["jpeg"], calls["video"]) == (1, format != "rlds", 1)
    assert shards.keys() < {file.stat().st_ino for file in Path("data/rlds").rglob("*tfrecord*")}
    for file in shards.values():
        file.close()
    assert_as_fresh(PARAMS)


def test_a_video_that_has_grown_keeps_the_work_on_its_first_episodes(calls, monkeypatch):
    from tests import lerobot_folders

    write = lerobot_folders.write_video  # each episode by itself, as LeRobot encodes them
    options = {"qp": "5", "g": "1"}
    monkeypatch.setattr(lerobot_folders, "write_video", lambda *given: write(*given, **options))
    for count in (6, 7):
        write_lab("v3.0", count)
        calls.clear()
        build(PARAMS)
    assert (calls["transformed"], calls["jpeg"], calls["video"]) == (1, 1, 1)
    assert_as_fresh(PARAMS)


@pytest.mark.slow
def test_an_episode_that_is_left_out_or_changed_costs_no_other_ones_work(calls):
    params = "sources: {lab: {path: ../lab, export: {formats: []}}}\ndatasets:\n"
    params += "  some: {from: lab, exclude: %s, export: {formats: [rlds, lerobot]}}\n"
    params += "  small: {from: lab, exclude: %s, transforms: [{resize: {size: 8}}]}\n"
    write_aloha(range(6))
    build(params % ([], []))
    calls.clear()
    build(params % ([1], [1]))
    assert (calls["checked"], calls["video"]) == (0, 1)
    assert (calls["transformed"], calls["jpeg"]) == (5, 0)  # a selection counts its steps
    assert_as_fresh(params % ([1], [1]))
    with h5py.File("../lab/episode_3.hdf5", "r+") as file:
        file["observations/images/top"][2, 0, 0] += 50
    calls.clear()
    build(params % ([1], [1]))
    assert (calls["checked"], calls["transformed"], calls["video"]) == (3, 5 + 1, 2)
    assert_as_fresh(params % ([1], [1]))


@pytest.mark.parametrize("frames", [slow("lossless"), slow("video")])
def test_more_collected_episodes_keep_the_proofs_and_exports_of_the_first(calls, frames):
    params = "tasks: [handle-press-v3]\ncollect: {episodes: %d}\nreplay: {enabled: false}\n"
    params += f"render: {{size: 32, cameras: corner4, frames: {frames}}}\n"
    params += "export: {formats: [rlds, lerobot, zarr]}"
    build(params % 2)
    calls.clear()
    build(params % 3)
    assert calls["simulated"] == 1
    assert frames == "lossless" or (calls["checked"], calls["jpeg"], calls["video"]) == (1, 1, 1)
    assert_as_fresh(params % 3)


@pytest.mark.slow
def test_parts_do_all_the_costly_work_and_leave_no_trace(calls):
    write_lab("zarr", 7)
    params = PARAMS.replace("[zarr]", "[rlds, lerobot]").replace("lab\n", "lab\n    exclude: [2]\n")
    Path("params.yaml").write_text(params + "episodes_per_job: 3")
    split = [job for job in Plan(load_params()).jobs.values() if len(job.parts) == 3]
    assert Counter(job.stage.name for job in split) == {"validate": 2, "derive": 1, "export": 4}
    in_wholes = Counter()

    def note(job):
        in_wholes.update({} if job.whole else calls)
        calls.clear()

    run(without=("data_page", "report"), after=note)
    assert not in_wholes
    assert not [file for file in Path("data/.parts").rglob("*") if file.is_file()]
    assert_as_fresh(params)
    write_lab("zarr", 8)
    plan = Plan(load_params())
    assert not any(plan.parts_needed(job) for job in plan.jobs.values())
    Path("params.yaml").write_text(params.replace("24", "20") + "episodes_per_job: 3")
    plan = Plan(load_params())
    assert len(plan.parts_needed(plan.jobs[Path("data/rlds/small")])) == 3


def test_a_failed_validation_keeps_its_work_and_its_findings_follow_their_episodes(calls):
    write_aloha(range(4))
    with h5py.File("../lab/episode_2.hdf5", "r+") as file:
        file["observations/images/top"][1] = 0
    params = "sources: {lab: {path: ../lab, validate: {accept: %s}}}\nexport: {formats: []}"
    with pytest.raises(rollbook.DataError, match="blank_frames, episode 2"):
        build(params % [])
    write_aloha([1, 2, 3])
    calls.clear()
    with pytest.raises(rollbook.DataError, match="blank_frames, episode 1"):
        build(params % [])
    build(params % ["blank_frames"])
    assert not calls
    assert_as_fresh(params % ["blank_frames"])


class Hostile:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("damage", ["files", "tables", "code"])
def test_kept_work_that_is_damaged_is_done_again(damage):
    write_aloha(range(4))
    build(PARAMS)
    if damage == "files":
        names = ("rlds/lab/*/*-00000-*", "lerobot/lab/*/*/*/*000.*", "lerobot/lab/data/*/*000.*")
        for name in (*names, "datasets/derived/*/data/top/0/0/0/0", "zarr/*/data/top/0/0/0/0"):
            with next(Path("data").glob(name)).open("r+b") as file:
                file.seek(30)
                file.write(b"damage")
    for table in KEPT_WORK.iterdir():
        if damage == "tables":
            table.write_bytes(table.read_bytes()[:-30])
        elif damage == "code":
            with zipfile.ZipFile(table) as old:
                names, about = old.namelist(), old.read("about.json")
            with zipfile.ZipFile(table, "w") as new:
                for name in names:
                    new.writestr(name, about if name == "about.json" else pickle.dumps(Hostile()))
    write_aloha(range(5))
    build(PARAMS)
    assert not Path("ran").exists()
    assert_as_fresh(PARAMS)


def test_deleting_an_artifact_has_it_computed_again_and_prune_finds_unused_work(calls):
    write_aloha(range(3))
    build(PARAMS)
    shutil.rmtree(SMALL)
    calls.clear()
    build(PARAMS)
    assert calls == {"transformed": 3}
    Path("params.yaml").write_text(PARAMS.partition("datasets")[0])
    shutil.rmtree(SMALL)
    for leftover in find_leftovers(Plan(load_params())):
        delete(leftover)
    tables = sorted(each.name.rpartition("-")[0] for each in KEPT_WORK.iterdir())
    assert tables == ["lerobot-lab", "rlds-lab", "sources-lab"]


def test_a_transform_whose_file_has_changed_takes_nothing_over():
    plugin = Path("scale.py").absolute()
    source = """import dataclasses, pathlib, rollbook
def scale(episode):
    factor = float(pathlib.Path(__file__).with_name("factor").read_text())
    return dataclasses.replace(episode, action=episode.action * factor)
rollbook.register_transform("scale_by_file", scale)
"""
    params = "sources: {lab: ../lab}\nexport: {formats: []}\n"
    params += "datasets: {small: {from: lab, transforms: scale_by_file}}"
    plugin.write_text(source)
    rollbook.load_plugins(plugin)
    for count, factor in ((2, 2), (3, 2), (4, 3)):
        write_aloha(range(count))
        Path("factor").write_text(str(factor))
        build(params)
        assert list(rollbook.read_manifest(SMALL).reads) == ["factor"]
        found = rollbook.open_dataset(SMALL).episode(0).action
        np.testing.assert_array_equal(found, episode(0).action * factor)
