"""What a project is set up with, and what its rules ask for."""

import json
import shutil
import tomllib
from collections import namedtuple
from pathlib import Path

import pytest

import rollbook
from rollbook.core.documents import read_yaml
from rollbook.project.disk import disk_warning
from rollbook.project.dvc import watch
from rollbook.project.init import SETTINGS, WORKFLOW
from rollbook.project.snakemake import Workflow
from tests.buffers import pusht_buffer
from tests.folders import REPOSITORY, pins


@pytest.fixture
def project(tmp_path, monkeypatch):
    rollbook.init_project(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_a_wheel_carries_what_init_copies():
    build = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    wanted = {name: f"rollbook/template/{name}" for name in (*WORKFLOW, *SETTINGS)}
    assert build["targets"]["wheel"]["force-include"] == wanted


def test_the_conda_environment_agrees_with_the_constraints():
    environment = read_yaml(REPOSITORY / "workflow/envs/rollbook.yaml")
    listed = pins(environment["dependencies"][-1]["pip"])
    assert environment["channels"] == ["conda-forge"]
    assert listed.items() <= pins((REPOSITORY / "constraints.txt").read_text().split()).items()
    needs = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    fetchers = ("aiohttp", "fsspec", "huggingface_hub")  # sources are fetched before any job
    in_jobs = (
        each.replace(">", "=")
        for each in needs
        if not each.startswith(("dvc", "snakemake", "joblib", "psutil", *fetchers))
    )
    assert pins(in_jobs).keys() <= listed.keys()


def test_a_run_that_will_not_fit_gets_a_warning(project, monkeypatch):
    usage = namedtuple("usage", "free")(10**10)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert disk_warning(Workflow(Path("params.yaml")).plan) is None
    assert "10.0 GB free" in disk_warning(Workflow(Path("workflow/presets/mt50_data.yaml")).plan)


def test_on_a_cluster_training_with_cuda_asks_for_a_gpu(project):
    Path("params.yaml").write_text(
        "tasks: reach-v3\nagents: {a: {device: cuda, threads: 3}, b: {}}"
    )
    workflow = Workflow(Path("params.yaml"), on_cluster=True)
    names = {str(path): str(job.artifact.manifest) for path, job in workflow.plan.jobs.items()}
    asked = {path: (workflow.gpus(name), workflow.threads(name)) for path, name in names.items()}
    assert asked.pop("data/models/a/seed-0") == (1, 3)
    assert set(asked.values()) == {(0, 1)}


@pytest.mark.parametrize(("episodes", "threads"), [(2, 1), (200, 4)])
def test_a_lone_job_gets_the_free_cores_unless_it_is_short(project, episodes, threads):
    Path("params.yaml").write_text(f"tasks: reach-v3\ncollect: {{episodes: {episodes}}}")
    workflow = Workflow(Path("params.yaml"))
    workflow.cpus = 4
    job = workflow.plan.jobs[Path("data/episodes/reach-v3.zarr")]
    assert workflow.threads(str(job.artifact.manifest)) == threads


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("curve.csv", "step", "stop"), ("manifest-*.json", '"samples": ', '"samples": 1')],
)
def test_validate_catches_an_edit_of_any_artifact(checkpoint, tmp_path, file, old, new):
    copy = shutil.copytree(checkpoint, tmp_path / "copy")
    assert rollbook.validate(copy).ok
    (path,) = copy.glob(file)
    path.write_text(path.read_text().replace(old, new))
    (finding,) = rollbook.validate(copy).findings
    assert (finding.check, finding.severity) == ("digests", "error")
    assert path.name in finding.message


def test_whatever_draws_with_the_mujoco_back_end_asks_for_a_gpu(project):
    Path("params.yaml").write_text(
        "tasks: reach-v3\nrender: {backend: mujoco}\n"
        "agents: {a: {}, b: {inputs: pixels, more_evaluations: {c: {backend: cpu}}}}"
    )
    workflow = Workflow(Path("params.yaml"), on_cluster=True)
    jobs = workflow.plan.jobs.items()
    asking = {str(path) for path, job in jobs if workflow.gpus(str(job.artifact.manifest))}
    assert asking == {"data/datasets/reach-v3.zarr", "data/evaluations/b/seed-0"}


def test_dvc_gets_more_links_when_a_project_has_more_inputs(project, monkeypatch):
    monkeypatch.setattr("rollbook.project.dvc.Freshness.is_current", lambda *_: True)
    for number in range(20):
        pusht_buffer(Path(f"source{number}"))
    Path("params.yaml").write_text(
        f"sources: {json.dumps({f's{n}': f'source{n}' for n in range(20)})}"
    )
    watch(Workflow(Path("params.yaml")).plan, "datasets")
    links = read_yaml(Path("dvc.yaml"))["stages"]["datasets"]["outs"]
    links = [path for entry in links if isinstance(entry, dict) for path in entry]
    assert {Path(each).resolve() for each in links} >= set(Path.cwd().glob("source*"))


def test_many_rounds_of_dagger_visit_each_earlier_job_once(project):
    Path("params.yaml").write_text(
        "tasks: [reach-v3, push-v3]\nagents: {a: {dagger: {rounds: 20}}}"
    )
    job = Workflow(Path("params.yaml")).plan.jobs[Path("data/evaluations/a/seed-0")]
    earlier = [each.out for each in job.ancestors()]
    assert len(earlier) == len(set(earlier)) == 2 + 21 + 2 * 20 + 1
