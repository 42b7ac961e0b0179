"""Seeds that follow from names and numbers alone, never from what ran before."""

import hashlib
import json
from enum import IntEnum

import numpy as np

# With the purpose above them, seeds stay under 2**53 and so survive any JSON reader.
WIDE_SEED_BITS = 50


class Purpose(IntEnum):
    """What a start is for. Each purpose owns a range of seeds, so two never share one."""

    DATA = 0
    TEST = 1
    VALIDATION = 2  # for choosing among checkpoints


def start_seed(
    purpose: Purpose, seed: int, task: str, index: int, bits: int = WIDE_SEED_BITS
) -> int:
    """Give the simulator's seed for the `index`-th start of a task, in `bits` bits and two more."""
    if bits == WIDE_SEED_BITS:
        return purpose << bits | _hash(purpose.value, seed, task, index) % (1 << bits)
    # Hashes this short would meet, so the starts count on from one. Odd, for indices of 2**32.
    return purpose << bits | (_hash(purpose.value, seed, task) + index) % ((1 << bits) - 3)


def generator(*names: int | str) -> np.random.Generator:
    """Give a random stream of its own to each combination of `names`."""
    return np.random.Generator(np.random.PCG64(_hash(*names)))


def _hash(*parts: int | str) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:16], "big")
