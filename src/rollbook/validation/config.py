"""Parameters of the validate stage."""

from pydantic import Field

from rollbook.core.settings import Settings, Share


class ValidateConfig(Settings):
    """How strict the checks are."""

    # A value passes if |simulated - stored| <= tolerance * (1 + |stored|).
    tolerance: float = Field(default=1e-5, ge=0)
    max_idle_share: Share = 0.5
