"""--use-conda, with the real conda."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.folders import REPOSITORY, pins
from tests.integration.project import Project, skip_unless

pytestmark = pytest.mark.slow

PARAMS = """\
tasks: [handle-press-v3]
collect: {episodes: 2}
render: {cameras: [corner4], size: 32}
export: {merged: [lerobot]}
agents: {bc: {steps: 20, width: 16, evaluate: {episodes: 1, videos: 0}}}
"""


def test_jobs_run_in_the_environment_and_give_the_bytes_of_a_plain_run(tmp_path):
    path = f"{os.environ['PATH']}{os.pathsep}{REPOSITORY / '.venv-conda/condabin'}"
    skip_unless(shutil.which("conda", path=path), "no conda; `make test-all` installs one")
    # Compiling every module of torch would take longer than the whole run.
    variables = {"PATH": path, "PIP_NO_COMPILE": "false"}
    project = Project.create(tmp_path / "my project", PARAMS, variables)
    plain = Project.create(tmp_path / "plain", PARAMS)
    plain.run("rollbook run")
    command = f"snakemake -j 16 --use-conda --conda-prefix {shlex.quote(str(tmp_path / 'envs'))}"
    project.run(command)
    assert project.artifacts() == plain.artifacts()

    (python,) = tmp_path.glob("envs/*/bin/python")
    listing = json.loads(subprocess.check_output([python, "-m", "pip", "list", "--format=json"]))
    installed = pins(f"{each['name']}=={each['version']}" for each in listing)
    wanted = pins((REPOSITORY / "constraints.txt").read_text().splitlines())
    differing = {name for name, version in installed.items() if wanted.get(name) != version}
    assert differing <= {"pip", "setuptools", "wheel"}

    # It has all that robosuite needs, which a job's environment gets without its requirements.
    (beside := tmp_path / "beside").mkdir()
    (beside / "rollbook").symlink_to(REPOSITORY / "src/rollbook")
    later = {"PYTHONPATH": f"{beside}{os.pathsep}{REPOSITORY / '.venv-robosuite-1.5'}"}
    script = "import rollbook; rollbook.make_env('robosuite-lift')"
    subprocess.run([python, "-c", script], env=os.environ | later, check=True)

    # Notes the libraries that a job has loaded.
    (site,) = python.parents[1].glob("lib/python3.11/site-packages")
    notes = tmp_path / "loaded"
    (site / "sitecustomize.py").write_text(
        "import atexit\n"
        f"atexit.register(lambda: open({str(notes)!r}, 'a').write(open('/proc/self/maps').read()))"
    )
    project.edit("params.yaml", "size: 32", "size: 32, backend: mujoco")
    assert "render/handle-press-v3" in project.jobs_run_by(f"{command} datasets")
    loaded = {Path(line.split()[-1]) for line in notes.read_text().splitlines()}
    (driver,) = {path for path in loaded if path.name.startswith("libEGL_")}
    assert driver.is_relative_to(python.parents[1])
    shutil.rmtree(tmp_path / "envs")
