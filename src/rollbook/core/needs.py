"""What a job needs of a machine: as its user states it, and as rollbook estimates it."""

from typing import NamedTuple

from rollbook.core.settings import Settings, setting


class Needs(Settings):
    """What a job asks its scheduler for, in Snakemake's words. None leaves it to the estimate."""

    threads: int | None = setting(None, "Cores for each job.", shown="estimated", ge=1, le=1024)
    mem_mb: int | None = setting(None, "Memory in MB.", shown="estimated", ge=1, le=10**8)
    runtime: int | None = setting(None, "Time in minutes.", shown="estimated", ge=1, le=10**6)
    gpus: int | None = setting(None, "GPUs.", shown="1 with `device: cuda`", ge=0, le=1024)

    def over(self, others: "Needs") -> "Needs":
        """Take from `others` what these leave open."""
        return others.model_copy(update=self.model_dump(exclude_none=True))


class Cost(NamedTuple):
    """The estimate for a job in one process on one core.

    rollbook's figures are those of `benchmarks/full_size.py` and the presets, with about half as
    much again for memory, and two or three times as much for time, since nodes differ.
    """

    memory_mb: float
    seconds: float
    size: float = 0  # bytes written


class Rate(NamedTuple):
    """The cost of going through a dataset. The defaults are a guess, for code of unknown speed."""

    memory_mb: int = 1000  # before frames
    seconds_a_step: float = 1e-2
    bytes_a_step: float = 600
    seconds_a_megapixel: float = 0.2
    bytes_a_pixel: float = 1.05
