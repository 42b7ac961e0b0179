"""The one record that every stage reads or writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Frames = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Episode:
    """T actions and the T + 1 observations around them: row t is what action t was chosen on."""

    observations: Mapping[str, Floats]  # each (T + 1, width)
    action: Floats  # (T, A), as executed
    expert_action: Floats  # (T, A), what the expert asked for, clipped
    reward: Floats  # (T,)
    success: bool  # true: the task ended it; false: the step limit cut it off
    seed: int  # fixes the start
    rand_vec: NDArray[np.float64]  # the numbers that the simulator drew from the seed
    attempt: int
    noisy: bool
    instruction: str
    frames: Mapping[str, Frames] = field(default_factory=dict)  # by camera, (T + 1, H, W, 3)

    def __len__(self) -> int:
        return len(self.action)
