"""The worked example, on a simulator that rollbook knows nothing of."""

import json

import pytest

import rollbook
from tests.integration.project import Project

pytestmark = pytest.mark.slow


def test_fetch_runs_from_init_and_the_default_agent_solves_it(tmp_path):
    Project(tmp_path).run("rollbook init paper")
    project = Project(tmp_path / "paper")
    project.run("cp workflow/examples/fetch.py workflow/plugins/")
    assert len((project.root / "workflow/plugins/fetch.py").read_text().splitlines()) < 60
    project.run("rollbook run --params workflow/examples/fetch.yaml --config export.formats=[]")
    scores = json.loads((project.root / "reports/metrics.json").read_text())["agents"]["state_bc"]
    assert scores["episodes"] == 50
    assert scores["success"] >= 0.9
    gate = project.root / "data/validation/datasets/fetch-pick-place/report.json"
    assert json.loads(gate.read_text())["checks"]["resimulation"] == "passed"
    # The goal's red marker, which the environment only moves when it draws itself.
    store = rollbook.Store(project.root / "data/datasets/fetch-pick-place.zarr")
    firsts = [store.frames(index, "external_camera_0", 0, 1)[0].astype(int) for index in range(9)]
    marks = [(frame[..., 0] - frame[..., 1] > 100).nonzero() for frame in firsts]
    assert (
        len({(round(rows.mean()), round(columns.mean())) for rows, columns in marks if len(rows)})
        > 4
    )
