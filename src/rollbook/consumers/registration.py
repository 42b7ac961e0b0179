"""The built-in consumers."""

from rollbook.consumers import diffusion_policy, dp3, lerobot, open_x, robomimic, rvt


def register() -> None:
    """Register the built-in consumers."""
    for program in (lerobot, open_x, dp3, rvt, diffusion_policy, robomimic):
        program.register()
