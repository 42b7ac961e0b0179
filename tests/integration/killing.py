"""Kill the jobs of a project in the working directory at random moments, and count the kills.

Each is the real `rollbook job`, forked from a process that has done its imports: otherwise nearly
every moment would fall among those.
"""

import gc
import importlib
import json
import multiprocessing
import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import rollbook
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.rendering.cpu.backend import load_kernels

PARAMS = """\
tasks: [handle-press-v3]
collect: {episodes: 4}
render: {cameras: [corner4], size: 32}
agents: {bc: {steps: 150, width: 32}}
"""
KILLS = 25  # for each stage and signal
MOST_SECONDS_TO_STOP = 60  # only against a hang; the machine may be busy
HEAVY = ["agents.bc.train", "data.formats.rlds.export", "suites.metaworld.simulator", "sim.render"]
PROCESSES = multiprocessing.get_context("fork")


def job(manifest):
    from rollbook.agents import snapshot
    from rollbook.cli.app import main
    from rollbook.data.formats.store import resumable

    # So that many kills fall into a save, and many jobs go on from one.
    snapshot.SECONDS_BETWEEN, resumable.FIRST_SAVE_SECONDS, resumable.WORK_FOR_EACH_SAVE = (
        0.02,
        0,
        2,
    )
    os.dup2(os.open("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    sys.argv = ["rollbook", "job", manifest]
    main()


def attempt(artifact, seconds=None, number=None):
    """Run a job, and send it a signal after so many seconds. Tell whether that stopped it."""
    process = PROCESSES.Process(target=job, args=(str(artifact.manifest),))
    process.start()
    process.join(seconds)
    if process.is_alive():
        os.kill(process.pid, number)
        process.join(MOST_SECONDS_TO_STOP)
    # The exception that SIGTERM raises can make a C library abort, which is just another kill.
    endings = (0, -number, 128 + number, -signal.SIGALRM, -signal.SIGABRT) if number else (0,)
    assert process.exitcode in endings, (process.exitcode, Path("log").read_text()[-2000:])
    return process.exitcode != 0


def check(artifact, wanted):
    """Hold an artifact against the manifest of a job that was not killed."""
    found = artifact.manifest.read_bytes()
    differing = set(found.splitlines()) ^ set(wanted.splitlines())
    assert found == wanted, (artifact.path, sorted(differing))
    assert rollbook.read_manifest(artifact.path).faults(artifact.path) == []


def main():
    for name in (*(f"rollbook.{each}" for each in HEAVY), "rollbook.cli.app", "torch._dynamo"):
        importlib.import_module(name)
    load_kernels()
    gc.freeze()
    Path("params.yaml").write_text(PARAMS)
    rng, kills = random.Random(0), Counter()
    for each in Plan(load_params()).jobs.values():
        if each.stage.name in ("replay", "data_page"):
            continue
        artifact = each.artifact
        attempt(artifact)  # which may compile or import
        start = time.monotonic()
        attempt(artifact)
        seconds, wanted = time.monotonic() - start, artifact.manifest.read_bytes()
        for number in (signal.SIGKILL, signal.SIGTERM) if each.stage.name != "validate" else ():
            name = f"{each.stage.name} {number.name}"
            while kills[name] < KILLS:
                if artifact.manifest.exists() and rng.random() < 0.5:  # else it is replaced
                    shutil.rmtree(each.out)
                if attempt(artifact, rng.uniform(0, seconds), number):
                    kills[name] += 1
                else:  # a job that goes on from a save is shorter
                    seconds *= 0.97
                if each.out.exists():
                    check(artifact, wanted)
            attempt(artifact)
            check(artifact, wanted)
        if each.stage.name == "train":
            break
    print(json.dumps(kills))


if __name__ == "__main__":
    main()
