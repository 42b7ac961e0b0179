"""Wall time of each data stage with its artifact synced to disk, over that without."""

import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest import mock

from record import publish, timed

import rollbook

ROUNDS = 3


def main() -> None:
    figures = {}
    with tempfile.TemporaryDirectory(dir=".") as name:  # /tmp may be in memory
        store, frames, out = (Path(name, each) for each in ("store", "frames", "out"))
        stages = {
            "collect": partial(
                rollbook.collect, "reach-v3", store, rollbook.CollectConfig(episodes=50)
            ),
            "render": partial(rollbook.render, store, frames),
            "rlds": partial(rollbook.export_dataset, frames, Path(name, "rlds")),
            "replay": partial(rollbook.export_dataset, store, out, "yarr"),
        }
        for stage, work in stages.items():
            seconds: dict[bool, list[float]] = {True: [], False: []}
            for is_synced in (True, False) * ROUNDS:
                with nullcontext() if is_synced else mock.patch("os.fsync", int):
                    seconds[is_synced].append(timed(work)[1])
            figures[stage] = round(min(seconds[True]) / min(seconds[False]), 2)
    publish("sync_cost", {"synced_over_not": figures})


if __name__ == "__main__":
    main()
