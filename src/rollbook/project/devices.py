"""Point a job at its own GPUs, before any of a user's code runs in it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rollbook.core.gpus import EGL_DEVICE, VISIBLE, claimed, egl_device
from rollbook.project.notes import STATE

SHARED_GPUS = "ROLLBOOK_SHARED_GPUS"  # a variable with those that a local run shares out


@contextmanager
def own_gpus(count: int) -> Iterator[None]:
    """Let CUDA and EGL see `count` GPUs that no other job has. A cluster has chosen them itself."""
    shared = os.environ.pop(SHARED_GPUS, "")
    with ExitStack() as stack:
        if count and shared:
            held = stack.enter_context(claimed(shared.split(","), count, STATE / "gpus"))
            os.environ[VISIBLE] = ",".join(held)
            os.environ.pop(EGL_DEVICE, None)  # the run's own choice would be the same for all jobs
        if count and EGL_DEVICE not in os.environ and (device := egl_device()):
            os.environ[EGL_DEVICE] = device
        yield
