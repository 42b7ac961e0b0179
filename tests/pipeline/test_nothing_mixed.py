"""A job mixes no two versions of its input, loses no finished work, and leaves no process."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import rollbook
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.project.status import status
from tests.buffers import pusht_buffer
from tests.extending.conftest import forgetful, lab  # noqa: F401
from tests.folders import array, contents
from tests.pipeline.running import run

COMMAND = """\
sources: {cups: cups}
export: {formats: []}
agents:
  theirs:
    kind: command
    code: [theirs]
    data: {from: [cups], format: zarr}
    train: %s
    serve: "true"
"""
MODEL = Path("data/models/theirs/seed-0")


def record(path, seed=0, format="zarr", **options):
    rng = np.random.default_rng(seed)
    episodes = [
        rollbook.Episode({"state": rng.random((6, 2))}, rng.random((5, 2))) for _ in range(3)
    ]
    return rollbook.write_dataset(episodes, path, format, fps=10, **options)


@pytest.mark.parametrize("is_put_back", [False, True])
def test_a_source_that_changes_while_it_is_read_fails_the_job(is_put_back):
    def write(episodes, out):
        (out / "count").write_text(str(len(list(episodes))))
        for value in changes:
            array(Path("source"), "data/action")[0] = value

    pusht_buffer(Path("source"))
    rollbook.register_format("counted", write=write)
    changes = []
    rollbook.export_dataset("source", "out", "counted")
    before = contents(Path("out"))
    changes += [7, array(Path("source"), "data/action")[0]][: 1 + is_put_back]
    with pytest.raises(rollbook.DataError, match=r"source/data/action/.* changed while the job"):
        rollbook.export_dataset("source", "out", "counted")
    assert contents(Path("out")) == before
    assert {each.name for each in Path().iterdir()} == {"source", "out"}


def test_a_new_link_to_a_source_is_no_change():
    def write(episodes, out):
        list(episodes)
        os.link("source/.zgroup", "link")

    pusht_buffer(Path("source"))
    rollbook.register_format("linking", write=write)
    assert rollbook.export_dataset("source", "out", "linking").summary["episodes"]


def test_two_written_datasets_have_their_own_identities_and_both_are_learnt_from():
    assert record("cups", 0).key != record("plates", 1).key
    assert record("again", 0).key == rollbook.read_manifest("cups").key
    seen = []
    rollbook.register_agent("noting", lambda datasets, *_: seen.extend(datasets), print)
    rollbook.train_agent("noting", ["cups", "plates"], "model")
    assert len(seen) == 2
    assert {each["path"] for each in rollbook.lineage("model")["artifacts"]} > {"cups", "plates"}


def test_two_stores_of_one_recipe_with_other_bytes_stay_apart_in_a_lineage(lab, monkeypatch):  # noqa: F811
    config = rollbook.CollectConfig(episodes=2)
    first = rollbook.collect("slide", "first", config)
    monkeypatch.setattr(
        lab.Slide, "observe", lambda self: 2 * np.float32([*self.place, *self.goal])
    )
    second = rollbook.collect("slide", "second", config)
    assert (first.key, first.digest == second.digest) == (second.key, False)
    unproven = rollbook.ValidateConfig(accept=["resimulation"])
    merged = rollbook.export_dataset(["first", "second"], "both", "zarr", validation=unproven)
    assert merged.upstream_digests == [first.digest, second.digest]
    assert [each["path"] for each in rollbook.lineage("both")["artifacts"]] == [
        "both",
        "first",
        "second",
    ]


@pytest.mark.parametrize("format", ["zarr", "rlds"])
@pytest.mark.parametrize("has_manifest", [True, False])
def test_recordings_are_replaced_only_by_force(format, has_manifest):
    record("cups", 0, format)
    folder = next(Path("cups").rglob(".rollbook")).parent
    if not has_manifest:
        next(folder.glob("manifest-*.json")).unlink()
    before = contents(folder)
    for replace in (
        lambda: record("cups", 1, format),
        lambda: rollbook.collect("reach-v3", folder),
    ):
        with pytest.raises(rollbook.UsageError, match="cannot be built again"):
            replace()
    assert contents(folder) == before
    record("cups", 1, format, force=True)
    assert contents(folder) != before


def test_an_export_of_recordings_is_only_replaced_by_another():
    record("cups")
    rollbook.export_dataset("cups", "out", "hdf5")
    rollbook.export_dataset("cups", "out", "zarr")
    shutil.rmtree("cups")
    with pytest.raises(rollbook.UsageError, match="may be their last copy"):
        rollbook.collect("reach-v3", "out")


def test_weights_are_kept_if_their_code_is_edited_while_they_train():
    record("cups")
    Path("theirs").mkdir()
    Path("theirs/README.md").write_text("Theirs.")
    with pytest.raises(rollbook.DataError, match=f"theirs changed .* kept in {MODEL}.kept-1$"):
        run(COMMAND % "echo 1 > {out}/weights; echo more >> theirs/README.md")
    assert not MODEL.exists()
    kept = Path(f"{MODEL}.kept-1")
    assert (kept / "weights").read_text() == "1\n"
    assert rollbook.validate(kept).ok


def test_weights_are_kept_if_their_place_is_taken_while_they_train():
    def train(datasets, out, options, seed):
        (out / "weights").write_text("1")
        Path("model").mkdir()
        Path("model/notes.txt").write_text("mine")

    record("cups")
    rollbook.register_agent("blocked", train, print)
    with pytest.raises(rollbook.UsageError, match=r"kept in .*model\.kept-1"):
        rollbook.train_agent("blocked", ["cups"], "model")
    assert [Path(f).read_text() for f in ("model.kept-1/weights", "model/notes.txt")] == [
        "1",
        "mine",
    ]


@pytest.mark.parametrize("file", ["tools/train.py", "tools/network.py", "tools/run.yaml"])
def test_the_scripts_that_a_command_names_count_without_being_declared(file):
    record("cups")
    for folder in ("theirs", "tools"):
        Path(folder).mkdir()
    Path("tools/train.py").write_text("import network\nprint(network.WIDTH)\n")
    Path("tools/network.py").write_text("WIDTH = 1\n")
    Path("tools/run.yaml").write_text("rate: 1\n")
    line = f"cd tools && {sys.executable} train.py --config=run.yaml > {{out}}/weights"
    run(COMMAND % line, until="train")
    with Path(file).open("a") as text:
        text.write("other: 1\n")
    found = {each.path: each.reasons for each in status(Plan(load_params()))}
    assert found[str(MODEL)] == [f"{file} has changed"]


STARTING = """\
import multiprocessing, os, subprocess, time
import rollbook

