"""How many planted faults the checks of quality name, and how their time grows.

`quality_checks.py faults` spoils a third of each dataset with `spoil`, by seeds that no limit was
chosen on. Push-T and the other recordings are taken from `$ROLLBOOK_SHARED/samples`.
`quality_checks.py time` validates 10,000 and 100,000 episodes, each in a process of its own.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from record import ROOT, publish, timed

import rollbook
from rollbook.data.checks.config import QUALITY_CHECKS
from rollbook.data.findings import Finding

RECORDINGS = ("pusht.zarr", "bridge_dataset", "real/gr00t_v20", "real/unitree_g1_v21")
RECORDINGS += ("real/robosuite_wipe",)
TASKS = ("hammer-v3", "stick-push-v3", "robosuite-can")  # none was used to choose a threshold
SEEDS = (101, 102, 103)


def quality_findings(path: Path) -> list[Finding]:
    return [each for each in rollbook.validate(path).findings if each.check in QUALITY_CHECKS]


def count_named(data: Path, folder: Path) -> dict[str, object]:
    """Count the planted faults that their own check names, and the sound episodes that any does."""
    planted, named, sound, accused = Counter[str](), Counter[str](), 0, 0
    copies = len(rollbook.open_dataset(data)) // 20
    for seed in SEEDS:
        parts = {
            "damaged": {"transforms": [{"spoil": {"share": 0.3, "seed": seed}}]},
            "copies": {
                "episodes": copies,
                "transforms": [{"spoil": {"share": 1, "faults": "near_duplicate", "seed": seed}}],
            },
        }
        for name, keys in parts.items():
            rollbook.derive([data], folder / name, rollbook.DeriveConfig(**keys), force=True)
        rollbook.derive([folder / name for name in parts], folder / "spoilt", force=True)
        found = {(each.episode, each.check) for each in quality_findings(folder / "spoilt")}
        episodes = rollbook.open_dataset(folder / "spoilt").episodes(())
        faults = [episode.metadata["planted_fault"] for episode in episodes]
        for index, fault in enumerate(faults):
            original = index - (len(faults) - copies)
            if not fault:
                sound += 1
                accused += any((index, check) in found for check in QUALITY_CHECKS)
            # A copy of an episode that was spoilt afterwards no longer repeats anything.
            elif fault != "near_duplicate" or not faults[original]:
                planted[fault] += 1
                either = (index, original) if fault == "near_duplicate" else (index,)
                named[fault] += any((each, fault) in found for each in either)
    return {
        "named": {fault: [named[fault], count] for fault, count in sorted(planted.items())},
        "share_named": round(named.total() / planted.total(), 3),
        "planted": planted.total(),
        "sound_episodes_named": [accused, sound],
    }


def measure_faults() -> None:
    samples, figures = Path(os.environ["ROLLBOOK_SHARED"], "samples"), {}
    for name in RECORDINGS:
        findings = quality_findings(samples / name)
        figures[f"{name} as it is"] = {
            "episodes": len(rollbook.open_dataset(samples / name)),
            "findings": list(map(str, findings)),
        }
    with tempfile.TemporaryDirectory() as folder:
        figures["pusht.zarr"] = count_named(samples / "pusht.zarr", Path(folder))
        for task in TASKS:
            rollbook.collect(task, Path(folder, task), rollbook.CollectConfig(episodes=60))
            # A selection, which is not simulated again each time that it is spoilt.
            rollbook.derive([Path(folder, task)], data := Path(folder, f"{task}-all"))
            figures[task] = count_named(data, Path(folder))
    publish("quality_faults", figures)


def arm_episodes(count: int) -> Iterator[rollbook.Episode]:
    """Yield a made-up arm's episodes. Each thousandth nearly repeats one from long before."""
    sys.path.append(str(ROOT))
    from tests.data.quality.faults import arm_episode

    for number in range(count):
        is_copy = number % 1000 == 999
        episode = arm_episode(np.random.default_rng(number // 2 - 1 if is_copy else number))
        if is_copy:
            episode.action[:] *= 1.001
        yield episode


def validate_once(path: str) -> None:
    reports = []
    seconds, _ = timed(lambda: reports.append(rollbook.validate(path)))
    copies = {each.episode for each in reports[0].findings if each.check.startswith("near_")}
    mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"cpu_seconds": round(seconds, 1), "mb": round(mb), "copies": len(copies)}))


def measure_time() -> None:
    figures = {}
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "arm")
            subprocess.run([sys.executable, __file__, "make", data, str(count)], check=True)
            output = subprocess.check_output([sys.executable, __file__, "validate", data])
            figures[str(count)] = json.loads(output)
    small, large = (each["cpu_seconds"] for each in figures.values())
    publish("quality_time", {**figures, "time_ratio": round(large / small, 1)})


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["faults"]:
            measure_faults()
        case ["time"]:
            measure_time()
        case ["make", path, count]:
            rollbook.write_dataset(arm_episodes(int(count)), path, fps=30)
        case ["validate", path]:
            validate_once(path)
        case _:
            sys.exit(__doc__)
