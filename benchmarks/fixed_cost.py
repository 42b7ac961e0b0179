"""What a small project spends on starting, planning and pages, against commit a01b399.

Each has one task with a camera, two agents, and next to no work in any stage. CPU time counts
`rollbook run`, Snakemake and every job. The two versions take turns, and the median counts.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from record import ROOT, publish, released, timed

RELEASE, ROUNDS = "a01b399", 3
ROLLBOOK = [sys.executable, "-m", "rollbook"]
TEST = {"evaluate": {"episodes": 5}}
SMALL = {"collect": {"episodes": 5}, "render": {"size": 32}, "replay": {"enabled": False}}
PLUGINS = {f"nearest{n}": {"kind": "nearest", "options": {"neighbours": n}, **TEST} for n in (1, 3)}
CLONES = {f"bc{width}": {"steps": 20, "width": width, **TEST} for width in (8, 16)}
PROJECTS = {
    "plugin_agents": {"tasks": ["slide"], **SMALL, "agents": PLUGINS},
    "built_in_agents": {"tasks": ["slide"], **SMALL, "agents": CLONES},
}


def write_plugins(folder: Path) -> None:
    """Take the task and the agent that the manual shows."""
    manual = (ROOT / "docs/extending.md").read_text()
    for name in ("slide", "nearest"):
        path = f"workflow/plugins/{name}.py"
        (folder / path).write_text(manual.partition(f"# {path}\n")[2].partition("```")[0])


def cpu_seconds(folder: Path, environment: dict[str, str], *, is_built: bool = False) -> float:
    for name in () if is_built else ("data", "reports"):
        shutil.rmtree(folder / name, ignore_errors=True)
    options = {"cwd": folder, "env": environment, "capture_output": True, "check": True}
    return timed(lambda: subprocess.run([*ROLLBOOK, "run"], **options))[0]


def compare(params: dict, environments: dict[str, dict[str, str]], root: Path) -> dict:
    for name, environment in environments.items():
        init = [*ROLLBOOK, "init", root / name]
        subprocess.run(init, env=environment, capture_output=True, check=True)
        write_plugins(root / name)
        (root / name / "params.yaml").write_text(json.dumps(params))
        cpu_seconds(root / name, environment)  # which compiles
    figures = {}
    for case, is_built in {"whole_run": False, "nothing_to_do": True}.items():
        rounds = [
            [
                cpu_seconds(root / name, each, is_built=is_built)
                for name, each in environments.items()
            ]
            for _ in range(ROUNDS)
        ]
        old, new = map(statistics.median, zip(*rounds, strict=True))
        figures[case] = {
            "release": round(old, 1),
            "now": round(new, 1),
            "share": round(new / old, 2),
        }
    return figures


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with released(RELEASE) as old, tempfile.TemporaryDirectory() as folder:
        both = {"release": old, "now": dict(os.environ)}
        results = {name: compare(each, both, Path(folder, name)) for name, each in PROJECTS.items()}
    publish("fixed_cost", {"cpu_seconds": results})
