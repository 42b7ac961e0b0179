"""Where torch computes, in a way that gives the same numbers on every run."""

import ctypes
import os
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
    if name == "cuda":  # without it, cuBLAS sums in an order that varies
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Tell whether it is a GPU that has bfloat16 in hardware. Emulated, that is far slower."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the kernel, to have them cleared anew."""
    if tune := getattr(ctypes.CDLL(None), "mallopt", None):
        tune(_M_MMAP_THRESHOLD, 32 * 2**20)
        tune(_M_TRIM_THRESHOLD, 256 * 2**20)


def thread_pool(workers: int, threads: int = 1) -> ThreadPoolExecutor:
    """Make a pool in each of whose workers torch uses `threads`."""
    return ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads,))


@contextmanager
def repeatable(threads: int = 1, device: torch.device | None = None) -> Iterator[None]:
    """Fix the number of threads, and on CUDA the kernels: sums round differently in each order."""
    before, was_strict = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
    tightens = device is not None and device.type == "cuda" and not was_strict
    torch.set_num_threads(threads)
    if tightens:
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True):
            yield
    finally:
        torch.set_num_threads(before)
        if tightens:
            torch.use_deterministic_algorithms(False)
