"""Where torch computes, in a way that gives the same numbers on every run."""

import ctypes
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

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
    """Make torch give the same numbers on every run, and put its settings back afterwards.

    It fixes the number of threads and the choice of kernels, since sums round differently in each
    order. float32 is computed in full, never as TF32 or bfloat16, whatever the process has set.

    Args:
        threads: How many threads torch may use.
        device: Where training runs. On CUDA, only deterministic algorithms are allowed.

    """
    backends: Any = torch.backends  # its modules get their settings only at run time
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    with ExitStack() as undo:

        def hold(owner: object, name: str, value: object) -> None:
            if (before := getattr(owner, name)) != value:
                undo.callback(setattr, owner, name, before)
                setattr(owner, name, value)

        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        # Not by `cudnn.flags`, which allows TF32, and raises once `fp32_precision` has been set.
        for name, value in {"enabled": True, "benchmark": False, "deterministic": True}.items():
            hold(cudnn, name, value)
        # General settings come first, so that those which only inherit from them stay unset.
        for owner in (backends, cudnn, backends.cuda.matmul, cudnn.conv, cudnn.rnn):
            hold(owner, "fp32_precision", "ieee")
        for owner in (mkldnn.matmul, mkldnn.conv, mkldnn.rnn):
            hold(owner, "fp32_precision", "ieee")
        is_cuda = device is not None and device.type == "cuda"
        if is_cuda and not torch.are_deterministic_algorithms_enabled():
            undo.callback(torch.use_deterministic_algorithms, False)
            torch.use_deterministic_algorithms(True)
            hold(torch.utils.deterministic, "fill_uninitialized_memory", False)
        yield
