"""A stage, a suite, a format and a kind of agent are one file each, outside the package."""

import json
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner
from websockets.sync.server import serve

import rollbook
from rollbook.agents.remote.wire import pack
from rollbook.cli.app import app
from rollbook.core.tables import read_csv
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.project.status import status
from tests.pipeline.running import run

ADDITIONS = Path(__file__).with_name("additions")
BASE = """
tasks: [walks]
collect: {episodes: 4}
render: {cameras: []}
replay: {enabled: false}
report: {episodes: 1}
"""
PARAMS = f"""{BASE}
export: {{formats: [walk]}}
lengths: {{bins: 2}}
agents:
  mine:
    kind: stride
    device: cpu
    select: {{checkpoints: 3, episodes: 2}}
    evaluate: {{episodes: 3}}
"""
MODEL = Path("data/models/mine/seed-0")


@pytest.fixture(autouse=True)
def _plugins(forgetful):
    shutil.copytree(ADDITIONS, "workflow/plugins", ignore=shutil.ignore_patterns("__pycache__"))


def stale():
    return {each.path for each in status(Plan(load_params())) if each.state != "fresh"}


def scores():
    return json.loads(Path("reports/metrics.json").read_text())["agents"]["mine"]


def test_all_four_run_in_the_workflow_with_their_pages():
    plan = run(PARAMS)
    assert len(rollbook.open_dataset("data/exports/walk/walk_far")) == 4
    assert (scores()["success"], set(scores()["tasks"])) == (1, {"walk-far", "walk-near"})
    overview = Path("reports/index.html").read_text()
    for page in ("tasks/walk-far", "agents/mine", "results/lengths"):
        assert f"pages/{page}/index.html" in overview
    rows = read_csv(Path("reports/pages/results/lengths/results.csv"))
    longest = max(map(len, rollbook.Store("data/episodes/walk-far.zarr").episodes()))
    assert (rows[0]["dataset"], rows[0]["longest"]) == ("walk-far", longest)
    assert 'src="walk-far-0.png"' in Path("reports/pages/results/lengths/index.html").read_text()
    assert plan.jobs[Path("data/results/lengths/walk_far")].needs.mem_mb == 123

    command = ["lengths", "data/episodes/walk-far.zarr", "--bins", "2", "--out", "by-hand"]
    assert CliRunner().invoke(app, command).exit_code == 0
    ours, theirs = map(rollbook.read_manifest, ("by-hand", "data/results/lengths/walk_far"))
    assert (ours.key, ours.files) == (theirs.key, theirs.files)
    assert "Bars in the histogram" in CliRunner().invoke(app, ["lengths", "--help"]).output

    Path("params.yaml").write_text(PARAMS.replace("bins: 2", "bins: 3"))
    assert {path for path in stale() if path.startswith("data")} == {
        "data/results/lengths/walk_far",
        "data/results/lengths/walk_near",
    }


def test_a_plugin_agent_resumes_logs_and_has_its_best_checkpoint_chosen(monkeypatch, capsys):
    monkeypatch.setenv("INTERRUPT_TRAINING", "1")
    with pytest.raises(rollbook.PluginError, match="interrupted"):
        run(PARAMS)
    assert "train stride: step 1, loss 1" in capsys.readouterr().err
    run()
    assert (MODEL / "device").read_text() == "cpu from step 2"
    assert [row["loss"] for row in read_csv(MODEL / "curve.csv")] == [1, 1 / 2, 1 / 3]
    assert [row["chosen"] for row in read_csv(MODEL / "selection.csv")] == [False, True, False]
    assert rollbook.load_policy(MODEL).stride == 1
    assert len(list(MODEL.glob("steps/*"))) == 3


@contextmanager
def striding(stride):
    def answer(connection):
        connection.send(pack({}))
        for _ in connection:
            connection.send(pack({"actions": np.float32([stride[0]])}))

    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def test_a_server_is_an_agent_whose_old_score_is_never_taken_for_current(monkeypatch):
    stride = [1]
    with striding(stride) as url:
        entry = f"kind: server, url: '{url}', tasks: [walks], evaluate: {{episodes: 2, videos: 0}}"
        params = f"{BASE}export: {{formats: []}}\nagents: {{mine: {{{entry}}}}}"
        for stride[0] in (1, 0):
            monkeypatch.setenv("ROLLBOOK_UNNAMED_REVISION", f"run {stride}")
            run(params)
            assert scores()["success"] == stride[0]
        run(params.replace("kind: server", "kind: server, revision: a"))
    monkeypatch.delenv("ROLLBOOK_UNNAMED_REVISION")
    assert not stale()
    tested = json.loads(Path("data/evaluations/mine/seed-0/tested.json").read_text())
    assert tested["starts"] == "unchecked"


def test_a_game_is_a_task_for_any_policy(tmp_path):
    class Idle:
        def reset(self, task):
            pass

        def act(self, observations):
            assert observations["frames"].shape[1:] == (4, 84, 84)
            return np.zeros(len(observations["frames"]))

    config = rollbook.RecordConfig(episodes=1, max_steps=5)
    rollbook.record(Idle(), "games.zarr", config, task="ALE/Pong-v5")
    assert rollbook.validate("games.zarr").checks["resimulation"] == "passed"
    with pytest.raises(rollbook.UsageError, match="evaluate on it alone"):
        rollbook.evaluate_policy(Idle(), ["ALE/Pong-v5", "reach-v3"])
