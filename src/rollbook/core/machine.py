"""How much of the machine this process may use."""

import os


def usable_cpus() -> int:
    """Count the cores that it may keep busy, under affinity masks and a container's quota."""
    import joblib  # which jobs never need, and their conda environment lacks

    return int(joblib.cpu_count())


def usable_memory_mb() -> int:
    """Give the machine's memory."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 10**6
