"""Snakemake and the real DVC agree on what is up to date."""

import json
import shutil

import pytest

import rollbook
from tests.buffers import pusht_buffer
from tests.integration.project import AGENT_JOBS, ALL_JOBS, Project, task_jobs

pytestmark = pytest.mark.slow


def test_either_tool_after_the_other_recomputes_nothing_and_both_give_one_result(built, tmp_path):
    project = Project.create(tmp_path / "project")  # `built` went the other way round
    assert project.jobs_run_by("dvc repro") == ALL_JOBS
    assert project.jobs_run_by("snakemake -j 16") == set()
    assert project.artifacts() == built.artifacts()
    assert "agents.bc.success" in project.run("dvc metrics show")


def test_a_fresh_clone_pulls_and_runs_nothing(built, clone):
    clone.run("dvc pull")
    clone.run("dvc status -q")
    assert clone.jobs_run_by("snakemake -j 16") == set()
    assert clone.artifacts() == built.artifacts()


def test_a_fresh_clone_pulls_and_runs_what_a_parameter_made_stale(clone):
    clone.run("dvc pull")
    clone.edit("params.yaml", "jpeg_quality: 95", "jpeg_quality: 80")
    assert clone.jobs_run_by("dvc repro") == {"export/handle_press_v3", "export/coffee_button_v3"}


def test_a_learning_rate_runs_its_agent_and_the_older_commit_then_runs_nothing(built, project):
    project.edit("params.yaml", "1e-3", "3e-4")
    assert project.jobs_run_by("dvc repro") == AGENT_JOBS
    project.commit()
    plots = json.loads(project.run("dvc plots diff HEAD~1 --json"))["data"]
    (curve,) = plots["reports/summary/curves/bc-seed-0.csv"]
    assert len({point["loss"] for point in curve["content"]["data"]["values"]}) == 2
    assert {"reports/summary/agents.csv", "reports/summary/tasks.csv"} < plots.keys()
    project.run("git checkout HEAD~1")
    project.run("dvc checkout")
    assert project.jobs_run_by("snakemake -j 16") == set()
    assert project.artifacts() == built.artifacts()


def test_an_experiment_in_a_copy_has_its_own_metrics(project):
    project.run("dvc exp run --temp --name more -S agents.bc.evaluate.episodes=2")
    shown = json.loads(project.run("dvc metrics diff HEAD more --json"))
    episodes = shown["reports/metrics.json"]["agents.bc.episodes"]
    assert (episodes["old"], episodes["new"]) == (2, 4)


def test_selections_open_in_a_clone_that_has_pulled(tmp_path):
    pusht_buffer(tmp_path / "push")
    params = f"sources: {{push: {tmp_path / 'push'}}}\nexport: {{formats: []}}\ndatasets:\n"
    params += "  most: {from: push, exclude: [0]}\n  one: {from: most, episodes: 1}\n"
    project = Project.create(tmp_path / "project", params)
    project.run("dvc repro datasets")
    project.run(f"dvc remote add --default folder {tmp_path / 'remote'}")
    project.commit()
    project.run("dvc push")
    Project(tmp_path).run("git clone project deeper/clone")
    shutil.rmtree(project.root / "data")
    (clone := Project(tmp_path / "deeper/clone")).run("dvc pull datasets")
    assert clone.jobs_run_by("snakemake datasets") == set()
    (episode,) = rollbook.open_dataset(clone.root / "data/datasets/derived/one.zarr").episodes()
    assert (episode.action == rollbook.open_dataset(tmp_path / "push").episode(1).action).all()


def test_a_project_without_cameras_or_agents_reproduces(tmp_path):
    project = Project.create(tmp_path / "project")
    params = "\ufefftasks: reach-v3\r\ncollect: {episodes: 1}\r\nrender: {cameras: []}\r\n"
    (project.root / "params.yaml").write_bytes(params.encode())
    expected = task_jobs("reach-v3") - {"render/reach-v3", "validate/datasets/reach-v3"}
    expected.add("report")
    assert project.jobs_run_by("dvc repro") == expected
