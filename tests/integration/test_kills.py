"""A job that is killed at any moment, however often, ends with the same bytes."""

import json
import subprocess
import sys

import pytest

from tests.folders import REPOSITORY

pytestmark = pytest.mark.slow


def test_200_kills_over_collect_render_export_and_train(tmp_path):
    command = [sys.executable, REPOSITORY / "tests/integration/killing.py"]
    kills = json.loads(subprocess.check_output(command, cwd=tmp_path))
    stages = ("collect", "render", "export", "train")
    assert kills == {f"{stage} {name}": 25 for stage in stages for name in ("SIGKILL", "SIGTERM")}
