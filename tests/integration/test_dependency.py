"""rollbook in somebody else's environment: without its heavy parts, or with an older torch."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata

import numpy as np
import pytest
from packaging.requirements import Requirement

import rollbook
from tests.folders import REPOSITORY
from tests.integration.project import Project, skip_unless

pytestmark = pytest.mark.slow


def needs(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]


def lend(requirements, site):
    """Link packages and all that they need from this environment, so that pip downloads none."""
    for each in map(Requirement, requirements):
        if each.marker is None or each.marker.evaluate({"extra": ""}):
            package = metadata.distribution(each.name)
            for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(package.locate_file(name))
            lend(package.requires or (), site)


def test_the_skinny_install_converts_datasets_and_names_what_it_lacks(
    dataset, checkpoint, tmp_path
):
    assert set(needs(REPOSITORY / "skinny")) < set(needs(REPOSITORY))
    venv.create(tmp_path / "env")
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    lend(needs(REPOSITORY / "skinny"), site)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", REPOSITORY / "skinny"], check=True)
    subprocess.run([*pip, "check"], check=True)
    assert len(list(tmp_path.glob("env/lib/*/site-packages/*.dist-info"))) < 40
    light = Project(tmp_path, bin=tmp_path / "env/bin")
    light.run(f"rollbook export {dataset} --out rlds --val-share 0")
    light.run("rollbook export rlds --format lerobot --out lerobot")
    light.run("rollbook export lerobot --format zarr --out zarr")
    actions = [
        rollbook.open_dataset(each).episode(2).action for each in (dataset, tmp_path / "zarr")
    ]
    np.testing.assert_array_equal(*actions)
    report = json.loads(light.run(f"rollbook validate {dataset} --json"))
    assert (report["ok"], report["checks"]["resimulation"]) == (True, "skipped")
    assert "install the full rollbook" in report["findings"][0]["message"]
    for line in (
        *("collect reach-v3 --out a", f"render {dataset} --out a", f"train bc {dataset} --out a"),
        *("train dqn --out a", f"evaluate {checkpoint}", f"report {dataset}", "run", "init a"),
    ):
        result = light.attempt(f"rollbook {line}")
        assert result.returncode == 1, line
        assert "Traceback" not in result.stderr
        assert re.fullmatch("error: .*install the full rollbook.*", result.stderr.splitlines()[-1])


def test_every_agent_trains_and_plays_on_the_oldest_torch_allowed(tmp_path):
    other = REPOSITORY / ".venv-old-torch"
    skip_unless(other.exists(), "`make setup-slow` installs the oldest torch")
    (tmp_path / "old").mkdir()
    for package in ("torch", "torchgen", "functorch"):
        (tmp_path / "old" / package).symlink_to(other / "lib/python3.11/site-packages" / package)
    path = os.pathsep.join(
        map(str, (tmp_path / "old", REPOSITORY / "src", sysconfig.get_path("purelib")))
    )

    def run(*arguments):
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": path}, "text": True}
        return subprocess.check_output([other / "bin/python", *arguments], **options)

    (oldest,) = re.findall(r"torch>=([\d.]+)", " ".join(needs(REPOSITORY)))
    assert run("-c", "import torch; print(torch.__version__)").startswith(f"{oldest}.")
    stages = {
        each["stage"] for each in json.loads(run(REPOSITORY / "tests/pins.py", "build")).values()
    }
    assert {"train", "evaluate", "record"} <= stages