def train(datasets, out, options, seed):
    fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
    fork.start()
    orphan = subprocess.check_output("setsid sleep 600 > /dev/null 2>&1 & echo $!", shell=True)
    with open("pids", "w") as file:
        print(fork.pid, int(orphan), subprocess.Popen(["sleep", "600"]).pid, file=file)
    %s

rollbook.register_agent("starting", train, print)
"""


@pytest.mark.parametrize("ending", ["1 / 0", f"os.kill(os.getpid(), {signal.SIGKILL:d})"])
def test_all_that_a_plugins_train_starts_ends_with_its_job(ending):
    record("cups")
    Path("plugin.py").write_text(STARTING % ending)
    line = [
        "-m",
        "rollbook",
        "--plugins",
        "plugin.py",
        "train",
        "starting",
        "cups",
        "--out",
        "model",
    ]
    assert subprocess.run([sys.executable, *line], timeout=120).returncode != 0

    def running():
        pids = filter(psutil.pid_exists, map(int, Path("pids").read_text().split()))
        return [pid for pid in pids if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE]

    for _ in range(600):
        if not running():
            break
        time.sleep(0.1)
    assert running() == []


def test_a_process_of_the_callers_own_outlives_a_job():
    started = []
    record("cups")
    rollbook.register_agent(
        "starting", lambda *_: started.append(subprocess.Popen(["sleep", "600"])), print
    )
    with subprocess.Popen(["sleep", "600"]) as own:
        rollbook.train_agent("starting", ["cups"], "model")
        still_runs = [each.poll() is None for each in (own, *started)]
        own.kill()
    assert still_runs == [True, False]
