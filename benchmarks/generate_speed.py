"""The CPU time of generating, against that of the same resets and steps in the bare simulator.

Generating includes choosing and moving the segments, steering the hand and writing the successes.
The two sides take turns, attempt by attempt, so that they meet the same machine.
"""

import tempfile
import time
from pathlib import Path

from record import publish

import rollbook
from rollbook.core.registry import TASKS
from rollbook.data.formats.store.writer import StoreWriter
from rollbook.sim.generate.attempts import Attempter
from rollbook.sim.generate.demonstrations import choose, options_of
from rollbook.sim.generate.run import prepare
from rollbook.suites.robosuite.importing import package_folder

ATTEMPTS = {"pick-place-v3": 100, "soccer-v3": 100, "robosuite-lift": 20, "libero-object-0": 10}


def demonstrations(task: str, out: Path) -> rollbook.Dataset:
    if task == "robosuite-lift":
        people = package_folder("robosuite") / "models/assets/demonstrations/lift/demo.hdf5"
        rollbook.simulate(people, out)
    else:
        rollbook.collect(task, out, rollbook.CollectConfig(episodes=3))
    return rollbook.open_dataset(out)


def measure(task: str, attempts: int, folder: Path) -> dict[str, float]:
    datasets = [demonstrations(task, folder / "demonstrations.zarr")]
    chosen, _ = choose(datasets, task, None)
    simulator = TASKS.get(task).make(**(options := options_of(datasets, chosen, task)))
    recipe, _ = prepare(datasets, chosen, simulator, options, rollbook.GenerateConfig())
    attempter, writer = Attempter(recipe, simulator), StoreWriter(folder / "generated.zarr")
    generating = bare = steps = 0.0
    for number in range(attempts):
        start = time.process_time()
        if (attempt := attempter(number)).episode:
            writer.add(attempt.episode)
        middle = time.process_time()
        simulator.reset(attempt.seed)
        for action in attempt.actions:
            simulator.step(action)
        generating += middle - start
        bare += time.process_time() - middle
        steps += len(attempt.actions)
    start = time.process_time()
    writer.finish({})
    generating += time.process_time() - start
    return {
        "steps_an_attempt": round(steps / attempts),
        "ms_an_attempt": round(1000 * generating / attempts, 1),
        "bare_ms": round(1000 * bare / attempts, 1),
        "ratio": round(generating / bare, 3),
    }


if __name__ == "__main__":
    figures = {}
    for task, attempts in ATTEMPTS.items():
        with tempfile.TemporaryDirectory() as folder:
            figures[task] = measure(task, attempts, Path(folder))
    publish("generate_speed", figures)
