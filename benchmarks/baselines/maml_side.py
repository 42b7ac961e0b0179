"""Time pytorch-maml-rl, in an environment with its gym: `maml_side.py COPY CONFIG POLICY`.

Prints the seconds of each training iteration and each test batch, as JSON.
"""

import itertools
import json
import runpy
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch
import tqdm

ROUNDS = 5


def time_script(script: Path, *arguments: object) -> list[float]:
    """Run one of its scripts as it is, with a clock in place of its progress bar."""
    marks = []

    def clocked(_: int) -> Iterator[int]:
        for index in range(ROUNDS):
            marks.append(time.perf_counter())
            yield index
        marks.append(time.perf_counter())

    tqdm.trange = clocked
    sys.argv = [str(script), *map(str, arguments), "--seed", "1", "--num-workers", "2"]
    runpy.run_path(str(script), run_name="__main__")
    return [after - before for before, after in itertools.pairwise(marks)]


def main(copy: Path, config: Path, policy: Path) -> None:
    sys.path.insert(0, str(copy))
    torch.set_num_threads(1)
    # It calls a function that torch has since moved.
    torch.lstsq = lambda wanted, matrix: (torch.linalg.lstsq(matrix, wanted).solution, None)
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "config.yaml")  # its YAML reader takes 1e-05 for text
        plain.write_text(config.read_text().replace("1e-", "1.0e-"))
        results = Path(folder, "results.npz")
        seconds = {
            "train": time_script(copy / "train.py", "--config", plain, "--output-folder", folder),
            "test": time_script(
                copy / "test.py", "--config", config, "--policy", policy, "--output", results
            ),
        }
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
