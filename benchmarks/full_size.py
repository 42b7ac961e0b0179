"""Time, memory and disk by stage: `python benchmarks/full_size.py NAME FOLDER`.

mt50 runs the preset mt50_data and then DVC, and needs about 60 GB in the new FOLDER.
video runs the preset mt50_lerobot.
both runs each of the two on a fifth of the tasks, with 20 episodes each.
growth runs one task at 50 episodes and at 500, each stage in one job.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

import psutil
from record import ROOT, publish, timed

import rollbook
from rollbook.core.digests import size_of
from rollbook.core.documents import read_yaml
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.suites.metaworld.tasks import MT50

RUN = [sys.executable, "-m", "rollbook", "run"]
PRESETS = ROOT / "workflow/presets"
ONE_CORE_EACH = ("--max-threads", "1")  # as in a run of many tasks
GROWTH = "tasks: [handle-press-v3]\nepisodes_per_job: 1000\ncollect: {{episodes: {}}}\n"


def watch(run: subprocess.Popen[bytes]) -> dict[str, dict[str, float]]:
    """Give each job's CPU seconds and peak memory, over all of its processes, by its key."""
    seen: dict[str, dict[int, tuple[float, float]]] = defaultdict(dict)
    while run.poll() is None:
        for process in psutil.Process(run.pid).children(recursive=True):
            with suppress(psutil.Error, OSError, StopIteration):
                log = Path(f"/proc/{process.pid}/fd/1").readlink()
                if "logs" in log.parts:
                    seen[log.stem.rpartition("-")[2]][process.pid] = (
                        sum(process.cpu_times()[:2]),
                        peak_mb(process),
                    )
        time.sleep(0.2)
    totals = {key: map(sum, zip(*each.values(), strict=True)) for key, each in seen.items()}
    jobs: dict[str, dict[str, float]] = defaultdict(lambda: {"seconds": 0, "mb": 0})
    return jobs | {
        key: dict(zip(("seconds", "mb"), each, strict=True)) for key, each in totals.items()
    }


def peak_mb(process: psutil.Process) -> float:
    """Read the kernel's high-water mark, which no peak between two looks escapes."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


def measure(folder: Path, params: str, *arguments: str) -> dict[str, Any]:
    rollbook.init_project(folder)
    with chdir(folder):
        Path("params.yaml").write_text(params)
        plan, start, before = Plan(load_params()), time.perf_counter(), sum(os.times()[2:4])
        with Path("run.log").open("w") as log:
            jobs = watch(run := subprocess.Popen([*RUN, *arguments], stdout=log, stderr=log))
            cpu = sum(os.times()[2:4]) - before
            minutes = (time.perf_counter() - start) / 60
            if run.returncode:
                sys.exit(f"the run failed; see {folder / 'run.log'}")
            idle = timed(lambda: subprocess.run(RUN, stdout=log, stderr=log, check=True))[1]
        stages: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(int))
        for path, job in plan.jobs.items():
            is_gate = job.stage.name == "validate"
            stage = stages[f"validate {path.parent.name}" if is_gate else job.stage.name]
            manifest, seen = rollbook.read_manifest(path), jobs[job.artifact.key]
            stage["jobs"] += 1
            stage["cpu_seconds"] = round(stage["cpu_seconds"] + seen["seconds"], 1)
            stage["peak_mb"] = max(stage["peak_mb"], round(seen["mb"]))
            stage["bytes"] += size_of(path)
            stage["files"] += len(manifest.files) + 1
            if job.stage.name == "collect":
                stage["steps"] += manifest.summary["steps"]
    return {
        "minutes": round(minutes, 1),
        "cpu_minutes": round(cpu / 60, 2),
        "idle_run_seconds": round(idle, 1),
        "stages": stages,
    }


def dvc_seconds(project: Path, remote: Path) -> dict[str, float]:
    """Record a finished run, with hard links into the cache, and push it to a folder."""
    environment = os.environ | {
        "DVC_NO_ANALYTICS": "1",
        "DVC_SITE_CACHE_DIR": str(remote.with_name("site")),
    }

    def dvc(*words: object) -> float:
        command = ["dvc", *map(str, words), "--quiet"]
        return round(
            timed(lambda: subprocess.run(command, cwd=project, env=environment, check=True))[1], 1
        )

    dvc("config", "cache.type", "hardlink")
    dvc("remote", "add", "--default", "lab", remote.resolve())
    return {
        "repro": dvc("repro"),
        "status": dvc("status"),
        "repro_again": dvc("repro"),
        "push": dvc("push"),
    }


def main(name: str, folder: Path) -> None:
    if name == "mt50":
        folder.mkdir(parents=True)
        figures = measure(folder / "project", (PRESETS / "mt50_data.yaml").read_text())
        publish("full_size", figures)
        publish(
            "full_size",
            figures | {"dvc_seconds": dvc_seconds(folder / "project", folder / "remote")},
        )
        return
    if name == "video":
        figures = measure(folder, (PRESETS / "mt50_lerobot.yaml").read_text())
        publish("full_size_video", figures | {"data_bytes": size_of(folder / "data")})
        return
    if name == "both":
        fewer, both = {"tasks": MT50[2::5], "collect": {"episodes": 20}}, {}
        for preset in ("mt50_data", "mt50_lerobot"):
            params = json.dumps(read_yaml(PRESETS / f"{preset}.yaml") | fewer)
            both[preset] = measure(folder / preset, params)
        old, new = (each["cpu_minutes"] for each in both.values())
        publish("video_against_lossless", both | {"cpu_ratio": round(new / old, 2)})
        return
    figures = {}
    for episodes in (50, 500):
        figures[str(episodes)] = measure(
            folder / str(episodes), GROWTH.format(episodes), *ONE_CORE_EACH
        )
        shutil.rmtree(folder / str(episodes))
    publish("growth", figures)


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("mt50", "video", "both", "growth"):
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
