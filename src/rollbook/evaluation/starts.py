"""The record of which starts a policy was trained on."""

import hashlib

from rollbook.core.episode import Floats


def start_fingerprint(state: Floats) -> str:
    """Name a start by its first observation, (39,), which shows the objects and the goal."""
    return hashlib.sha256(state.tobytes()).hexdigest()[:16]
