"""What the benchmarks share: a CPU clock, running baselines, and saving figures."""

import json
import math
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from joblib import cpu_count as usable_cpus

ROOT = Path(__file__).parents[1]
RELEASE = "5e7625c"


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Give the CPU and wall seconds that `work` takes, all threads and child processes counted."""
    before, start = sum(os.times()[:4]), time.perf_counter()
    work()
    return sum(os.times()[:4]) - before, time.perf_counter() - start


def build(plan: Any, path: Path) -> float:
    """Build an artifact and all before it, unless they are built. Give the minutes that it took."""
    job = plan.jobs[path]
    note = Path("minutes", job.artifact.key)
    if not job.artifact.manifest.exists():
        for artifact in job.upstream:
            build(plan, artifact.path)
        workers = usable_cpus() if job.stage.name.startswith(("train", "evaluate")) else 1
        _, seconds = timed(lambda: job.run(workers=workers))
        note.parent.mkdir(exist_ok=True)
        note.write_text(f"{seconds / 60:.1f}")
    return float(note.read_text()) if note.exists() else math.nan


@contextmanager
def released(commit: str = RELEASE) -> Iterator[dict[str, str]]:
    """Install a release aside, and yield the environment in which Python imports it."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source.tar")
        subprocess.run(["git", "-C", ROOT, "archive", "--output", source, commit], check=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        subprocess.run([*pip, Path(folder, "site"), source], check=True)
        yield os.environ | {"PYTHONPATH": str(Path(folder, "site"))}


def close_stock(env: Any) -> None:
    """Close an environment that rendered.

    Left to the garbage collector, its textures would be deleted from the next one's context.
    """
    env.unwrapped.mujoco_renderer.viewer.con.free()
    env.close()


def tensorflow_rate(baseline: str, *arguments: object) -> float:
    """Run a baseline in the environment that `make test-all` builds, and give its CPU rate."""
    script = ROOT / "benchmarks/baselines/tensorflow_side.py"
    command = [ROOT / ".venv-readers/bin/python", script, baseline, *map(str, arguments)]
    count, seconds = subprocess.check_output(command, text=True).split()[-2:]
    return int(count) / float(seconds)


def publish(name: str, figures: dict[str, object]) -> None:
    """Print the figures, and save them with a description of the machine."""
    lines = Path("/proc/cpuinfo").read_text().splitlines() if Path("/proc").exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    machine = f"{names[0] if names else platform.machine()}, {usable_cpus()} cores"
    text = json.dumps({"machine": machine, **figures}, indent=2)
    (ROOT / "reports/benchmarks" / f"{name}.json").write_text(text + "\n")
    print(text)
