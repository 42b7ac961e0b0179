"""What forking jobs from launchers gains over Snakemake's own way, a fresh Python for each."""

import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from record import publish, timed

import rollbook

PARAMS = """
tasks: [reach-v3, push-v3, door-open-v3, drawer-close-v3]
collect: {episodes: 3}
render: {size: 64}
"""
WITHOUT_LAUNCHERS = """
import rollbook.project.snakemake
rollbook.project.snakemake.start_launchers = lambda jobs, options: None
"""


def seconds_of_run(snakefile: str) -> tuple[float, float]:
    Path("Snakefile").write_text(snakefile)
    for folder in ("data", "reports"):
        shutil.rmtree(folder, ignore_errors=True)
    command = [sys.executable, "-m", "rollbook", "run"]
    return timed(lambda: subprocess.run(command, capture_output=True, check=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as project, chdir(project):
        rollbook.init_project(".")
        Path("params.yaml").write_text(PARAMS)
        rollbook.collect("reach-v3", "warm.zarr", rollbook.CollectConfig(episodes=1))
        rollbook.render("warm.zarr", "frames.zarr", rollbook.RenderConfig(size=64))  # compiles
        usual = Path("Snakefile").read_text()
        forked, fresh = seconds_of_run(usual), seconds_of_run(WITHOUT_LAUNCHERS + usual)
    figures = {
        clock: {
            "forked": round(ours, 1),
            "fresh": round(theirs, 1),
            "gain": round(theirs / ours, 2),
        }
        for clock, ours, theirs in zip(("cpu_seconds", "seconds"), forked, fresh, strict=True)
    }
    publish("launcher_gain", figures)
