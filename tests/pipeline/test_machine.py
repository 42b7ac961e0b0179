"""A run shares out the GPUs and the memory that it has been given."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from rollbook.core import gpus, machine
from rollbook.project.snakemake import Workflow

PARAMS = """
tasks: [reach-v3]
render: {cameras: []}
agents:
  auto: {}
  on_cpu: {device: cpu, evaluate: {device: auto}}
  wide: {kind: command, train: "x {out}", serve: y, resources: {gpus: 8}}
  theirs: {kind: command, train: "x {out}", serve: y}
  modest: {kind: command, train: "x {out}", serve: y, device: cpu}
"""


@pytest.mark.parametrize(
    ("variable", "names"),
    [("2, 0,2", ["2", "0"]), ("", []), ("1,-1,0", ["1"]), ("NoDevFiles", []), ("GPU-a", ["GPU-a"])],
)
def test_visible_gpus_are_read_as_cuda_reads_them(monkeypatch, variable, names):
    monkeypatch.setenv(gpus.VISIBLE, variable)
    assert gpus.visible_gpus() == names


def test_without_the_variable_nvidia_smi_counts_them(monkeypatch, tmp_path):
    listing = "GPU 0: H100 (UUID: GPU-a)\n  MIG 1g.10gb Device 0: (UUID: MIG-c)\nGPU 1: H100"
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv(gpus.VISIBLE, raising=False)
    assert gpus.visible_gpus() == ["0", "1"]


def test_jobs_get_free_gpus_and_share_evenly_only_when_none_is_left(tmp_path):
    def claim(count):
        return gpus.claimed(["4", "5", "7"], count, tmp_path)

    with ExitStack() as stack:
        with claim(2) as first:
            assert (first, stack.enter_context(claim(1))) == (["4", "5"], ["7"])
        later = [stack.enter_context(claim(1)) for _ in range(4)]
    assert later == [["4"], ["5"], ["4"], ["5"]]


@pytest.mark.usefixtures("in_tmp_path")
@pytest.mark.parametrize(
    ("visible", "on_cluster", "wanted"),
    [
        ("0,1", False, {"auto": (1, 0), "on_cpu": (0, 1), "wide": (2, 2), "theirs": (1, 1)}),
        ("", False, {"auto": (0, 0), "on_cpu": (0, 0), "wide": (8, 8), "theirs": (0, 0)}),
        ("0,1", True, {"auto": (0, 0), "on_cpu": (0, 0), "wide": (8, 8), "theirs": (0, 0)}),
    ],
)
def test_a_job_that_can_use_a_gpu_is_given_one_here(monkeypatch, visible, on_cluster, wanted):
    monkeypatch.setenv(gpus.VISIBLE, visible)
    Path("params.yaml").write_text(PARAMS)
    project = Workflow(Path("params.yaml"), on_cluster=on_cluster)

    def manifests(agent):
        folders = (Path("data", each, agent, "seed-0") for each in ("models", "evaluations"))
        return [str(project.plan.jobs[folder].artifact.manifest) for folder in folders]

    assert {agent: tuple(map(project.gpus, manifests(agent))) for agent in wanted} == wanted
    assert project.limits().get("gpu") == (2 if visible and not on_cluster else None)
    for manifest in manifests("modest"):
        assert project.gpus(manifest) == 0
        assert project.command_for(manifest).startswith("CUDA_VISIBLE_DEVICES= ")


@pytest.mark.parametrize(
    ("visible", "cuda_numbers", "wanted"),
    [
        ("2", "-1 0 -1 -1", "1"),
        ("3,1", "1 -1 -1 0", "3"),
        ("2", "2 1 0 3", "0"),
        ("GPU-a", "-1 0", "1"),
        ("1", "-1", None),
    ],
)
def test_egl_takes_the_device_that_cuda_has_first(monkeypatch, visible, cuda_numbers, wanted):
    monkeypatch.setenv(gpus.VISIBLE, visible)
    answer = subprocess.CompletedProcess([], 0, cuda_numbers)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: answer)
    assert gpus.egl_device() == wanted


@pytest.mark.usefixtures("opengl")
def test_the_real_egl_answers_for_each_of_its_devices():
    printed = subprocess.check_output(["python", "-P", gpus.__file__], text=True)
    assert min(map(int, printed.split())) >= -1


@pytest.mark.parametrize(
    ("own", "files", "variables", "megabytes"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "300000000"}, {}, 300),
        ("0::/hidden", {"memory.max": "200000000\n"}, {}, 200),
        ("3:cpu:/x\n2:memory:/j", {"memory/j/memory.limit_in_bytes": "100000000"}, {}, 100),
        ("0::/", {"memory.max": "900000000"}, {"SLURM_MEM_PER_NODE": "500"}, 524),
        ("0::/", {}, {"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_ON_NODE": "1"}, 104),
    ],
)
def test_memory_is_the_lowest_limit(monkeypatch, tmp_path, own, files, variables, megabytes):
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert machine.usable_memory_mb() == megabytes
