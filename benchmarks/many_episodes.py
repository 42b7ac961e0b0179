"""Time an episode and peak memory, at 1,000 and at 10,000 episodes, in every format.

Each figure comes from a process of its own. Writing converts from zarr, with validation.
"""

import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from record import publish, timed

import rollbook

FORMATS = ("zarr", "rlds", "lerobot", "hdf5", "minari")
COUNTS, STEPS, SIDE = (1000, 10_000), 20, 32


def episodes(count: int) -> Iterator[rollbook.Episode]:
    rng, ramp = np.random.default_rng(0), np.add.outer(np.arange(SIDE), np.arange(SIDE))
    for number in range(count):
        frames = (
            ramp[..., None] + 8 * np.arange(STEPS)[:, None, None, None] + rng.integers(40, size=3)
        )
        yield rollbook.Episode(
            {"state": rng.random((STEPS, 8), np.float32)},
            rng.random((STEPS, 4), np.float32),
            {"top": frames.astype(np.uint8)},
            instruction=f"task {number % 10}",
            reward=rng.random(STEPS, np.float32),
        )


def work(verb: str, source: str, out: str, format: str) -> None:
    if verb == "write":
        seconds, _ = timed(lambda: rollbook.export_dataset(source, out, format))
    else:
        seconds, _ = timed(lambda: sum(map(len, rollbook.open_dataset(out).episodes())))
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))


def main() -> None:
    found: dict[str, list[tuple[float, float]]] = {}
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "source")
            subprocess.run([sys.executable, __file__, "make", source, str(count)], check=True)
            for format in FORMATS:
                for verb in ("write", "read"):
                    command = [sys.executable, __file__, verb, source, Path(folder, format), format]
                    seconds, mb = json.loads(subprocess.check_output(command))
                    found.setdefault(f"{verb} {format}", []).append((1000 * seconds / count, mb))
    figures = {
        name: {
            "ms_an_episode": [round(small[0], 2), round(large[0], 2)],
            "mb": [round(small[1]), round(large[1])],
            "time_ratio": round(large[0] / small[0], 2),
            "memory_ratio": round(large[1] / small[1], 2),
        }
        for name, (small, large) in found.items()
    }
    publish("many_episodes", {"episodes": COUNTS, **figures})


if __name__ == "__main__":
    if not sys.argv[1:]:
        main()
    elif sys.argv[1] == "make":
        rollbook.write_dataset(episodes(int(sys.argv[3])), sys.argv[2], fps=10)
    else:
        work(*sys.argv[1:])
