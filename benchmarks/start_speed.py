"""Seconds that commands take to start, beside those of a Python that does nothing."""

import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from record import publish, timed

import rollbook


def seconds(*arguments: str) -> float:
    def call() -> None:
        subprocess.run([sys.executable, *arguments], capture_output=True, check=True)

    return round(sorted(timed(call)[1] for _ in range(7))[3], 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        project = Path(sys.argv[1] if sys.argv[1:] else empty)
        if not sys.argv[1:]:
            rollbook.init_project(project)
        with chdir(project):
            figures = {
                "python": seconds("-c", "pass"),
                "help": seconds("-m", "rollbook", "--help"),
                "status": seconds("-m", "rollbook", "status"),
                "status_of_mt50": seconds(
                    "-m", "rollbook", "status", "--params=workflow/presets/mt50_data.yaml"
                ),
            }
    publish("start_speed", figures)
