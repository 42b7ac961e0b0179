"""The preset mt50_data on ten tasks against the first release: `pipeline_speed.py FOLDER`.

CPU time counts Snakemake and every job. It needs about 8 GB in the new FOLDER.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from record import ROOT, publish, released, timed

from rollbook.core.digests import list_files, size_of
from rollbook.core.documents import read_yaml
from rollbook.suites.metaworld.tasks import MT50

TASKS = MT50[2::5]
ROLLBOOK = [sys.executable, "-m", "rollbook"]
WARM_UP = {"tasks": TASKS[:1], "collect": {"episodes": 1}, "render": {"size": 32}}


def run(folder: Path, params: dict, environment: dict[str, str]) -> dict[str, float]:
    subprocess.run([*ROLLBOOK, "init", folder], env=environment, check=True)
    with (folder / "run.log").open("w") as log:

        def build(wanted: dict) -> None:
            (folder / "params.yaml").write_text(json.dumps(wanted))
            subprocess.run(
                [*ROLLBOOK, "run"], cwd=folder, env=environment, stdout=log, stderr=log, check=True
            )

        build(WARM_UP)  # compiles
        cpu, wall = timed(lambda: build(params))
    figures = {
        "cpu_minutes": round(cpu / 60, 2),
        "minutes": round(wall / 60, 2),
        "datasets_gb": round(size_of(folder / "data/datasets") / 1e9, 3),
        "data_gb": round(size_of(folder / "data") / 1e9, 3),
        "files": len(list_files(folder / "data")),
    }
    shutil.rmtree(folder)
    print(figures, flush=True)
    return figures


def main(folder: Path) -> None:
    params = read_yaml(ROOT / "workflow/presets/mt50_data.yaml") | {"tasks": TASKS}
    as_jpeg = params | {"render": params["render"] | {"frames": "jpeg"}}
    cases = {"lossless": run(folder / "lossless", params, dict(os.environ))}
    with released() as environment:
        old = run(folder / "release", params | {"replay": {}}, environment)
    cases["jpeg"] = run(folder / "jpeg", as_jpeg, dict(os.environ))
    for each in cases.values():
        each["speed_up"] = round(old["cpu_minutes"] / each["cpu_minutes"], 2)
        each["share_of_datasets"] = round(each["datasets_gb"] / old["datasets_gb"], 3)
    publish("pipeline_speed", {"tasks": TASKS, "release": old, **cases})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
