"""Estimate the size of a project's datasets, and the cost of going through them."""

from collections.abc import Iterable
from typing import NamedTuple

from rollbook.core.digests import size_of
from rollbook.core.needs import Cost, Rate
from rollbook.stages.artifact import Artifact

RENDERING = Rate(800, 1e-2, 160, 0.2, 0.7)
LONGEST_EPISODE = 500  # steps, of most tasks
_OUTSIDE_EPISODE_MB = 1000  # a guess: the plan does not open outside datasets
_OUTSIDE_BYTES_A_PIXEL = 0.3  # another: that they are mostly JPEG


class Volume(NamedTuple):
    """The size of a dataset. The default lengths are those measured over MT50."""

    episodes: float
    pixels: float = 0  # a step, over all cameras
    typical_steps: float = 80  # an episode
    slow_steps: float = 250  # well above the mean of the slowest task
    held_mb: float = 0  # an episode's frames while they are read
    is_drawn_on_demand: bool = False


def volume_of(dataset: Artifact) -> Volume:
    """Ask the job that makes a dataset, or go by the size of somebody else's files."""
    if dataset.maker:
        return dataset.maker.stage.volume(dataset.maker)
    return Volume(1, size_of(dataset.path) / _OUTSIDE_BYTES_A_PIXEL, 1, 3, _OUTSIDE_EPISODE_MB)


def cost_at(rate: Rate, volumes: Iterable[Volume]) -> Cost:
    """Estimate one pass through datasets."""
    seconds = size = held_mb = 0.0
    for volume in volumes:
        drawing = RENDERING.seconds_a_megapixel if volume.is_drawn_on_demand else 0
        a_step = rate.seconds_a_step + (rate.seconds_a_megapixel + drawing) * volume.pixels / 1e6
        bytes_a_step = rate.bytes_a_step + rate.bytes_a_pixel * volume.pixels
        seconds += volume.episodes * volume.slow_steps * a_step
        size += volume.episodes * volume.typical_steps * bytes_a_step
        held_mb = max(held_mb, volume.held_mb)
    return Cost(rate.memory_mb + held_mb, seconds, size)
