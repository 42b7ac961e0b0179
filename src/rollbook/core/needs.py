"""What a job asks its scheduler for, where its user says so."""

from pydantic import Field

from rollbook.core.settings import Settings


class Needs(Settings):
    """In Snakemake's words and units. None leaves it to rollbook's estimate."""

    threads: int | None = Field(default=None, ge=1, le=1024)
    mem_mb: int | None = Field(default=None, ge=1, le=10**8)
    runtime: int | None = Field(default=None, ge=1, le=10**6)  # minutes
    gpus: int | None = Field(default=None, ge=0, le=1024)

    def over(self, others: "Needs") -> "Needs":
        """Take from `others` what these leave open."""
        return others.model_copy(update=self.model_dump(exclude_none=True))
