"""MAML against pytorch-maml-rl: `python benchmarks/maml_speed.py COPY PYTHON RUN`.

COPY is a copy of that repository, PYTHON has its requirements, and RUN is a folder with the
config.json and policy.th of a navigation run.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from record import ROOT, publish, timed

import rollbook
from rollbook.agents.maml.reference import read_reference_config

ROUNDS = 5
WORKERS = 2


def ours(run: Path) -> dict[str, float]:
    """Give the mean seconds of a round, with all that a call does but its imports."""
    config = read_reference_config(run / "config.json")

    def both(rounds: int) -> dict[str, float]:
        training = config.model_copy(update={"iterations": rounds})
        test = rollbook.MetaTestConfig(batches=rounds, meta_batch_size=40)
        with tempfile.TemporaryDirectory() as folder:
            calls = {
                "train": lambda: rollbook.train_maml(Path(folder), training, workers=WORKERS),
                "test": lambda: rollbook.meta_test(run, test, workers=WORKERS),
            }
            return {name: timed(call)[1] / rounds for name, call in calls.items()}

    both(1)
    return both(ROUNDS)


def main(copy: str, python: str, run: Path) -> None:
    script = ROOT / "benchmarks/baselines/maml_side.py"
    command = [python, script, copy, run / "config.json", run / "policy.th"]
    output = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
    theirs, own = json.loads(output.splitlines()[-1]), ours(run)
    figures: dict[str, object] = {}
    for name, seconds in own.items():
        reference = statistics.median(theirs[name])
        figures[name] = {
            "reference_seconds": round(reference, 2),
            "rollbook_seconds": round(seconds, 3),
            "ratio": round(reference / seconds, 1),
        }
    publish("maml_speed", figures)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
