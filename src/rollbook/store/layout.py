"""Which arrays a store holds."""

from typing import Literal

import numpy as np

FORMAT_VERSION = 1

ImageLayout = Literal["chw", "hwc"]
LAYOUT_NAMES: dict[ImageLayout, str] = {"chw": "NCHW_uint8", "hwc": "NHWC_uint8"}

# Under `data/`, beside the observations and cameras; each is a field of `Episode`.
ACTION_KEYS = ("action", "expert_action", "reward")

# Under `meta/`, one row an episode. `instruction` indexes the root attribute `instructions`.
META_TYPES = {
    "episode_ends": np.int64,
    "success": np.bool_,
    "seed": np.int64,
    "rand_vec": np.float64,
    "attempt": np.int64,
    "noisy": np.bool_,
    "instruction": np.int64,
}
