"""Outside the checkout: a wheel or a git URL, `rollbook init`, and the default pipeline."""

import json
import shlex
import shutil
import subprocess
import sys
import sysconfig

import pytest
from ruamel.yaml import YAML

from rollbook.project.init import SETTINGS, WORKFLOW
from tests.folders import REPOSITORY, contents
from tests.integration.project import Project

pytestmark = pytest.mark.slow

SMALL = """\
tasks: [handle-press-v3]
collect: {episodes: 1}
render: {cameras: [corner4], size: 32}
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files that git would hold, as they are now."""
    folder = tmp_path_factory.mktemp("source")
    for part in (*WORKFLOW, *SETTINGS, "src", "pyproject.toml", "README.md"):
        (folder / part).parent.mkdir(exist_ok=True)
        copy = shutil.copytree if (REPOSITORY / part).is_dir() else shutil.copy
        copy(REPOSITORY / part, folder / part)
    Project(folder).run("git init")
    Project(folder).commit()
    return folder


def start_project(requirement, folder):
    """Install rollbook alone in a new environment, which borrows the libraries of this one."""
    environment = folder / "my env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    python = environment / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement]
    subprocess.run(pip, check=True)
    (site,) = environment.glob("lib/*/site-packages")
    # A folder named like this is not searched for its own .pth files, and so hides the checkout.
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    for tool in ("snakemake", "dvc"):
        script = environment / "bin" / tool
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} -m {tool} "$@"\n')
        script.chmod(0o755)
    outside = Project(folder, bin=environment / "bin")
    assert str(site) in outside.run("python -c 'import rollbook; print(rollbook.__file__)'")
    outside.run("rollbook init 'my project'")
    return Project(folder / "my project", bin=outside.bin)


def test_from_a_git_url_each_way_to_run_works(repository, tmp_path):
    project = start_project(f"git+{repository.as_uri()}", tmp_path)
    for part in ("workflow", "profiles"):
        assert contents(project.root / part) == contents(repository / part)
    assert project.run("git status --short") == ""
    (project.root / "params.yaml").write_text(SMALL)
    assert "render/handle-press-v3" in project.jobs_run_by("rollbook run datasets")
    assert "export/handle_press_v3" in project.jobs_run_by("snakemake exports")
    assert project.jobs_run_by("dvc repro") == {"data_page/tasks/handle-press-v3", "report"}


def shrink(file):
    """Keep every stage and kind of agent of the default parameters, at a size for a test."""
    params = YAML().load(file)
    params["tasks"], params["render"]["size"] = ["drawer-open-v3"], 32
    params["collect"]["episodes"] = 2
    cloning, game, meta = params["agents"].values()
    cloning["steps"], cloning["evaluate"]["episodes"], cloning["select"]["episodes"] = 20, 1, 1
    game["steps"], game["env"]["max_frames"], game["evaluate"]["episodes"] = 64, 400, 2
    meta["iterations"], meta["evaluate"]["batches"] = 1, 1
    YAML().dump(params, file)


def test_from_a_wheel_the_default_pipeline_goes_through_dvc(repository, tmp_path, request):
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository]
    subprocess.run(pip, check=True)
    project = start_project(*tmp_path.glob("*.whl"), tmp_path)
    if not request.config.getoption("--full-size"):
        shrink(project.root / "params.yaml")
    project.run("dvc repro")
    assert project.jobs_run_by("rollbook run") == set()
    project.run(f"dvc remote add --default folder {shlex.quote(str(tmp_path / 'my remote'))}")
    project.commit()
    project.run("dvc push")

    project.run("git clone . ../clone")
    clone = Project(tmp_path / "clone", bin=project.bin)
    clone.run("dvc pull")
    assert clone.jobs_run_by("snakemake") == set()
    assert clone.artifacts() == project.artifacts()
    experiment = "dvc exp run --name other -S agents.navigation.evaluate.seed=1"
    assert clone.jobs_run_by(experiment) == {
        "evaluate/navigation-0",
        "agent_page/navigation",
        "report",
    }
    changed = json.loads(clone.run("dvc metrics diff HEAD other --json"))["reports/metrics.json"]
    assert "agents.navigation.steps.1.gain.return" in changed
    page = (clone.root / "reports/pages/agents/navigation/index.html").read_text()
    assert page.count('aria-label="y by x"') == 6
