"""Parameters of the pages."""

from pydantic import Field

from rollbook.core.settings import Settings


class ReportConfig(Settings):
    """How much of a dataset its page shows."""

    # The first episodes get videos and charts, and so do up to as many again that have findings.
    episodes: int = Field(default=3, ge=0, le=1000)
