"""A stage, in one file."""

import numpy as np
from PIL import Image

import rollbook


class LengthsConfig(rollbook.Settings):
    bins: int = rollbook.setting(4, "Bars in the histogram.", ge=1)


class Lengths(rollbook.DatasetStage):
    """Count the steps of each episode."""

    name, config, needs = "lengths", LengthsConfig, {"mem_mb": 123}

    def compute(self, dataset, out, config):
        lengths = np.array([len(episode) for episode in dataset.episodes(cameras=())])
        counts = np.histogram(lengths, config.bins)[0]
        Image.fromarray(np.arange(len(lengths))[::-1, None] < counts).save(out / "histogram.png")
        return {"longest": lengths.max(), "counts": counts}


rollbook.register_stage(Lengths)
