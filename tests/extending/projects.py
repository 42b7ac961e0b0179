"""Small projects on the lab's task `slide`, for the tests of long trainings."""

import json
from pathlib import Path

from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.project.status import status

LAB, PATIENT = (Path(__file__).with_name(name) for name in ("lab.py", "patient.py"))
TEST = {"episodes": 3, "videos": 0}
BASE = {
    "tasks": ["slide"],
    "collect": {"episodes": 6},
    "render": {"cameras": []},
    "replay": {"enabled": False},
    "export": {"formats": []},
    "report": {"episodes": 0},
}


def params(sections=(), **agents):
    entries = {name: {"evaluate": TEST} | entry for name, entry in agents.items()}
    return json.dumps(BASE | {"agents": entries} | dict(sections))


def tries(root=Path()):
    return [json.loads(line) for line in (root / "tries").read_text().splitlines()]


def stale_models():
    due = (each for each in status(Plan(load_params())) if each.state != "fresh")
    return {each.path.split("/")[2] for each in due if each.stage == "train"}
