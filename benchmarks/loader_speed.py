"""The loader against the legacy one and the first release's, and its memory at ten times the data.

Takes RLDS folders, by default the default run's. The legacy script is in `$ROLLBOOK_SHARED/legacy`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from record import ROOT, publish, released, tensorflow_rate, timed

import rollbook
from rollbook import Loader

BATCH_SIZE = 16
BUDGET_MB = 800
SETTINGS = {"sequence_length": 6, "size": (180, 320), "random_crop_factor": 0.95}


def resident_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def measure(folders: list[Path], **options: int) -> dict[str, float]:
    """Time one epoch, opening and indexing included. Memory is counted above the imports'."""
    settings = SETTINGS | {"batch_size": BATCH_SIZE, "memory_mb": BUDGET_MB} | options
    next(iter(Loader(folders[0], rollbook.LoaderConfig(batch_size=1, episode_limit=1))))  # compiles
    before, sizes = resident_mb("VmRSS"), []
    config = rollbook.LoaderConfig(layout="legacy", **settings)
    seconds, _ = timed(
        lambda: sizes.extend(len(b["train_observation"]["image"]) for b in Loader(folders, config))
    )
    return {
        "samples": sum(sizes),
        "samples_per_cpu_second": round(sum(sizes) / seconds, 1),
        "peak_mb": round(resident_mb("VmHWM") - before),
    }


def main() -> None:
    folders = [*map(Path, sys.argv[1:])] or sorted(ROOT.glob("data/rlds/*_v3/1.0.0"))
    script = Path(os.environ["ROLLBOOK_SHARED"], "legacy/rlds_loader.txt")
    legacy = tensorflow_rate("legacy_loader", script, BATCH_SIZE, *folders)
    figures: dict[str, object] = {"legacy_samples_per_cpu_second": round(legacy, 1)}
    with released() as old:
        cases = {
            "release": (folders, {}, old),
            "default": (folders, {}, None),
            "run_length_1": (folders, {"run_length": 1}, None),
            "ten_times_the_data": (folders * 10, {}, None),
        }
        for name, (paths, options, environment) in cases.items():
            command = [sys.executable, __file__, "--measure", json.dumps(options), *paths]
            result = json.loads(subprocess.check_output(command, env=environment))
            figures[name] = result | {"ratio": round(result["samples_per_cpu_second"] / legacy, 1)}
    now, then = (figures[name]["samples_per_cpu_second"] for name in ("default", "release"))
    figures["ratio_to_release"] = round(now / then, 2)
    decoded = figures["default"]["samples"] * 256 * 256 * 3 / 1e6
    publish("loader_speed", figures | {"budget_mb": BUDGET_MB, "decoded_data_mb": round(decoded)})


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure([*map(Path, sys.argv[3:])], **json.loads(sys.argv[2]))))
    else:
        main()
