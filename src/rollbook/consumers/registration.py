"""The built-in consumers."""

from rollbook.consumers import diffusion_policy, dp3, lerobot, open_x, robomimic, rvt


def register() -> None:
    """Add them."""
    for each in (lerobot, open_x, dp3, rvt, diffusion_policy, robomimic):
        each.register()
