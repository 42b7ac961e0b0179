"""Steps a second of the render stage by cores, and of `backend: mujoco` if OpenGL works here."""

import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from record import publish, usable_cpus

import rollbook
from rollbook.rendering.opengl import find_opengl

ONE_JOB = """
import sys, time, rollbook
from rollbook.rendering.cpu.backend import load_kernels
from rollbook.rendering.opengl import find_opengl
import rollbook.suites.metaworld.simulator
store, out, backend, size, workers = sys.argv[1:]
load_kernels() if backend == "cpu" else find_opengl()
start = time.perf_counter()
config = rollbook.RenderConfig(backend=backend, size=size)
rollbook.render(store, out, config, workers=int(workers))
print(time.perf_counter() - start)
"""


def rate(store: Path, jobs: int, workers: int, backend: str = "cpu", size: str = "256") -> int:
    """Run so many jobs at once. Their imports are left out."""
    with tempfile.TemporaryDirectory() as folder:
        commands = (
            [
                sys.executable,
                "-c",
                ONE_JOB,
                store,
                Path(folder, str(n)),
                backend,
                size,
                str(workers),
            ]
            for n in range(jobs)
        )
        running = [
            subprocess.Popen(each, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            for each in commands
        ]
        seconds = max(float(each.communicate()[0]) for each in running)
    return round(jobs * rollbook.Store(store).steps / seconds)


def main(folder: Path) -> None:
    store, short = folder / "episodes", folder / "short"
    for path, episodes in ((store, 16), (short, 4)):
        rollbook.collect("pick-place-v3", path, rollbook.CollectConfig(episodes=episodes))
    counts = sorted({min(count, usable_cpus()) for count in (1, 4, 8, 16, 64)})
    figures: dict[str, object] = {
        "threads_of_one_job": {count: rate(store, 1, count) for count in counts},
        "jobs_of_one_thread": {counts[-1]: rate(store, counts[-1], 1)},
    }
    with suppress(rollbook.RollbookError):
        figures["opengl"] = device = find_opengl()[1]
        if "llvmpipe" not in device:
            figures["mujoco_jobs"] = {
                count: rate(store, count, 1, "mujoco") for count in (1, counts[-1])
            }
            figures["at_480x640"] = {
                each: rate(short, 1, 1, each, "480x640") for each in ("mujoco", "cpu")
            }
    publish("render_cores", figures)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        main(Path(empty))
