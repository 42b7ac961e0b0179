"""What a training has saved outlives its interruption, and it is given time to save."""

import os
import signal
import threading
import time
from pathlib import Path

import pytest

import rollbook
from rollbook.agents import snapshot
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.project.prune import delete, find_leftovers
from tests.extending.projects import params, tries
from tests.folders import contents
from tests.pipeline.running import run

MODEL = Path("data/models/a/seed-0")


def with_rate(rate):
    return params(a={"kind": "patient", "options": {"rate": rate}})


def fail(text):
    Path("fail").touch()
    with pytest.raises(rollbook.PluginError, match="on fire"):
        run(text)
    Path("fail").unlink()


def prune():
    for leftover in find_leftovers(Plan(load_params())):
        delete(leftover)


def saved():
    return len(list(Path("data/.staging").rglob("steps/2/speed")))


@pytest.fixture
def sigterm_once():
    """Give a function that sends this process SIGTERM once a file is there."""
    before = signal.signal(signal.SIGTERM, lambda *_: None)

    def send_after(pattern):
        def wait():
            while not any(Path().glob(pattern)):
                time.sleep(0.01)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

        threading.Thread(target=wait, daemon=True).start()

    yield send_after
    signal.signal(signal.SIGTERM, before)


def test_the_next_try_finds_the_last_ones_files_at_the_same_path(patient):
    fail(with_rate(1))
    prune()
    run(until="train")
    first, second = tries()
    assert (first["resumed"], first["found"]) == (False, [])
    assert (second["resumed"], second["found"], second["out"]) == (True, ["1", "2"], first["out"])
    rollbook.train_agent("patient", ["data/episodes/slide.zarr"], "whole", {"rate": 1})
    assert rollbook.read_manifest("whole").files == rollbook.read_manifest(MODEL).files
    assert not any(Path("data/.staging").iterdir())


def test_a_changed_job_starts_empty_and_the_work_that_it_replaces_stays_until_prune(patient):
    fail(with_rate(1))
    fail(with_rate(2))
    assert (tries()[-1]["resumed"], saved()) == (False, 2)
    run(with_rate(1), until="train")
    assert (tries()[-1]["found"], tries()[-1]["out"]) == (["1", "2"], tries()[0]["out"])
    assert saved() == 1
    prune()
    assert saved() == 0


def test_prune_takes_the_work_of_a_job_that_has_changed_and_not_run_again(patient):
    fail(with_rate(1))
    Path("params.yaml").write_text(with_rate(2))
    prune()
    assert saved() == 0


def test_work_is_kept_but_not_resumed_once_a_file_that_it_read_has_changed(lab):
    def train(datasets, out, options, seed, resumed):
        (out / "weights").write_text(f"{Path('settings').read_text()} {resumed}")
        assert not os.access("fail", os.F_OK), "on fire"

    rollbook.register_agent("reader", train, print)
    Path("settings").write_text("old")
    fail(params(a={"kind": "reader"}))
    Path("settings").write_text("new")
    run(until="train")
    assert (MODEL / "weights").read_text() == "new False"
    assert [each.read_text() for each in Path("data/.staging").rglob("weights")] == ["old False"]


@pytest.mark.parametrize(
    ("script", "wanted"),
    [
        ("echo . >> {out}/count", ".\n.\n"),
        ("mkdir {out}/run; echo . >> {out}/count", ".\n"),  # as lerobot-train, it refuses old files
    ],
)
def test_a_command_without_resumed_goes_on_from_its_files_or_else_starts_anew(lab, script, wanted):
    entry = {"kind": "command", "train": f"{script}; test ! -e fail", "serve": "true"}
    Path("fail").touch()
    with pytest.raises(rollbook.RollbookError, match="exited with 1"):
        run(params(a=entry))
    Path("fail").unlink()
    run(until="train")
    assert (MODEL / "count").read_text() == wanted
    assert len(list(Path("data/.staging").rglob("count"))) == ("mkdir" in script)


def test_a_failure_with_another_cause_leaves_a_commands_files_where_they_were(lab):
    train = "test ! -e early; echo . >> {out}/count; test ! -e late"
    for obstacle in ("late", "early"):
        Path(obstacle).touch()
        with pytest.raises(rollbook.RollbookError, match="exited with 1"):
            run(params(a={"kind": "command", "train": train, "serve": "true"}))
        Path(obstacle).unlink()
    run(until="train")
    assert (MODEL / "count").read_text() == ".\n.\n"


def test_a_training_that_saves_and_returns_at_sigterm_is_not_finished(patient, sigterm_once):
    Path("hold").touch()
    sigterm_once("data/.staging/*/*/out/steps/2/speed")
    with pytest.raises(SystemExit, match="143"):
        run(with_rate(1))
    assert tries()[-1] == {"saved": 2, "signals": 1}
    assert not MODEL.exists()
    run(until="train")
    assert (MODEL / "rate").read_text() == "1"


@pytest.mark.slow
@pytest.mark.slow
def test_a_command_gets_one_sigterm_and_its_workers_stay_while_it_saves(lab, sigterm_once):
    Path("train.py").write_text(
        "import pathlib, signal, subprocess, sys, time\n"
        "out, signals = pathlib.Path(sys.argv[1]), []\n"
        "if sys.argv[2] == 'true': sys.exit()\n"
        "signal.signal(signal.SIGTERM, lambda *_: signals.append(1))\n"
        "worker = subprocess.Popen(['sleep', '100'])\n"
        "pathlib.Path('ready').touch()\n"
        "while not signals: time.sleep(0.01)\n"
        "time.sleep(2.5)\n"
        "(out / 'saved').write_text(f'{len(signals)} {worker.poll()}')\n"
    )
    train = "cd . && python train.py {out} {resumed} && true"
    sigterm_once("ready")
    with pytest.raises(SystemExit, match="143"):
        run(params(a={"kind": "command", "train": train, "serve": "true"}))
    run(until="train")
    assert (MODEL / "saved").read_text() == "1 None"


@pytest.mark.slow
def test_a_command_that_ignores_sigterm_is_killed_in_the_end(lab, sigterm_once, monkeypatch):
    monkeypatch.setenv("ROLLBOOK_SECONDS_TO_SAVE", "0")
    train = "trap '' TERM; echo $$ > pid; touch ready; sleep 100; touch {out}/done"
    sigterm_once("ready")
    with pytest.raises(SystemExit):
        run(params(a={"kind": "command", "train": train, "serve": "true"}))
    assert not Path("/proc", Path("pid").read_text().strip()).exists()


def test_a_built_in_agent_saves_at_sigterm_and_loses_no_step(
    store, sigterm_once, monkeypatch, capsys
):
    from rollbook.agents.bc import train

    config = rollbook.BcConfig(steps=30, width=8, depth=1, select={"episodes": 1})
    rollbook.train_bc([store], "whole", config)
    monkeypatch.setattr(snapshot, "SECONDS_BETWEEN", 1e9)
    real = train._one_cycle

    def interrupted(step, steps):
        if step == 12:
            signal.raise_signal(signal.SIGTERM)
        return real(step, steps)

    monkeypatch.setattr(train, "_one_cycle", interrupted)
    with pytest.raises(SystemExit, match="143"):
        rollbook.train_bc([store], "resumed", config)
    rollbook.train_bc([store], "resumed", config)
    assert "resuming after step 12" in capsys.readouterr().err
    assert contents(Path("resumed")) == contents(Path("whole"))
