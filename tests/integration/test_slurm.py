"""The profile for SLURM, on a real one."""

import os
import re
import shutil
import tempfile
import time
from pathlib import Path

import psutil
import pytest

import rollbook
from tests.extending.projects import tries
from tests.folders import REPOSITORY, contents
from tests.integration.project import Project, patient_project, skip_unless, wait_until_held
from tests.integration.slurm import USUAL, cluster

pytestmark = pytest.mark.slow

PARAMS = """\
tasks: [handle-press-v3]
episodes_per_job: 2
collect: {episodes: 3}
render: {cameras: [corner4], size: 32}
export: {merged: []}
sources: {lab: {path: ../lab, simulate: {mode: actions}, export: {formats: []}}}
datasets: {short: {from: lab, transforms: trim_idle}}
"""
# Its plugin would otherwise wait 40 seconds between its looks at a job.
SNAKEMAKE = (
    "snakemake --profile profiles/slurm --slurm-init-seconds-before-status-checks 1 "
    "--latency-wait 2"
)


@pytest.fixture(scope="module")
def slurm():
    skip_unless(os.geteuid() == 0 and shutil.which("sbatch"), "SLURM needs root and its packages")
    skip_unless(not (USUAL / "slurm.conf").exists(), "this machine has a SLURM of its own")
    # Short, since a socket's path must be.
    with tempfile.TemporaryDirectory() as folder, cluster(Path(folder)) as daemons:
        sockets = [each for d in daemons for each in psutil.Process(d.pid).net_connections()]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        yield


def submitted(project, since=0):
    """Give the jobs that SLURM has seen, in order, each as a dict of its fields."""
    lines = project.run("scontrol show job --oneliner").splitlines()
    jobs = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines if line.startswith("JobId")]
    return sorted(jobs, key=lambda job: int(job["JobId"]))[since:]


def test_a_split_task_and_source_give_the_bytes_of_a_local_run_in_one_job(slurm, tmp_path):
    rollbook.collect(
        "handle-press-v3", tmp_path / "store", rollbook.CollectConfig(episodes=3, seed=9)
    )
    rollbook.export_dataset(tmp_path / "store", tmp_path / "lab", "zarr")
    project = Project.create(tmp_path / "on a cluster", PARAMS.replace("size: 32", "size: 20"))
    (project.root / "more.yaml").write_text("collect: {episodes: 3}")
    project.edit("params.yaml", "episodes: 3", "episodes: 1")
    earlier = len(submitted(project))
    project.run(f"{SNAKEMAKE} --configfile params.yaml more.yaml --config 'render={{size: 32}}'")
    (log,) = project.root.glob(".snakemake/log/*")
    assert "Provided resources" not in log.read_text()  # the login node's size limits nothing
    jobs = submitted(project, earlier)
    # The task's parts and two groups; and two parts and a whole for each of the source's jobs.
    assert len(jobs) == 4 + 2 + 3 * 6
    split = {each.name for each in project.root.glob("logs/part/*")}
    assert split == {"collect", "render", "validate", "simulate", "derive", "export"}
    assert {job["JobState"] for job in jobs} == {"COMPLETED"}
    local = Project.create(tmp_path / "local", PARAMS.replace("episodes_per_job: 2", ""))
    local.run("snakemake")
    assert project.artifacts() == local.artifacts()
    assert not contents(project.root / "data/.parts")


def test_all_of_mt50_takes_at_most_120_submissions(slurm, tmp_path):
    project = Project.create(tmp_path, (REPOSITORY / "workflow/presets/mt50_data.yaml").read_text())
    planned = project.run(f"{SNAKEMAKE} --dry-run")
    alone = re.findall(r"^rule (\w+):", planned, re.M)
    assert planned.count("Group job ") == 100
    assert set(alone) <= {"replay", "data_page", "report", "all"}  # which run on the login node


def test_a_failure_in_a_group_costs_the_jobs_before_it_nothing(slurm, tmp_path):
    project = Project.create(
        tmp_path, "tasks: [handle-press-v3]\ncollect: {episodes: 1}\nrender: {cameras: []}\n"
    )
    project.edit(
        "src/rollbook/sim/collect.py",
        "    same = _still",
        "    open('tries', 'a').write('.')\n    same = _still",
    )
    project.edit("src/rollbook/sim/validate.py", "    report.require_ok()", "    raise MemoryError")
    earlier = len(submitted(project))
    assert project.attempt(f"{SNAKEMAKE} --retries 1").returncode == 1
    assert len(submitted(project, earlier)) == 2
    assert (project.root / "tries").read_text() == "."
    assert (
        rollbook.read_manifest(project.root / "data/episodes/handle-press-v3.zarr").summary[
            "episodes"
        ]
        == 1
    )


def test_training_asks_for_a_gpu_and_a_retry_for_twice_as_much(slurm, tmp_path):
    params = "agents: {meta: {kind: maml, device: cuda, iterations: 1}}"
    project = Project.create(tmp_path, params)
    project.edit(
        "profiles/slurm/config.yaml", "# slurm_partition: compute", "slurm_partition: main"
    )
    earlier = len(submitted(project))
    failed = project.attempt(f"rollbook run {SNAKEMAKE.partition(' ')[2]} --retries 1")
    assert failed.returncode == 1
    for text in ("torch finds no CUDA device", "failed at try 2", "log: logs/train/meta-0"):
        assert failed.stderr.count(text) == 1, failed.stderr
    assert "SLURM status is: 'FAILED'" in failed.stderr
    first, second = submitted(project, earlier)
    assert first["TresPerJob"].endswith("gpu:1")

    def asked(job):
        hours, minutes, _ = map(int, job["TimeLimit"].split(":"))
        return int(job["MinMemoryNode"].removesuffix("M")), 60 * hours + minutes

    assert asked(second) == pytest.approx([2 * each for each in asked(first)], abs=1)


def test_a_requeued_training_has_time_to_save_and_goes_on(slurm, tmp_path):
    entry = {"kind": "patient", "options": {"seconds_to_save": 4}}
    project = patient_project(tmp_path / "project", mine=entry)
    project.run("rollbook run datasets")
    (project.root / "hold").touch()
    earlier, log = len(submitted(project)), tmp_path / "log"
    with log.open("w") as output:
        run = project.start(f"rollbook run data/models {SNAKEMAKE.partition(' ')[2]}", output)
    wait_until_held(project, run)
    (job,) = submitted(project, earlier)
    project.run(f"scontrol requeue {job['JobId']}")
    while submitted(project, earlier)[0]["JobState"] != "PENDING":
        time.sleep(0.2)
    project.run(f"scontrol update JobId={job['JobId']} StartTime=now")  # and not in two minutes
    assert run.wait() == 0, log.read_text()
    first, saving, second = tries(project.root)
    assert saving == {"saved": 2, "signals": 1}
    assert (second["resumed"], second["found"], second["out"]) == (True, ["1", "2"], first["out"])
    assert [each["Restarts"] for each in submitted(project, earlier)] == ["1"]
    assert "[1/1] train mine seed 0" in log.read_text()
