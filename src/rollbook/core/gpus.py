"""Find the machine's GPUs, give each job its own, and find the same one among EGL's devices.

Run as a program, this file prints the CUDA number of each of EGL's devices.
"""

import ctypes
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path

VISIBLE, EGL_DEVICE = "CUDA_VISIBLE_DEVICES", "MUJOCO_EGL_DEVICE_ID"
_EGL_CUDA_DEVICE_NV = 0x323A
_MOST_EGL_DEVICES = 256


def visible_gpus() -> list[str]:
    """Name the GPUs that this process may use, as `CUDA_VISIBLE_DEVICES` does."""
    if VISIBLE in os.environ:
        names = (name.strip() for name in os.environ[VISIBLE].split(","))
        # CUDA reads up to the first that is no device, such as -1 or SLURM's NoDevFiles.
        valid = takewhile(lambda name: name.isdecimal() or name.startswith(("GPU-", "MIG-")), names)
        return list(dict.fromkeys(valid))
    if shutil.which("nvidia-smi") is None:
        return []
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False)
    found = sum(line.startswith("GPU ") for line in listing.stdout.splitlines())
    return [str(number) for number in range(found)]


@contextmanager
def claimed(gpus: Sequence[str], wanted: int, locks: Path) -> Iterator[list[str]]:
    """Hold `wanted` of the `gpus`: free ones, or else those that the fewest jobs hold.

    A claim is a lock in the folder `locks`, and so ends with its process, however that ends.
    """
    from filelock import FileLock, Timeout

    held: list[str] = []
    with ExitStack() as claims:
        with FileLock(locks / "choosing"):
            for sharers, gpu in ((sharers, gpu) for sharers in count() for gpu in gpus):
                if len(held) >= min(wanted, len(gpus)):
                    break
                if gpu not in held:
                    with suppress(Timeout):
                        name = f"{gpu.replace('/', '-')}.{sharers}"
                        claims.enter_context(FileLock(locks / name, blocking=False))
                        held.append(gpu)
        yield held


def egl_device() -> str | None:
    """Give EGL's number for the first visible GPU, if its driver tells. It is not CUDA's number."""
    if VISIBLE not in os.environ or not (visible := visible_gpus()):
        return None
    # In a process of its own, since asking starts the driver, and drivers crash.
    asked = subprocess.run(
        [sys.executable, "-P", __file__], capture_output=True, text=True, check=False
    )
    numbers = asked.stdout.split()
    # CUDA numbers the visible GPUs from 0. A driver that lists more has the machine's numbers.
    is_renumbered = "0" in numbers and sum(map(str.isdecimal, numbers)) <= len(visible)
    own = "0" if is_renumbered else visible[0]
    return str(numbers.index(own)) if own in numbers else None


def _cuda_numbers_of_egl_devices() -> Iterator[int]:
    """Yield -1 for a device that CUDA does not see."""
    find = ctypes.CDLL("libEGL.so.1").eglGetProcAddress
    find.restype, pointer = ctypes.c_void_p, ctypes.c_void_p
    list_devices = ctypes.CFUNCTYPE(ctypes.c_uint, ctypes.c_int, pointer, pointer)(
        find(b"eglQueryDevicesEXT")
    )
    query = ctypes.CFUNCTYPE(ctypes.c_uint, pointer, ctypes.c_int, pointer)(
        find(b"eglQueryDeviceAttribEXT")
    )
    devices, found = (pointer * _MOST_EGL_DEVICES)(), ctypes.c_int()
    list_devices(len(devices), devices, ctypes.byref(found))
    for device in devices[: found.value]:
        number = ctypes.c_ssize_t()
        yield number.value if query(device, _EGL_CUDA_DEVICE_NV, ctypes.byref(number)) else -1


if __name__ == "__main__":
    print(*_cuda_numbers_of_egl_devices())
