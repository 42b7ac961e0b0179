"""How much of the machine this process may use, under affinity masks and container limits."""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cpus() -> int:
    """Count the cores that this process may keep busy."""
    has_mask = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_mask else os.cpu_count() or 1
    limit = _cgroup_limit("cpu.max")
    return min(cores, math.ceil(limit[0] / limit[1])) if limit else cores


def usable_memory_mb() -> int:
    """Give the memory that this process and its children may fill."""
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *_cgroup_limit("memory.max")]) // 10**6


def _cgroup_limit(name: str) -> list[int]:
    try:
        return [int(word) for word in (_CGROUP / name).read_text().split()]
    except (OSError, ValueError):  # no such controller, or the word "max"
        return []
