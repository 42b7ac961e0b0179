"""`Loader` and `Windows` against LeRobot's own loading, on one folder with 480x640 video.

Needs the environment that `make test-all` builds for lerobot.
"""

import os
import subprocess
import tempfile
from itertools import islice
from pathlib import Path

import torch
from record import ROOT, publish, timed

import rollbook

WINDOW, BATCH_SIZE, BATCHES = 2, 16, 25
EPISODES = 30
MEMORY_MB = 2000  # the default. The frames take about 2,600 MB decoded


def rate(batches: object) -> float:
    next(remaining := iter(batches))
    return BATCHES * BATCH_SIZE / timed(lambda: sum(1 for _ in islice(remaining, BATCHES)))[0]


def main(scratch: Path) -> None:
    store, dataset, folder = (scratch / name for name in ("episodes", "dataset", "lerobot"))
    if not folder.exists():
        rollbook.collect("reach-v3", store, rollbook.CollectConfig(episodes=EPISODES))
        rollbook.render(
            store, dataset, rollbook.RenderConfig(size=(480, 640), frames="jpeg"), workers=2
        )
        rollbook.export_dataset(dataset, folder, "lerobot")
    script, sizes = ROOT / "benchmarks/baselines/lerobot_side.py", (WINDOW, BATCH_SIZE, BATCHES)
    command = [ROOT / ".venv-lerobot/bin/python", script, folder, *map(str, sizes)]
    printed = subprocess.check_output(command, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    count, seconds = map(float, printed.split()[-2:])
    config = rollbook.LoaderConfig(
        sequence_length=WINDOW,
        batch_size=BATCH_SIZE,
        cameras=(0, 1),
        observations="state",
        val_share=0,
        memory_mb=MEMORY_MB,
    )
    torch.set_num_threads(1)
    next(iter(rollbook.Loader(folder, config)))  # compiles
    loader = rollbook.Loader(folder, config)
    samples = len(loader) * BATCH_SIZE  # a whole epoch, since it reads ahead for later batches
    rates = {
        "lerobot": count / seconds,
        "loader": samples / timed(lambda: sum(1 for _ in loader))[0],
    }
    windows = rollbook.Windows(folder, config)
    rates["windows"] = rate(torch.utils.data.DataLoader(windows, BATCH_SIZE, shuffle=True))
    figures = {
        name: {"samples_per_cpu_second": round(each, 1), "ratio": round(each / rates["lerobot"], 2)}
        for name, each in rates.items()
    }
    publish("video_speed", figures | {"decoded_data_mb": round(samples * 2 * 480 * 640 * 3 / 1e6)})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        main(Path(empty))
