"""Where torch computes, in a way that gives the same numbers on every run."""

import ctypes
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from rollbook.core.errors import UsageError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def choose_device(name: str) -> torch.device:
    """Turn `auto`, `cpu` or `cuda` into a device."""
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError("device is cuda, and torch finds no CUDA device; use auto or cpu")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.device(name)


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the kernel, to have them cleared anew."""
    if tune := getattr(ctypes.CDLL(None), "mallopt", None):
        tune(_M_MMAP_THRESHOLD, 32 * 2**20)
        tune(_M_TRIM_THRESHOLD, 256 * 2**20)


def thread_pool(workers: int, threads: int = 1) -> ThreadPoolExecutor:
    """Make a pool in each of whose workers torch uses `threads`."""
    return ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads,))


@contextmanager
def repeatable(threads: int = 1) -> Iterator[None]:
    """Fix the number of threads: sums that are split over them round differently for each."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True):
            yield
    finally:
        torch.set_num_threads(before)
