"""Make a family from its config, importing only the simulator that it needs."""

from pathlib import Path
from typing import Any

from rollbook.envs.meta.bandit import Bandit
from rollbook.envs.meta.config import BUILT_IN, FamilyConfig
from rollbook.envs.meta.family import Family
from rollbook.envs.meta.navigation import Navigation


def make_family(config: FamilyConfig, file: Path | None = None) -> Family:
    """Make it. `file` is a user's Python file that registers further families with gymnasium."""
    if config.family not in BUILT_IN:
        from rollbook.envs.meta.registered import Registered

        return Registered(config, file)
    horizon = config.horizon or BUILT_IN[config.family].horizon
    options: Any = BUILT_IN[config.family].options.parse(config.options)
    if config.family == "navigation":
        return Navigation(horizon, options)
    if config.family == "bandit":
        return Bandit(horizon, options)
    if config.family.startswith("cheetah"):
        from rollbook.envs.meta.cheetah import Cheetah

        return Cheetah(horizon, options)
    from rollbook.envs.meta.manipulation import Manipulation

    return Manipulation(horizon, options.task if config.family == "ML1" else config.family)
