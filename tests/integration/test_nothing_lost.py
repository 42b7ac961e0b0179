"""Kills, a full disk and two runs at once lose nothing, and need no cleaning up."""

import math
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

import rollbook
from tests.integration.project import Project, skip_unless

pytestmark = pytest.mark.slow

PARAMS = """\
tasks: [handle-press-v3]
collect: {episodes: 4}
render: {cameras: [corner4], size: 32}
export: {merged: [lerobot]}
agents: {bc: {steps: 100, width: 32, evaluate: {episodes: 1, videos: 0}}}
"""
KILLS = 10  # of whole runs. test_kills.py has many more of single jobs


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A project built with fewer episodes, and what an undisturbed run with all of them gives."""
    base = tmp_path_factory.mktemp("undisturbed")
    before = Project.create(base / "before", PARAMS.replace("episodes: 4", "episodes: 2"))
    before.run("rollbook run")
    (before.root / "params.yaml").write_text(PARAMS)
    # glibc then fills new memory, which shows up any byte that was never set.
    after = Project.create(base / "after", PARAMS, {"MALLOC_PERTURB_": "77"})
    after.run("rollbook run")
    return before, after


@pytest.fixture
def project(runs, tmp_path):
    return Project(shutil.copytree(runs[0].root, tmp_path / "project"))


def digests(project):
    """Check all that looks finished against its manifest, and give the digests by folder."""
    found = {}
    for file in project.root.glob("[dr]*/[!.]*/**/manifest-*.json"):
        manifest = rollbook.read_manifest(file.parent)
        assert manifest.faults(file.parent) == []
        found[file.parent.relative_to(project.root)] = manifest.digest
    return found


def assert_each_is_old_or_new(project, runs):
    old, new = map(digests, runs)
    found = digests(project)
    assert found.keys() == old.keys()
    assert [path for path, digest in found.items() if digest not in (old[path], new[path])] == []


def kill(run):
    """SIGKILL a run and all that it started."""
    family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
    with suppress(ProcessLookupError):
        os.killpg(run.pid, signal.SIGKILL)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    run.wait()


def wait_for_job(project, run, log, seconds=math.inf):
    """Wait until a job has taken up its staging folder, and give the rule that started last."""
    since = time.time()
    while run.poll() is None and time.time() < since + seconds:
        with suppress(FileNotFoundError):
            marks = project.root.glob("data/.staging/*/new/.rollbook")
            if any(mark.stat().st_mtime > since for mark in marks):
                return log.read_text().rpartition("localrule ")[2].partition(":")[0]
        time.sleep(0.005)
    return None


def test_kills_at_random_moments(project, runs, tmp_path):
    rng, log, killed, lately = random.Random(0), tmp_path / "log", [], Counter()
    while len(killed) < KILLS:
        with log.open("w") as output:
            run = project.start("rollbook run", output)
        # Each job that starts sets the clock anew, the longer the more its stage has been killed.
        started = wait_for_job(project, run, log)
        while started is not None:
            rule = started
            started = wait_for_job(project, run, log, rng.uniform(0, 0.3 * 2.5 ** lately[rule]))
        if run.poll() is None:
            kill(run)
            killed.append(rule)
            lately[rule] += 1
            assert_each_is_old_or_new(project, runs)
            continue
        assert run.returncode == 0, log.read_text()
        assert project.artifacts() == runs[1].artifacts()
        lately.clear()
        for part in ("data", "reports"):
            shutil.rmtree(project.root / part)
            shutil.copytree(runs[0].root / part, project.root / part)
    assert len(set(killed)) >= 3, killed
    project.run("rollbook run")
    assert project.artifacts() == runs[1].artifacts()


def test_runs_at_once_take_turns_even_when_the_first_is_half_dead(project, runs, tmp_path):
    logs = [tmp_path / f"{number}.log" for number in range(3)]
    with logs[0].open("w") as output:
        first = project.start("snakemake", output)
    wait_for_job(project, first, logs[0])
    later = []
    for log in logs[1:]:
        with log.open("w") as output:
            later.append(project.start("rollbook run", output))
    while not all("waiting for it" in log.read_text() for log in logs[1:]):
        assert first.poll() is None
        time.sleep(0.05)
    wait_for_job(project, first, logs[0])
    first.kill()  # its job goes on, and its lock stays behind
    assert [run.wait() for run in (first, *later)] == [-signal.SIGKILL, 0, 0]
    assert project.artifacts() == runs[1].artifacts()


def test_a_full_disk(project, runs):
    def mount(*arguments):
        return subprocess.run(["mount", *arguments, project.root], capture_output=True).returncode

    skip_unless(mount("-t", "tmpfs", "tmpfs") == 0, "cannot mount a small disk", in_ci=False)
    try:
        shutil.copytree(runs[0].root, project.root, dirs_exist_ok=True)
        outputs = []
        for room in (20_000, 150_000, 400_000, 700_000):
            mount("-o", f"remount,size={shutil.disk_usage(project.root).used + room}")
            result = project.attempt("rollbook run")
            assert_each_is_old_or_new(project, runs)
            outputs += [result.stdout + result.stderr] if result.returncode else []
        assert "warning: this run will write about" in outputs[0]
        assert len(outputs) >= 3
        assert all("No space left on device" in output for output in outputs), outputs
        assert not any("Traceback" in output for output in outputs), "".join(outputs)
        mount("-o", "remount,size=100m")
        project.run("rollbook run")
        assert project.artifacts() == runs[1].artifacts()
    finally:
        subprocess.run(["umount", "--lazy", project.root], check=True)
