"""The families of tasks. Each imports its simulator when it is made."""

from functools import partial
from typing import Any

from rollbook.core.family import Family
from rollbook.core.family_config import OWN
from rollbook.core.registry import FAMILIES


def register() -> None:
    """Add each as a function of the horizon and its options."""
    FAMILIES.add("navigation", f"{__package__}.navigation:Navigation")
    FAMILIES.add("bandit", f"{__package__}.bandit:Bandit")
    for name in ("cheetah_direction", "cheetah_velocity"):
        FAMILIES.add(name, f"{__package__}.cheetah:Cheetah")
    for name in ("ML1", "ML10", "ML45"):
        FAMILIES.add(name, partial(_manipulation, name))
    FAMILIES.add(OWN, f"{__package__}.registered:Registered")


def _manipulation(name: str, horizon: int, options: Any) -> Family:
    from rollbook.suites.families.manipulation import Manipulation

    return Manipulation(horizon, options.task if name == "ML1" else name)
