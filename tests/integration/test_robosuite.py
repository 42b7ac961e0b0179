"""People's demonstrations in a project, under both series of robosuite, and back in robomimic."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import h5py
import numpy as np
import pytest

import rollbook
from rollbook.suites.robosuite.importing import package_folder
from tests.folders import REPOSITORY
from tests.integration.project import Project, skip_unless
from tests.suites.robosuite.demos import LIFT

pytestmark = pytest.mark.slow

LATER = REPOSITORY / ".venv-robosuite-1.5"
PARAMS = """\
sources:
  people:
    path: demo.hdf5
    simulate: {mode: actions}
    render: {size: 32}
    export: {formats: [lerobot], for: {robomimic: {render: {size: 32}}}}
report: {episodes: 1}
agents:
  states: {steps: 20, width: 16, data: {from: [people]}, evaluate: {episodes: 1, videos: 0}}
  pixels: {inputs: pixels, steps: 5, data: {from: [people]}, evaluate: {episodes: 1, videos: 0}}
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("people") / "project", PARAMS)
    shutil.copy(LIFT, project.root)
    project.run("rollbook run")
    return project


def test_they_are_simulated_rendered_validated_exported_and_learnt_from(project):
    data = project.root / "data"
    for gate in ("episodes", "datasets"):
        report = json.loads((data / f"validation/{gate}/people/report.json").read_text())
        assert report["checks"]["resimulation"] == "passed"
    episode = rollbook.open_dataset(data / "lerobot/people").episode(0)
    assert (len(episode), episode.task, episode.success) == (482, "robosuite-lift", True)
    assert list(episode.frames) == ["agentview", "robot0_eye_in_hand"]
    card = json.loads((data / "models/pixels/seed-0/checkpoint.json").read_text())
    assert card["inputs"][3:] == ["robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos"]
    scores = json.loads((project.root / "reports/metrics.json").read_text())["agents"]
    assert {name: own["episodes"] for name, own in scores.items()} == {"states": 1, "pixels": 1}
    page = (project.root / "reports/pages/sources/people/index.html").read_text()
    assert "Of 3 demonstrations, 3 succeed" in page
    assert project.is_up_to_date()
    with h5py.File(project.root / "demo.hdf5", "r+") as file:
        file["data/demo_1/actions"][0, 0] = 0.5
    assert not project.is_up_to_date()


ROBOMIMIC = """
import runpy, sys, types
# robomimic 0.3.0 imports these two, and does not need them for robosuite 1.4.
builder = types.SimpleNamespace(MujocoException=OSError)
sys.modules["mujoco_py"] = types.SimpleNamespace(builder=builder)
sys.modules["egl_probe"] = types.SimpleNamespace(get_available_devices=list)
sys.argv = sys.argv[1:]
runpy.run_module("robomimic.scripts." + sys.argv[0], run_name="__main__")
"""


@pytest.mark.usefixtures("opengl")
def test_robomimics_own_playback_and_rollouts_run_on_the_export(project, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/robosuite").symlink_to(package_folder("robosuite"))

    def robomimic(*arguments):
        command = [REPOSITORY / ".venv-lerobot/bin/python", "-c", ROBOMIMIC, *arguments]
        variables = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "MUJOCO_GL": "egl"}
        variables["NUMBA_DISABLE_JIT"] = "1"
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(command, cwd=tmp_path, env=variables, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    folder = project.root / "data/exports/for_robomimic/people"
    dataset = ("--dataset", folder / "demo.hdf5")
    filmed = ("--n", "1", "--video_path", "played.mp4", "--video_skip", "240")
    printed = robomimic("playback_dataset", *dataset, *filmed, "--use-actions")
    drifts = [float(line.split()[4]) for line in printed.splitlines() if "diverged" in line]
    assert "Playing back episode: demo_0" in printed
    assert max(drifts, default=0) < 1e-3
    assert (tmp_path / "played.mp4").stat().st_size

    robomimic(
        "dataset_states_to_obs", *dataset, "--n", "1", "--output_name", tmp_path / "theirs.hdf5"
    )
    with h5py.File(folder / "demo.hdf5") as ours, h5py.File(tmp_path / "theirs.hdf5") as theirs:
        for key in ("obs/object", "obs/robot0_eef_pos", "obs/robot0_gripper_qpos"):
            # robosuite's positions after a step are those of one substep before its state.
            np.testing.assert_allclose(
                ours["data/demo_0"][key], theirs["data/demo_0"][key], atol=5e-3
            )

    config = json.loads((folder / "config.json").read_text())
    config["experiment"]["rollout"] |= {"n": 1, "horizon": 3, "rate": 1}
    config["experiment"]["epoch_every_n_steps"] = 1
    config["train"] = {"num_epochs": 1, "batch_size": 2, "output_dir": str(tmp_path / "run")}
    (tmp_path / "short.json").write_text(json.dumps(config))
    printed = robomimic("train", "--config", "short.json", *dataset)
    assert "Success_Rate" in printed, printed
    assert "finished run successfully" in printed, printed


def on_1_5(*arguments):
    skip_unless(LATER.exists(), "`make setup-slow` installs robosuite 1.5")
    variables = os.environ | {"PYTHONPATH": str(LATER)}
    subprocess.run([sys.executable, *arguments], cwd=REPOSITORY, env=variables, check=True)


def test_robosuite_1_5_is_the_stock_one_too(tmp_path):
    chosen = "(lift and not two) or transport or each_controller or grasp or own_recordings"
    file = "tests/suites/robosuite/test_same_simulator.py"
    on_1_5("-m", "pytest", file, "-k", chosen, "-p", "no:cacheprovider", "--basetemp", tmp_path)


def test_under_conda_each_source_gets_the_robosuite_that_its_file_needs(tmp_path):
    path = f"{os.environ['PATH']}{os.pathsep}{REPOSITORY / '.venv-conda/condabin'}"
    skip_unless(shutil.which("conda", path=path), "no conda; `make test-all` installs one")
    params = "sources: {later: {path: later.hdf5, simulate: , export: {formats: []}}}"
    # The environment is bare, and borrows what it lacks, since installing torch takes minutes.
    (site := tmp_path / "user/lib/python3.11/site-packages").mkdir(parents=True)
    ours = sysconfig.get_path("purelib")
    (site / "usercustomize.py").write_text(
        f"import sys\nif 'pip' not in sys.orig_argv: sys.path.append({ours!r})"
    )
    variables = {"PATH": path, "PYTHONUSERBASE": str(tmp_path / "user"), "PIP_NO_COMPILE": "false"}
    project = Project.create(tmp_path / "project", params, variables)
    (project.root / "workflow/envs/rollbook.yaml").write_text(
        "channels: [conda-forge]\ndependencies: [python=3.11, pip]\n"
    )
    record = "import sys; from tests.suites.robosuite import stock; stock.record(sys.argv[1], 1)"
    on_1_5("-c", record, project.root / "later.hdf5")

    refused = project.attempt("rollbook run datasets")
    assert "needs robosuite 1.5.2, and 1.4.0 is installed" in refused.stdout + refused.stderr
    project.run(f"rollbook run datasets --use-conda --conda-prefix {tmp_path / 'envs'}")
    store = rollbook.Store(project.root / "data/episodes/simulated/later.zarr")
    assert store.attributes["replay_report"]["played_with"]["robosuite"] == "1.5.2"
    assert store.episode(0).success
    assert project.jobs_run_by("rollbook run datasets") == set()
    shutil.rmtree(tmp_path / "envs")
