"""Which arrays a store holds."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from rollbook.envs.atari.config import MAX_FRAMES
from rollbook.envs.metaworld import catalogue

FORMAT_VERSION = 1

ImageLayout = Literal["chw", "hwc"]
LAYOUT_NAMES: dict[ImageLayout, str] = {"chw": "NCHW_uint8", "hwc": "NHWC_uint8"}

GAME_CAMERA = "screen"

# Under `meta/`, one row an episode. `instruction` indexes the root attribute `instructions`.
META_TYPES = {
    "episode_ends": np.int64,
    "instruction": np.int64,
    "seed": np.int64,
    "success": np.bool_,
    "rand_vec": np.float64,
    "attempt": np.int64,
    "noisy": np.bool_,
    "truncated": np.bool_,
}


class Contents(NamedTuple):
    """What the stores of one simulator hold."""

    per_action: Mapping[str, tuple[int, ...]]  # fields of `Episode` under `data/`: a row's shape
    observations: Mapping[str, int | None]  # their widths; None for any
    observation_type: type
    cameras: Sequence[str]
    labels: Sequence[str]  # fields of `Episode` under `meta/`
    max_steps: int


_ACTION = (catalogue.ACTION_WIDTH,)
METAWORLD = Contents(
    {"action": _ACTION, "expert_action": _ACTION, "reward": ()},
    catalogue.OBSERVATION_WIDTHS,
    np.float32,
    catalogue.CAMERAS,
    ("seed", "success", "rand_vec", "attempt", "noisy"),
    catalogue.MAX_STEPS,
)
ATARI = Contents(
    {"action": (1,), "reward": ()},
    {"ram": 128},
    np.uint8,
    (GAME_CAMERA,),
    ("seed", "truncated"),
    MAX_FRAMES,
)
