"""What runs after each kind of change, on the real Snakemake and simulator."""

import json
import shutil

import pytest

from tests.buffers import pusht_buffer
from tests.folders import contents
from tests.integration.project import AGENT_JOBS, Project, task_jobs

pytestmark = pytest.mark.slow

SNAKEMAKE = "snakemake -j 16"


def test_an_override_runs_its_task_and_the_aggregates(project):
    override = "overrides: {coffee-button-v3: {collect: {episodes: 2}}}\n"
    project.edit("params.yaml", "agents:", override + "agents:")
    assert project.jobs_run_by(SNAKEMAKE) == task_jobs("coffee-button-v3") | AGENT_JOBS
    metrics = json.loads((project.root / "reports/metrics.json").read_text())
    assert [task["episodes"] for task in metrics["tasks"].values()] == [2, 1]


def test_a_new_task_runs_itself_and_the_aggregates(project):
    project.edit("params.yaml", "tasks: [", "tasks: [door-unlock-v3, ")
    assert project.jobs_run_by("rollbook run") == task_jobs("door-unlock-v3") | AGENT_JOBS


def test_a_stages_version_runs_that_stage_and_what_follows_and_its_source_nothing(project):
    project.edit("src/rollbook/sim/shots.py", "_MAX_DRIFT = 1e-3", "_MAX_DRIFT = 2e-3")
    assert project.jobs_run_by(SNAKEMAKE) == set()
    project.edit("src/rollbook/stages/render.py", 'render", PICTURE_VERSION', 'render", 1000')
    jobs = task_jobs("handle-press-v3") | task_jobs("coffee-button-v3")
    spared = ("collect", "validate/episodes", "replay")
    expected = {job for job in jobs if not job.startswith(spared)} | {"report"}
    assert project.jobs_run_by(SNAKEMAKE) == expected


def test_a_failed_job_leaves_the_old_artifact_and_the_next_run_finishes(project):
    before = project.artifacts()
    fault = ("        order += [", "        raise OSError('planted')\n        order += [")
    project.edit("src/rollbook/data/formats/rlds/export.py", *fault)
    project.edit("params.yaml", "jpeg_quality: 95", "jpeg_quality: 90")
    result = project.attempt("rollbook run")
    assert result.returncode == 1
    assert "error: planted" in result.stdout + result.stderr
    assert project.artifacts() == before
    project.edit("src/rollbook/data/formats/rlds/export.py", *reversed(fault))
    assert project.jobs_run_by(SNAKEMAKE) == {"export/handle_press_v3", "export/coffee_button_v3"}
    assert project.is_up_to_date()


def test_a_forced_job_that_fails_keeps_its_manifest(project):
    chunk = project.root / "data/datasets/handle-press-v3.zarr/data/action/0/0"
    chunk.write_bytes(chunk.read_bytes()[::-1])
    before = contents(project.root / "data/rlds")
    assert project.attempt("snakemake --forcerun export").returncode == 1
    assert contents(project.root / "data/rlds") == before


@pytest.mark.parametrize(
    ("path", "job"),
    [
        ("data/episodes/handle-press-v3.zarr", "collect/handle-press-v3"),
        ("data/rlds/handle_press_v3/manifest-*.json", "export/handle_press_v3"),
        ("reports/index.html", "report"),
    ],
)
def test_what_is_deleted_is_rebuilt_to_the_same_bytes(project, path, job):
    before = project.artifacts()
    (victim,) = project.root.glob(path)
    shutil.rmtree(victim) if victim.is_dir() else victim.unlink()
    assert not project.is_up_to_date()
    assert project.jobs_run_by(SNAKEMAKE) == {job}
    assert project.artifacts() == before


def test_the_gate_holds_back_what_follows_a_damaged_dataset(project):
    chunk = project.root / "data/datasets/handle-press-v3.zarr/data/action/0/0"
    chunk.write_bytes(chunk.read_bytes()[::-1])
    for folder in ("data/validation/datasets", "data/rlds"):
        shutil.rmtree(project.root / folder)
    result = project.attempt("snakemake")
    assert result.returncode == 1
    assert "data/action/0/0 has changed" in result.stdout + result.stderr
    assert [path.name for path in project.root.glob("data/rlds/*")] == ["coffee_button_v3"]
    assert "Failed validation" in (project.root / "reports/index.html").read_text()
    assert (
        "has changed"
        in (project.root / "reports/pages/tasks/handle-press-v3/index.html").read_text()
    )
    project.run("rollbook run --verify")
    assert project.is_up_to_date()


@pytest.mark.parametrize("command", [SNAKEMAKE, "rollbook run"])
def test_bad_parameters_stop_the_run_before_any_job(tmp_path, command):
    project = Project.create(tmp_path)
    project.edit("params.yaml", "corner4", "korner4")
    result = project.attempt(command)
    assert result.returncode == 2
    assert "unknown camera 'korner4'; did you mean 'corner4'?" in result.stderr
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "data").exists()


def test_an_outside_dataset_joins_at_the_gate(tmp_path):
    project = Project.create(tmp_path)
    pusht_buffer(tmp_path / "my data.zarr")
    (tmp_path / "params.yaml").write_text(
        "sources: {push: my data.zarr}\n"
        "validate: {action_limit: 1}\n"
        "export: {formats: [rlds, lerobot, zarr]}\n"
    )
    assert "action_range" in project.attempt("snakemake exports").stderr
    assert not list(tmp_path.glob("data/rlds/*/manifest-*"))
    project.edit("params.yaml", "action_limit: 1", "action_limit: 1, accept: [action_range]")
    exports = {"export/push", "export_lerobot/push", "export_zarr/push"}
    assert project.jobs_run_by("dvc repro") == {
        "validate/sources/push",
        *exports,
        "data_page/sources/push",
        "report",
    }
    assert project.jobs_run_by(SNAKEMAKE) == set()


def test_j_16_starts_no_more_jobs_than_there_are_cores(tmp_path):
    project = Project.create(tmp_path)
    result = project.attempt("taskset --cpu-list 0 snakemake -j 16 --until collect")
    starts = [line for line in result.stderr.splitlines() if line.startswith("Execute ")]
    assert starts == ["Execute 1 jobs..."] * 2


def test_a_dqn_agents_games_go_through_the_data_stages(tmp_path):
    project = Project.create(tmp_path)
    (tmp_path / "params.yaml").write_text(
        "agents: {Pong_1: {kind: dqn, env: {env_id: pong, max_frames: 400}, steps: 64, num_envs: 2,"
        " note: <b>too short</b>, evaluate: {episodes: 2}, record: {episodes: 1}}}"
    )
    parts = {
        f"from_recording/Pong_1-0/{part}" for part in ("validation", "replay", "rlds/ale_pong_v5")
    }
    stages = {f"{stage}/Pong_1-0" for stage in ("train", "evaluate", "record")}
    pages = {"data_page/recordings/Pong_1-seed-0", "agent_page/Pong_1", "report"}
    assert project.jobs_run_by("dvc repro") == parts | stages | pages
    assert "agents.Pong_1.return" in project.run("dvc metrics show")
    assert "&lt;b&gt;too short" in (tmp_path / "reports/index.html").read_text()
    assert "ale-py" in project.run("rollbook lineage reports/metrics.json")
