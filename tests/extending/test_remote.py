"""Policies across a websocket, and agents that are run by commands."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rollbook
from rollbook.agents.command.template import fill
from rollbook.agents.remote.wire import unpack
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.project.snakemake import Workflow
from tests.extending.conftest import LAB, SERVER
from tests.pipeline.running import run

FEW = rollbook.EvaluateConfig(episodes=3, videos=0)
PYTHON = shlex.quote(sys.executable)
SERVE = f"{PYTHON} {shlex.quote(str(SERVER))} {{port}} {{options.habit}}"


@contextmanager
def started(*command):
    """Run a server whose first number is its port, and yield its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen([sys.executable, *(str(port if a == 0 else a) for a in command)])
    try:
        yield f"ws://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def project(train="ls {data} > {out}/listing", habit="fine", serve=SERVE, **more):
    agent = {"kind": "command", "train": train, "serve": serve, "options": {"habit": habit}}
    agent |= {"data": {"format": "zarr"}, "evaluate": {"episodes": 3, "videos": 0}} | more
    stages = {"render": {"cameras": []}, "replay": {"enabled": False}, "export": {"formats": []}}
    return json.dumps({"tasks": ["slide"], **stages, "agents": {"theirs": agent}})


def marked(mark):
    return [
        each for each in psutil.process_iter(["cmdline"]) if mark in (each.info["cmdline"] or ())
    ]


def test_a_slow_server_is_waited_for_and_gets_the_mapped_fields(lab):
    server = rollbook.ServerConfig(map=["state[:4]=robot:pose"])
    with started(SERVER, 0, "slow") as address:
        scores = rollbook.evaluate(address, FEW, tasks="slide", server=server, out="scores")
    assert scores["success"] == 1
    assert "127.0.0.1" not in rollbook.read_manifest("scores").model_dump_json()
    assert json.loads(Path("scores/tested.json").read_text())["starts"] == "unchecked"


@pytest.mark.parametrize(
    ("habit", "message"),
    [
        ("dies", "closed the connection"),
        ("hangs", "no answer within 0.5 s"),
        ("text", "answered with an error:\nTraceback\nKeyError"),
        ("nan", "NaN or infinity"),
        ("wide", r"the shape \(3, 1, 3\)"),
        ("narrow", r"the shape \(3, 2, 1\)"),
        ("silent", "no 'actions'"),
        ("objects", "arrays of object are refused"),
        ("huge", "exceeds limit"),
    ],
)
def test_a_bad_server_gives_an_error_and_no_score(lab, habit, message):
    server = rollbook.ServerConfig(timeout=0.5 if habit == "hangs" else 60)
    with started(SERVER, 0, habit) as address, pytest.raises(rollbook.RollbookError, match=message):
        rollbook.evaluate(address, FEW, tasks="slide", server=server, out="scores")
    assert not Path("scores").exists()


def test_a_server_that_never_starts_is_given_up(lab):
    with (
        started("-c", "pass") as address,
        pytest.raises(rollbook.RollbookError, match=r"within 0\.3"),
    ):
        rollbook.evaluate(address, tasks="slide", server=rollbook.ServerConfig(wait=0.3))


@given(st.binary(max_size=40))
def test_any_bytes_are_read_or_refused(frame):
    try:
        message = unpack(b"\x81\xa1a" + frame)
    except rollbook.DataError:
        return
    assert list(message) == ["a"]


def test_a_served_checkpoint_scores_and_records_as_it_does_here(store):
    rollbook.train_agent("nearest", [store], "model")
    here = rollbook.evaluate("model", FEW, out="here")
    with started("-m", "rollbook", "serve", "model", "--port", 0, "--plugins", LAB) as address:
        assert rollbook.evaluate(address, FEW, out="there") == here
        rollbook.record(address, "played.zarr")
    for name in ("episodes.csv", "tested.json"):
        assert Path("there", name).read_text() == Path("here", name).read_text()
    rollbook.record("model", "own.zarr")
    actions = (rollbook.Store(each).episode(1).action for each in ("played.zarr", "own.zarr"))
    np.testing.assert_array_equal(*actions)


