import json
import os
import pty
import subprocess
import sys

import pytest

from rollbook.data.formats.yarr.writer import write_replay
from tests.folders import array

COMMAND = [sys.executable, "-m", "rollbook"]


def rollbook(line, cwd):
    return subprocess.run([*COMMAND, *line.split()], cwd=cwd, capture_output=True, text=True)


def succeeds(line, cwd):
    result = rollbook(f"{line} --json", cwd)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.slow
def test_the_commands_lead_from_a_task_to_a_score(tmp_path):
    assert succeeds("collect coffee-button-v3 --episodes 1 --seed 3 --out e", tmp_path)["steps"] > 9
    succeeds("render e --cameras corner --size 16x24 --out d", tmp_path)
    assert array(tmp_path / "d", "data/corner").shape[1:] == (3, 16, 24)
    assert succeeds("validate d", tmp_path)["findings"] == []
    exported = succeeds("export d --format rlds --out rlds", tmp_path)
    assert (tmp_path / exported["path"] / "features.json").exists()
    succeeds("export d --format yarr --augment-every 0 --out r", tmp_path)
    assert "corner_rgb" in succeeds("inspect r --view-replay 0", tmp_path)["keys"]
    assert (tmp_path / succeeds("report r", tmp_path)["path"]).exists()
    assert succeeds("lineage r", tmp_path)["artifacts"][-1]["path"] == "e"
    assert succeeds("train bc d --steps 20 --out m", tmp_path)["tasks"] == ["coffee-button-v3"]
    scores = succeeds("evaluate m --episodes 1 --seed 2", tmp_path)
    assert scores["ci_low"] <= scores["success"] <= scores["ci_high"]


def test_bad_data_exits_with_1_and_its_findings(dataset_copy):
    array(dataset_copy, "data/action")[7, 0] *= 0.9
    result = rollbook("validate copy.zarr --json", dataset_copy.parent)
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"]) == (1, False)
    expected = {"check": "resimulation", "severity": "error", "episode": 0, "step": 7}
    errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
    assert expected.items() <= errors[-1].items()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("collect reach --out x", "did you mean 'reach-v3'"),
        ("collect reach-v3 --episodes 0 --out x", "episodes"),
        ("collect reach-v3 --instructions none.json --out x", "cannot read none.json"),
        ("render x --cameras corner5 --out y", "unknown camera 'corner5'"),
        ("render x --out y", "x does not exist"),
        ("validate .", "is not a dataset"),
        ("export x --format netcdf --out y", "unknown format"),
        ("evaluate .", "not a checkpoint"),
        ("status", "cannot read params.yaml"),
        ("run", "has no Snakefile"),
    ],
)
def test_a_bad_call_exits_with_2_and_no_traceback(tmp_path, line, message):
    result = rollbook(f"{line} --json", tmp_path)
    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert json.loads(result.stdout)["ok"] is False
    assert not list(tmp_path.iterdir())


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "rollbook", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "pydantic", "torch", "mujoco", "zarr", "snakemake"}


def test_a_terminal_gets_a_progress_bar(tmp_path):
    reader, writer = pty.openpty()
    command = [*COMMAND, "collect", "reach-v3", "--episodes", "2", "--out", "e"]
    subprocess.run(command, cwd=tmp_path, stderr=writer, env=os.environ | {"TERM": "xterm"})
    assert "━" in os.read(reader, 65536).decode(errors="ignore")


@pytest.mark.slow
def test_doctor_finds_this_machine_fit(tmp_path):
    states = {each["check"]: each["state"] for each in succeeds("doctor", tmp_path)["checks"]}
    assert states["simulator"] == states["torch"] == "ok"


@pytest.mark.parametrize("mode", ["", "--json", "--view-replay 1", "--view-replay 1 --json"])
def test_inspect_saves_what_it_prints_in_every_mode(tmp_path, mode):
    (tmp_path / "r").mkdir()
    write_replay(
        tmp_path / "r", [{"terminal": t, "episode_idx": 0, "initial_frame": 0} for t in (1, -1)]
    )
    (tmp_path / "r/init_frame_to_idx.pkl").unlink()
    result = rollbook(f"inspect r {mode} --save-output saved.txt", tmp_path)
    assert (tmp_path / "saved.txt").read_text() == result.stdout
    assert ("episode_idx" if "view" in mode else "no init_frame_to_idx.pkl") in result.stdout


def test_inspect_does_not_save_over_the_data(tmp_path):
    write_replay(tmp_path, [{"terminal": -1}])
    assert rollbook("inspect . --save-output 0.replay", tmp_path).returncode == 2
    assert succeeds("inspect . --view-replay 0", tmp_path)["terminal"] == -1
