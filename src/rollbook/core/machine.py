"""How much of the machine this process may use: all of it, a container's or a SLURM job's share."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MIB = 2**20  # SLURM's unit


def usable_cpus() -> int:
    """Count the cores that it may keep busy, under affinity masks, quotas and an allocation."""
    import joblib  # which jobs never need, and their conda environment lacks

    cores = int(joblib.cpu_count())
    return min(cores, _of_slurm("CPUS_ON_NODE") or cores)


def usable_memory_mb() -> int:
    """Give the lowest of the limits on its memory."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    allocated = _of_slurm("MEM_PER_NODE") or _of_slurm("MEM_PER_CPU") * _of_slurm("CPUS_ON_NODE")
    return min(physical, allocated * _MIB or physical, *_cgroup_limits()) // 10**6


def _of_slurm(name: str) -> int:
    """Read one of the allocation's sizes. 0: there is none."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _cgroup_limits() -> Iterator[int]:
    """Yield the limit of its control group and of each above that, under cgroups 1 and 2."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers:
            root, name = _CGROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = _CGROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):  # a container may see only its own, at the root
            with suppress(OSError, ValueError):  # `max` is no limit
                yield int((root / folder / name).read_text())
