"""Parameters of the pages."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from rollbook.core.settings import Settings, as_list


class ReportConfig(Settings):
    """How much of a dataset its page shows."""

    # So many get videos and charts: the first ones, and then at least one for each kind of finding.
    episodes: int = Field(default=3, ge=0, le=1000)
    # These take the place of the first ones.
    show: Annotated[
        tuple[Annotated[int, Field(ge=0)], ...], BeforeValidator(as_list), Field(max_length=1000)
    ] = ()
