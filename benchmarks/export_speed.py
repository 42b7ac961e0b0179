"""RLDS export against TFDS's own builder, and the error of lossy images.

Needs the default run's `data/datasets`.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from record import ROOT, publish, tensorflow_rate, timed

import rollbook
from rollbook.data.formats.rlds.export import export_rlds
from rollbook.data.formats.stream import EpisodeStream

STORE = ROOT / "data/datasets/door-open-v3.zarr"


def image_error(export: Path) -> dict[str, float]:
    """Compare an export's frames with the store's, in levels of 255."""
    errors = [
        np.abs(ours.astype(np.int16) - theirs[: len(ours)]).mean(axis=(1, 2, 3))
        for episode, source in zip(
            rollbook.open_dataset(export).episodes(), rollbook.Store(STORE).episodes(), strict=True
        )
        for ours, theirs in zip(episode.frames.values(), source.frames.values(), strict=True)
    ]
    by_frame = np.concatenate(errors)
    return {"mean": round(by_frame.mean(), 2), "worst_frame": round(by_frame.max(), 2)}


def main() -> None:
    store = rollbook.Store(STORE)
    frames = len(store.cameras) * (store.steps + len(store))
    with tempfile.TemporaryDirectory() as scratch:
        rlds, lerobot = Path(scratch, "rlds"), Path(scratch, "lerobot")
        rlds.mkdir()
        episodes = EpisodeStream([rollbook.open_dataset(STORE)], val_share=0)
        seconds, _ = timed(partial(export_rlds, episodes, rlds, name="a", jpeg_quality=95))
        baseline = tensorflow_rate("tfds_builder", STORE, rlds / "1.0.0", Path(scratch, "tfds"))
        rollbook.export_dataset(STORE, lerobot, "lerobot")
        figures = {
            "tfds_frames_per_cpu_second": round(baseline),
            "rollbook_frames_per_cpu_second": round(frames / seconds),
            "ratio": round(frames / seconds / baseline, 1),
            "rlds_image_error": image_error(rlds),
            "lerobot_image_error": image_error(lerobot),
        }
    publish("export_speed", figures)


if __name__ == "__main__":
    main()
