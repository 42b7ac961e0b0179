"""How much of the machine this process may use."""


def usable_cpus() -> int:
    """Count the cores that it may keep busy, under affinity masks and a container's quota."""
    import joblib  # which jobs never need, and their conda environment lacks

    return int(joblib.cpu_count())


def usable_memory_mb() -> int:
    """Give the machine's memory."""
    import psutil

    return int(psutil.virtual_memory().total) // 10**6
