"""Parameters of the pages."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from rollbook.core.settings import Settings, as_list, setting


class ReportConfig(Settings):
    """How much of a dataset its page shows."""

    episodes: int = setting(
        3, "The number of first episodes that a page shows with videos and charts.", ge=0, le=1000
    )
    show: Annotated[tuple[Annotated[int, Field(ge=0)], ...], BeforeValidator(as_list)] = setting(
        (),
        "The episodes to show in place of the first ones, counted from 0.",
        flag="episode",
        max_length=1000,
    )
