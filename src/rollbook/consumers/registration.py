"""The built-in consumers."""

from rollbook.consumers import diffusion_policy, dp3, lerobot, libero, open_x, robomimic, rvt
from rollbook.core.registry import CONSUMERS


def register() -> None:
    """Register the built-in consumers."""
    for program in (lerobot, open_x, dp3, rvt, diffusion_policy, robomimic):
        program.register()
    CONSUMERS.add("openpi", libero.OPENPI)
    for name, own in {"openvla": libero.OPENVLA, "lerobot": libero.LEROBOT}.items():
        by_suite = dict.fromkeys(("LIBERO", "libero-90"), own)
        CONSUMERS.add(name, CONSUMERS.get(name)._replace(by_suite=by_suite))
