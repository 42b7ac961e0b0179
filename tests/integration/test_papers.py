"""The two examples of a researcher's own model, from `rollbook init`, and openpi's real client."""

import json
import os
import re
import signal
import subprocess
import time

import numpy as np
import pytest

import rollbook
from rollbook.core.tables import read_csv
from tests.extending.test_remote import started
from tests.folders import REPOSITORY
from tests.integration.project import Project

pytestmark = pytest.mark.slow

CLIENT = """
import json, sys, time
import numpy as np
from openpi_client.websocket_client_policy import WebsocketClientPolicy
for _ in range(600):
    try:
        client = WebsocketClientPolicy(sys.argv[1])
        break
    except ConnectionRefusedError:
        time.sleep(0.2)
actions = client.infer({"observation/state": np.arange(39) / 39, "prompt": "press it"})["actions"]
try:
    client.infer({"observation/state": np.zeros(3)})
except RuntimeError as error:
    print(json.dumps([np.__version__, actions.tolist(), str(error)]))
"""


@pytest.fixture
def paper(tmp_path):
    Project(tmp_path).run("rollbook init paper")
    return Project(tmp_path / "paper")


def test_the_tutorials_model_is_killed_resumed_fine_tuned_and_compared(paper, tmp_path):
    paper.run("cp workflow/examples/mlp.py workflow/plugins/")
    paper.run("cp workflow/examples/mlp.yaml params.yaml")
    small = {"pick-place-wall": "handle-press-side", "pick-place": "handle-press", "4000": "400"}
    small |= {"50, noise": "3, noise", "episodes: 10": "episodes: 2", "[0, 1, 2]": "[0]"}
    for old, new in (small | {"steps: 1000": "steps: 50", "episodes: 50": "episodes: 2"}).items():
        paper.edit("params.yaml", old, new)
    with (tmp_path / "log").open("w") as output:
        killed = paper.start("rollbook run base", output)
    while not list(paper.root.glob("data/.staging/*/resume-*/out/state.pt")):
        assert killed.poll() is None
        time.sleep(0.02)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.wait()
    printed = paper.run("rollbook run")
    assert re.search(r"^tuned +success [\d.]+% +[\d.]+% to [\d.]+% +2 +1$", printed, re.M)
    table = read_csv(paper.root / "reports/pages/agents/all/table.csv")
    assert (table[-1]["agent"], table[-1]["against"]) == ("tuned", "scratch")
    (paper.root / "options.yaml").write_text("{steps: 400, rate: 0.001}")
    paper.run(
        "rollbook train mlp data/episodes/handle-press-v3.zarr --options options.yaml --out whole"
    )
    resumed, whole = (paper.root / each for each in ("data/models/base/seed-0", "whole"))
    assert rollbook.read_manifest(resumed).files == rollbook.read_manifest(whole).files


def test_lerobots_act_is_trained_and_served_in_its_own_environment(paper):
    paper.variables["PATH"] = (
        f"{os.environ['PATH']}{os.pathsep}{REPOSITORY / '.venv-conda/condabin'}"
    )
    paper.run("cp workflow/examples/act.yaml params.yaml")
    small = {
        "workflow/examples/act_env.yaml": str((REPOSITORY / ".venv-lerobot").resolve()),
        "collect: {episodes: 20": "collect: {episodes: 2",
        "size: 96": "size: 32",
        "steps: 1000": "steps: 3",
        "{episodes: 20}": "{episodes: 1, videos: 0}",
    }
    for old, new in small.items():
        paper.edit("params.yaml", old, new)
    # In two runs, or conda would build rollbook's own environment too, as in test_conda.py.
    paper.run("rollbook run data/exports")
    paper.run("rollbook run data/evaluations --use-conda --allowed-rules train evaluate")
    scores = json.loads((paper.root / "data/evaluations/act/seed-0/scores.json").read_text())
    assert scores["episodes"] == 1
    (config,) = paper.root.glob("data/models/act/seed-0/run/checkpoints/last/*/config.json")
    inputs = json.loads(config.read_text())["input_features"]
    assert inputs.keys() == {"observation.state", "observation.images.corner4"}


def test_openpis_client_gets_the_policys_actions_and_its_errors(checkpoint):
    mapping = "--map=state=observation/state"
    with started("-m", "rollbook", "serve", checkpoint, "--port", 0, mapping) as address:
        python = REPOSITORY / ".venv-openpi/bin/python"
        printed = subprocess.check_output(
            [python, "-c", CLIENT, address], env=os.environ | {"no_proxy": "*"}
        )
    version, actions, error = json.loads(printed)
    wanted = rollbook.load_policy(checkpoint).act({"state": np.arange(39)[None] / 39})
    np.testing.assert_array_equal(actions, wanted)
    assert version.startswith("1.")
    assert "reads `state` as (B, 39), found (1, 3)" in error