@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=8))
def test_a_value_reaches_the_shell_as_text_under_any_quotes(text):
    value = f"{text} $(echo no) `echo no` '\" * \\"
    command = (
        """printf '%s\\0' {v} "<{v}>" '<{v}>' \\'{v} "'{v}" {{v}} ${HOME:+} '{"a": {"b": 1}}'"""
    )
    script, variables = fill(command, {"v": value})
    printed = subprocess.check_output(["bash", "-c", script], env=variables).decode().split("\0")
    around = [f"<{value}>"] * 2 + [f"'{value}"] * 2
    assert printed == [value, *around, "{v}", '{"a": {"b": 1}}', ""]


def test_a_command_gets_its_portion_is_scored_and_leaves_no_server(lab, tmp_path):
    Path("theirs/__pycache__").mkdir(parents=True)
    Path("theirs/train.py").write_text("first")
    mark = f"{tmp_path}"
    serve = f"setsid {PYTHON} -c 'import time; time.sleep(99)' {mark} & {SERVE}"
    data = {"format": "hdf5", "episodes": 3}
    train = "cp {data}/demo.hdf5 {out}; touch theirs/__pycache__/{seed}.pyc"
    run(project(train, serve=serve, data=data, code=["theirs"], seeds=[0, 1]))
    assert len(rollbook.open_dataset("data/models/theirs/seed-1/demo.hdf5")) == 3
    assert json.loads(Path("reports/metrics.json").read_text())["agents"]["theirs"]["success"] == 1
    assert not marked(mark)

    def stale():
        return {
            job.stage.name
            for job in Plan(load_params()).jobs.values()
            if not job.artifact.is_whole()
        }

    assert stale() == set()
    Path("params.yaml").write_text(Path("params.yaml").read_text().replace('"fine"', '"other"'))
    assert stale() == {"evaluate", "page", "report"}
    Path("theirs/train.py").write_text("second")
    assert stale() == {"train", "evaluate", "page", "report"}
    with pytest.raises(rollbook.UsageError, match="--serve"):
        rollbook.evaluate("data/models/theirs/seed-0")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"train": "echo bad luck; exit 3"}, r"exited with 3.*\n  bad luck"),
        ({"train": "echo done"}, r"wrote nothing.*\n  done"),
        ({"train": "cp {dat} {out}"}, "train: unknown placeholder 'dat'; did you mean 'data'"),
        ({"serve": "echo no weights {port}"}, r"ended before it took a connection.*\n  no weights"),
        ({"habit": "dies"}, r"closed the connection.*\n  out of memory"),
        ({"code": ["absent"]}, "absent does not exist"),
        (
            {"code": ["theirs"], "train": "touch {out}/model theirs/litter"},
            "changed while the job ran",
        ),
    ],
)
def test_a_failing_command_is_an_error_with_the_end_of_its_log(lab, entry, message):
    Path("theirs").mkdir()
    with pytest.raises(rollbook.RollbookError, match=message):
        run(project(**entry))
    assert not Path("data/evaluations/theirs/seed-0").exists()


def test_no_server_outlives_a_job_that_is_killed(lab, tmp_path):
    Path("workflow/plugins").mkdir(parents=True)
    Path("workflow/plugins/lab.py").write_text(LAB.read_text())
    serve = f"{PYTHON} -c 'import time; time.sleep(99)' {tmp_path}"
    run(project(serve=serve), until="train")
    workflow = Workflow(Path("params.yaml"))
    manifest = workflow.plan.jobs[Path("data/evaluations/theirs/seed-0")].artifact.manifest
    command = f"{workflow.command_for(str(manifest))} {manifest}"
    job = subprocess.Popen(command, shell=True, start_new_session=True)
    while not (servers := marked(str(tmp_path))):
        assert job.poll() is None
        time.sleep(0.1)
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()
    assert psutil.wait_procs(servers, 60)[1] == []
