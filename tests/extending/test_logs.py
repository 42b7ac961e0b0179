"""Logged figures reach the status, the live page and TensorBoard while the training runs."""

import json
import os
import subprocess
import threading
import time
from pathlib import Path

import pytest

import rollbook
from rollbook.core.tables import read_csv
from rollbook.project.status import describe_running, running
from tests.extending.projects import params
from tests.folders import REPOSITORY
from tests.pipeline.running import run

CURVE = Path("data/models/a/seed-0/curve.csv")
LOGGING = (
    """for step in 1 2; do echo '{"step": '$step', "loss": 0.'$((10 / step % 10))'}' >> {log}; """
    "sleep 0.3; done; echo no JSON >> {log}; while [ -e hold ]; do sleep 0.02; done; "
    "touch {out}/weights"
)
READ_EVENTS = """
import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1]).Reload()
print(json.dumps({t: [[e.step, e.value] for e in events.Scalars(t)] for t in sys.argv[2:]}))
"""


@pytest.mark.parametrize(
    "entry",
    [
        {"kind": "patient"},
        {"kind": "command", "train": LOGGING, "serve": "true", "options": {"steps": 3}},
    ],
    ids=["plugin", "command"],
)
def test_figures_are_shown_while_the_training_runs(patient, entry):
    seen, page = {}, Path("reports/live/index.html")

    def watch():
        for _ in range(3000):
            if page.exists() and "loss: <b>0.5</b>" in page.read_text() and running():
                seen.update(job=running()[0], events=list(Path("logs").rglob("*tfevents*")))
                break
            time.sleep(0.02)
        Path("hold").unlink()

    Path("hold").touch()
    threading.Thread(target=watch).start()
    run(params(a=entry), until="train")
    assert describe_running(seen["job"]).startswith("train a seed 0: 2/3, loss 0.5")
    assert "should end at" in describe_running(seen["job"])
    assert seen["events"][0].parts[:4] == ("logs", "tensorboard", "a", "seed-0")
    assert read_csv(CURVE)[1] == {"step": 2, "loss": 0.5}  # and no time
    assert not running()
    assert "finished" in page.read_text()


def test_names_stay_text_on_the_live_page_and_in_the_curve(patient):
    def train(datasets, out, options, seed, log):
        log(1, **{"<script>x": 1, "=loss": float("nan")})
        while not os.access("reports/live/index.html", os.F_OK):
            time.sleep(0.02)
        (out / "speed").write_text("0")

    rollbook.register_agent("odd", train, patient.Heading)
    run(params(a={"kind": "odd"}), until="train")
    assert "&lt;script&gt;x" in Path("reports/live/index.html").read_text()
    assert CURVE.read_text() == "step,<script>x,'=loss\n1,1.0,\n"


@pytest.mark.parametrize("figures", [{"loss": "low"}, {"loss": [1, 2]}, {"total_steps": "many"}])
def test_a_figure_that_is_no_number_is_named(store, figures):
    rollbook.register_agent("bad", lambda d, o, p, s, log: log(1, **figures), print)
    with pytest.raises(
        rollbook.PluginError, match=f"single numbers by name.*{next(iter(figures))}"
    ):
        rollbook.train_agent("bad", [store], "model")
    assert not list(Path().glob(".model*"))


@pytest.mark.slow
def test_tensorboard_reads_one_curve_from_all_tries(store):
    def train(datasets, out, options, seed, log, resumed):
        (out / "weights").touch()
        for step in (2, 3, 4) if resumed else (0, 1, 2, 3):
            log(step, loss=step + resumed / 2)
        assert resumed

    rollbook.register_agent("twice", train, print)
    with pytest.raises(rollbook.PluginError):
        rollbook.train_agent("twice", [store], "model", tensorboard="runs")
    rollbook.train_agent("twice", [store], "model", tensorboard="runs")
    (folder,) = Path("runs").iterdir()
    command = [REPOSITORY / ".venv-readers/bin/python", "-c", READ_EVENTS, folder, "loss"]
    wanted = [[0, 0], [1, 1], [2, 2.5], [3, 3.5], [4, 4.5]]
    assert json.loads(subprocess.check_output(command))["loss"] == wanted
    assert [list(row.values()) for row in read_csv(Path("model/curve.csv"))] == wanted
