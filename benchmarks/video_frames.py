"""`render.frames: video` against lossless frames: `python benchmarks/video_frames.py DIR`.

It gives the loader's speed and the frames' error at 256x256, and the score of one policy from
pixels that is trained on each, and tested from the same starts.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from record import publish, timed
from scores import summarise

import rollbook
from rollbook.core.digests import size_of

WAYS = ("lossless", "jpeg", "video")
PARAMS = """\
tasks: [door-open-v3, drawer-open-v3, button-press-topdown-v3, reach-v3]
collect: {episodes: 30, noise: {share: 0.5, std: 0.3}}
render: {cameras: [behindGripper, gripperPOV], size: 96, frames: %s}
agents:
  pixels:
    inputs: pixels
    steps: 1500
    batch_size: 32
    learning_rate: 2.0e-3
    depth: 2
    window: 1
    pixels: {size: 80}
    evaluate: {episodes: 40, batch_size: 10, videos: 0}
"""


def measure_loader(store: Path, exact: Path) -> dict[str, float]:
    """Time one shuffled epoch of windows of two steps from both cameras."""
    config = rollbook.LoaderConfig(sequence_length=2, cameras=(0, 1), val_share=0, memory_mb=800)
    next(iter(rollbook.Loader(store, config)))  # compiles
    sizes: list[int] = []
    seconds, _ = timed(lambda: sizes.extend(len(b["step"]) for b in rollbook.Loader(store, config)))
    found, wanted = (rollbook.Store(each).episode(0).frames for each in (store, exact))
    error = np.mean([np.abs(found[name] - wanted[name].astype(float)).mean() for name in found])
    return {
        "samples_per_cpu_second": round(sum(sizes) / seconds),
        "mb": round(size_of(store) / 1e6, 1),
        "mean_error": round(float(error), 2),
    }


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    rollbook.collect("door-open-v3", folder / "episodes", rollbook.CollectConfig(episodes=20))
    for way in WAYS:
        config = rollbook.RenderConfig(frames=way)
        rollbook.render(folder / "episodes", folder / f"{way}.zarr", config, workers=2)
    loader = {way: measure_loader(folder / f"{way}.zarr", folder / "lossless.zarr") for way in WAYS}
    runs = {}
    for way in ("lossless", "video"):
        rollbook.init_project(folder / way)
        (folder / way / "params.yaml").write_text(PARAMS % way)
        command = [sys.executable, "-m", "rollbook", "run", "agents", "--resources", "cpus=1"]
        runs[way] = subprocess.Popen(command, cwd=folder / way, stdout=subprocess.DEVNULL)
    if any([run.wait() for run in runs.values()]):  # noqa: C419 - it waits for both
        sys.exit("a run failed")
    scores = {way: summarise([folder / way / "data/evaluations/pixels/seed-0"]) for way in runs}
    publish("video_frames", {"loader": loader, "scores": scores})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
